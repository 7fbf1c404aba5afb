ALTER TABLE firings ADD COLUMN user_id TEXT;
CREATE INDEX firings_due ON firings (due, place);
