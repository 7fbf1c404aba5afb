-- Journals may hold the entry `Forked`, which earlier versions cannot read.
CREATE INDEX journal_forks ON journal (session) WHERE kind = 'Forked';
