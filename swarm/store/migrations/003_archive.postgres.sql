-- The journal's messages, as far as they are indexed. Their text stays in the journal.
CREATE TABLE archive (
    id        BIGINT PRIMARY KEY,  -- the journal line's, and the rowid in archive_words
    session   BIGINT NOT NULL,
    run       TEXT NOT NULL,
    agent     TEXT NOT NULL,
    chat_user TEXT NOT NULL,       -- '' outside chats
    at        DOUBLE PRECISION NOT NULL,
    role      TEXT NOT NULL
);
CREATE INDEX archive_by_session ON archive (session, id);

CREATE TABLE archive_words (
    rowid BIGINT PRIMARY KEY,
    words TEXT COLLATE "C" NOT NULL  -- the stems in order, each with a space of its own on either side
);
CREATE INDEX archive_words_by_stem ON archive_words USING gin (string_to_array(btrim(words), '  '));
