ALTER TABLE tasks ADD COLUMN metadata BLOB;  -- a copy of the task's, so that a result need not read its prompt
