-- Calls that wait for a time or a signal. A row goes when its call gets a result.
CREATE TABLE waits (
    run      TEXT NOT NULL,
    call_id  TEXT NOT NULL,
    root     TEXT NOT NULL,
    resumes  INTEGER NOT NULL,  -- of the run: a wait does not outlive the attempt that began it
    caller   TEXT NOT NULL,     -- 'model', 'plan' or 'graph'
    name     TEXT,              -- of the signal
    seconds  REAL,              -- NULL if it waits until a set time
    due      REAL NOT NULL,
    note     TEXT NOT NULL,
    timezone TEXT,              -- in which its result gives times. NULL is the host's
    PRIMARY KEY (run, call_id)
);
CREATE INDEX waits_by_root ON waits (root);

CREATE TABLE signals (
    seq  INTEGER PRIMARY KEY AUTOINCREMENT,
    run  TEXT NOT NULL,
    id   TEXT NOT NULL,
    name TEXT NOT NULL,
    data TEXT,  -- JSON. NULL once a wait has taken it; the row stays, so that its id counts once
    UNIQUE (run, id)
);
CREATE INDEX signals_kept ON signals (run, name, seq) WHERE data IS NOT NULL;
