-- Standing approvals. Each is for one exact call, by one agent, for one user.
CREATE TABLE grants (
    id      TEXT PRIMARY KEY,
    digest  TEXT NOT NULL,  -- of the tool's name and its arguments
    agent   TEXT NOT NULL,
    top     TEXT NOT NULL,  -- the agent of the top-level run, which is what bounds a token
    user_id TEXT NOT NULL,
    session INTEGER,        -- that of a top-level run, whose children it covers too. NULL for always
    shown   TEXT NOT NULL,
    person  TEXT NOT NULL,
    created REAL NOT NULL
);
CREATE INDEX grants_by_digest ON grants (digest);

ALTER TABLE approvals ADD COLUMN digest TEXT;  -- NULL if no grant may stand for this request
