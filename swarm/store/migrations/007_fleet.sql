ALTER TABLE workers ADD COLUMN lease REAL;                        -- seconds from `seen`; NULL if it does not expire
ALTER TABLE workers ADD COLUMN steady REAL NOT NULL DEFAULT 0;    -- since when it has reached the store without a break
ALTER TABLE workers ADD COLUMN agents TEXT NOT NULL DEFAULT '[]'; -- whose runs it takes, as JSON
ALTER TABLE workers ADD COLUMN slots INTEGER NOT NULL DEFAULT 0;  -- 0 if it takes no work from the queue

-- Who is sending a letter. Its address is that worker's meanwhile.
ALTER TABLE outbox ADD COLUMN worker TEXT;
CREATE INDEX outbox_taken ON outbox (lane, address) WHERE worker IS NOT NULL;

-- Services that one worker runs for all.
CREATE TABLE duties (
    name   TEXT PRIMARY KEY,
    worker TEXT NOT NULL
);
