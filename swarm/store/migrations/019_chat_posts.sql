-- What swarm has posted in a chat outside that chat's own conversation, which is yet to be told of it.
CREATE TABLE chat_posts (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    address   TEXT NOT NULL,     -- `<bridge>:<chat>`, or a place in the terminal
    message   INTEGER NOT NULL,  -- its id in the outbox
    at        REAL NOT NULL,
    run       TEXT,              -- that wrote it, if one did
    source    TEXT NOT NULL,     -- of that run
    untrusted TEXT NOT NULL,     -- the sources of untrusted text that it had read, with spaces between them
    text      TEXT NOT NULL
);
CREATE INDEX chat_posts_by_address ON chat_posts (address, id);
CREATE INDEX chat_posts_by_age ON chat_posts (at);

-- The run that wrote a text, which its payload cannot say.
ALTER TABLE outbox ADD COLUMN author TEXT;
