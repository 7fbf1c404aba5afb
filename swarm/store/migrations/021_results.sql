ALTER TABLE tasks ADD COLUMN warnings BLOB;  -- a JSON list: the run's own, and those of the runs below it
ALTER TABLE tasks ADD COLUMN has_data INTEGER NOT NULL DEFAULT 0;  -- its output is JSON that has passed a schema
