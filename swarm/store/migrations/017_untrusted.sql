CREATE INDEX journal_untrusted ON journal (session) WHERE kind = 'Untrusted';

-- Notes that a session put in memory after it had read untrusted text, and that no person approved.
CREATE TABLE untrusted_notes (
    digest TEXT NOT NULL,  -- of the note's text
    source TEXT NOT NULL,
    PRIMARY KEY (digest, source)
);

-- The sources of untrusted text behind `report`, with spaces between them.
ALTER TABLE schedules ADD COLUMN report_sources TEXT NOT NULL DEFAULT '';

-- Both are JSON. `untrusted` lists the sources of untrusted text that are the reason for asking.
ALTER TABLE approvals ADD COLUMN arguments TEXT NOT NULL DEFAULT 'null';
ALTER TABLE approvals ADD COLUMN untrusted TEXT NOT NULL DEFAULT '[]';
