-- What runs have asked of people. The journal records each outcome for good; these rows are cleared in time.
CREATE TABLE approvals (
    id      TEXT PRIMARY KEY,
    run     TEXT NOT NULL,
    resumes INTEGER NOT NULL,  -- the run's when it asked: resuming does not bring a request back
    call_id TEXT NOT NULL,
    kind    TEXT NOT NULL CHECK (kind IN ('call', 'question')),
    tool    TEXT NOT NULL,
    shown   TEXT NOT NULL,
    created REAL NOT NULL,
    expires REAL NOT NULL,
    outcome TEXT CHECK (outcome IN ('approved', 'denied', 'answered', 'expired')),
    person  TEXT,
    answer  TEXT
);
CREATE INDEX approvals_by_run ON approvals (run);
CREATE INDEX approvals_by_expiry ON approvals (expires);
