ALTER TABLE runs ADD COLUMN user_id TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;  -- its task's, or that of one behind it in its session
ALTER TABLE runs ADD COLUMN not_before REAL;
ALTER TABLE runs ADD COLUMN deadline REAL;                        -- NULL once it has ended
ALTER TABLE runs ADD COLUMN attended INTEGER NOT NULL DEFAULT 0;  -- a person waits for it
ALTER TABLE runs ADD COLUMN model TEXT NOT NULL DEFAULT '';       -- the one that it queues for, if not its agent's
ALTER TABLE runs ADD COLUMN turn INTEGER NOT NULL DEFAULT 0;      -- its place in its line
ALTER TABLE runs ADD COLUMN placed INTEGER NOT NULL DEFAULT 0;    -- it is a child, or counts toward `concurrent`

-- Why the worker leaves runs in the queue, as JSON.
ALTER TABLE workers ADD COLUMN holds TEXT NOT NULL DEFAULT '[]';

UPDATE runs SET placed = 1 WHERE finished IS NULL AND (depth > 0 OR worker IS NOT NULL OR hold IN ('child', 'plan'));
UPDATE runs SET turn = 2 * seq WHERE ready = 1;
-- A task may name a model, which SQL cannot read here. Woken, it finds its own line.
UPDATE runs SET ready = 0 WHERE ready = 1 AND source LIKE 'schedule:%';

DROP INDEX runs_ready;
CREATE INDEX runs_ready ON runs ((coalesce(pinned, '')), ready, placed, agent, model, priority, turn, seq)
    WHERE ready IS NOT NULL;
CREATE INDEX runs_turns ON runs (user_id, agent, model, priority, turn) WHERE ready = 1;
CREATE INDEX runs_placed ON runs (agent) WHERE placed = 1 AND depth = 0;
CREATE INDEX runs_deadline ON runs (deadline) WHERE deadline IS NOT NULL;
DROP INDEX runs_timed;
CREATE INDEX runs_timed ON runs (wake_at, seq) WHERE wake_at IS NOT NULL;

-- Earlier versions did not note which models have answered, but the usage tells for which agents one has.
INSERT INTO facts SELECT DISTINCT 'answered:agent:' || agent, 'true' FROM usage WHERE output_tokens > 0;
