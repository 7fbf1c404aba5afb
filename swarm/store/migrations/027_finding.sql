-- Both leave out the usual run, which has a session of its own and ends well, so admitting and ending it cost no more.
CREATE INDEX runs_by_session ON runs ((session || ''), seq) WHERE parent IS NULL AND session <> id;
CREATE INDEX runs_by_cause ON runs (cause, seq) WHERE cause IS NOT NULL;
