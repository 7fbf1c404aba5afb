-- Where each schedule stands. Those of agents.yaml are defined there; one that an agent set is defined in `job`.
CREATE TABLE schedules (
    name       TEXT PRIMARY KEY,
    agent      TEXT NOT NULL,
    timing     TEXT,                        -- what `next_at` was worked out from; NULL once it is removed
    job        BLOB,
    created    REAL NOT NULL,
    next_at    REAL,                        -- the first slot that nobody has claimed
    paused     TEXT,                        -- why
    failures   INTEGER NOT NULL DEFAULT 0,  -- in a row
    not_before REAL NOT NULL DEFAULT 0,
    checked    TEXT,                        -- a digest of what its check printed before the last completed run
    report     TEXT,                        -- a heartbeat's last reply that was not silent
    reported   REAL
);
CREATE INDEX schedules_due ON schedules (next_at) WHERE next_at IS NOT NULL;

-- What became of each slot.
CREATE TABLE ticks (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    schedule TEXT NOT NULL,
    slot     REAL NOT NULL,
    run      TEXT UNIQUE,
    status   TEXT,  -- NULL until the schedule has learnt how the run ended
    reason   TEXT,
    checked  TEXT
);
CREATE INDEX ticks_by_schedule ON ticks (schedule, id);
CREATE INDEX ticks_open ON ticks (schedule, id) WHERE status IS NULL;
