-- The journal's messages, as far as they are indexed. Their text stays in the journal.
CREATE TABLE archive (
    id        INTEGER PRIMARY KEY,  -- the journal line's, and the rowid in archive_words
    session   INTEGER NOT NULL,
    run       TEXT NOT NULL,
    agent     TEXT NOT NULL,
    chat_user TEXT NOT NULL,        -- '' outside chats
    at        REAL NOT NULL,
    role      TEXT NOT NULL
);
CREATE INDEX archive_by_session ON archive (session, id);

-- Marks count as letters, or the words of Indic scripts would fall apart at each vowel.
CREATE VIRTUAL TABLE archive_words USING fts5(
    words, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
);
