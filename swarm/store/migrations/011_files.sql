-- The bytes of files, once for each content. They are in pieces, so that no row is large.
CREATE TABLE file_pieces (
    sha256 TEXT NOT NULL,
    start  INTEGER NOT NULL,
    data   BLOB NOT NULL,
    PRIMARY KEY (sha256, start)
);

-- The runs that refer to each content. It is removed with the last of them.
CREATE TABLE file_uses (
    run    TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (run, sha256)
);
CREATE INDEX file_uses_by_content ON file_uses (sha256);

-- What the run has sent with its answer, as its result lists it.
ALTER TABLE tasks ADD COLUMN files BLOB;
