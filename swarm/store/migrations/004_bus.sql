-- Messages that could not become tasks.
CREATE TABLE dead_letters (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    id      TEXT NOT NULL UNIQUE,
    agent   TEXT NOT NULL,
    reply   TEXT,           -- the reply address that came beside the payload
    error   TEXT NOT NULL,
    reason  TEXT NOT NULL,
    created REAL NOT NULL,
    payload BLOB NOT NULL
);

-- What triggers have heard and not yet turned into runs.
CREATE TABLE firings (
    id      TEXT PRIMARY KEY,  -- of the run to be
    agent   TEXT NOT NULL,
    name    TEXT NOT NULL,
    subject TEXT NOT NULL,
    session TEXT,
    due     REAL NOT NULL,
    latest  REAL NOT NULL,     -- further messages put it off no longer than this
    place   INTEGER NOT NULL,  -- orders those that are due at once
    prompt  TEXT NOT NULL
);
CREATE INDEX firings_by_subject ON firings (agent, name, subject);
