-- Every version of the memory files and skills, whole.
CREATE TABLE revisions (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    path    TEXT NOT NULL,         -- relative to the state folder
    key     TEXT NOT NULL UNIQUE,  -- a change takes effect once per key
    settled INTEGER NOT NULL,      -- 0 while it is an intent, which the file may not show yet
    at      REAL NOT NULL,
    run     TEXT,                  -- NULL for a person's change
    action  TEXT NOT NULL,
    diff    TEXT NOT NULL,
    pruned  INTEGER NOT NULL DEFAULT 0,  -- 1 once retention has dropped its content
    content BLOB                   -- NULL if the file was removed, or if it is pruned
);
CREATE INDEX revisions_by_path ON revisions (path, settled, id);
