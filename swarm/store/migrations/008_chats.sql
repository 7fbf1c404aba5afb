-- The messages that each bridge has dealt with, so that none is answered twice. They are cleared in time.
CREATE TABLE chat_marks (
    bridge TEXT NOT NULL,
    id     TEXT NOT NULL,
    at     REAL NOT NULL,
    PRIMARY KEY (bridge, id)
);
CREATE INDEX chat_marks_by_age ON chat_marks (at);

CREATE TABLE chat_users (
    bridge  TEXT NOT NULL,
    person  TEXT NOT NULL,
    since   REAL NOT NULL,     -- when their present period began
    uses    INTEGER NOT NULL,  -- their messages in that period
    PRIMARY KEY (bridge, person)
);

CREATE TABLE pairings (
    bridge  TEXT NOT NULL,
    person  TEXT NOT NULL,
    name    TEXT NOT NULL,
    chat    TEXT NOT NULL,     -- where they asked
    code    TEXT NOT NULL,
    expires REAL NOT NULL,
    since   REAL NOT NULL,     -- when they got the first of `codes`
    codes   INTEGER NOT NULL,
    paired  REAL,
    PRIMARY KEY (bridge, person)
);
