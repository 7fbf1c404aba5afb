-- The uncut output of a tool stands beside its entry, so that folding a journal does not read it.
ALTER TABLE journal ADD COLUMN whole BLOB;

-- Checkpoints have a new form. Each is made again from its journal.
UPDATE sessions SET checkpoint = NULL, checkpointed = 0 WHERE checkpointed > 0;

ALTER TABLE runs RENAME COLUMN suspect TO quarantined;

-- 1 while it is in the counter `queued`: a task that has yet to start, or a run that waits for a new day.
ALTER TABLE runs ADD COLUMN counted INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET counted = 1 WHERE finished IS NULL AND (hold = 'daily' OR (started IS NULL AND parent IS NULL));
UPDATE counters SET value = (SELECT count(*) FROM runs WHERE finished IS NULL AND counted = 1) WHERE name = 'queued';
