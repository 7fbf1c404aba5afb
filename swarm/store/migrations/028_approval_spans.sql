-- Of an approval that made a grant. They outlast it, so that a revocation does not change the record.
ALTER TABLE approvals ADD COLUMN span TEXT;
ALTER TABLE approvals ADD COLUMN grant_id TEXT;
