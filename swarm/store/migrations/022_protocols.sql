-- The requests to /v1/chat/completions. Their digests lead from a history that a client sends to its session.
-- Journals may hold `Imported` from this version on.
CREATE TABLE completions (
    id       TEXT PRIMARY KEY,
    run      TEXT NOT NULL,
    system   TEXT NOT NULL,     -- a digest of the system messages
    asked    TEXT NOT NULL,     -- a digest of the caller and the other messages
    answered TEXT,              -- the same with the reply, once that is whole
    request  TEXT,              -- the approval or question that the reply ended with
    position INTEGER NOT NULL,  -- in the journal, when it was asked
    tries    INTEGER NOT NULL,  -- the client's count of its retries
    followed INTEGER NOT NULL,  -- 1 once a later request has gone on from it
    created  REAL NOT NULL
);
CREATE INDEX completions_by_run ON completions (run);
CREATE INDEX completions_asked ON completions (asked, created);
CREATE INDEX completions_answered ON completions (answered, created);

-- What A2A clients have sent to each task. A known id counts once.
CREATE TABLE a2a_messages (
    seq  INTEGER PRIMARY KEY AUTOINCREMENT,
    run  TEXT NOT NULL,
    id   TEXT NOT NULL,
    said TEXT NOT NULL,
    UNIQUE (run, id)
);
