-- Totals that many runs add to are kept in parts, one for each transaction that can be open at once. Readers sum them.
CREATE TABLE usage_parts (
    day           TEXT NOT NULL,
    agent         TEXT NOT NULL,
    source        TEXT NOT NULL,  -- of the tree's top-level run
    iterations    INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost          REAL,
    shard         INTEGER NOT NULL,
    PRIMARY KEY (day, agent, source, shard)
);
INSERT INTO usage_parts SELECT *, 0 FROM usage;
DROP TABLE usage;
ALTER TABLE usage_parts RENAME TO usage;

CREATE TABLE user_usage_parts (
    user_id       TEXT NOT NULL,
    agent         TEXT NOT NULL,
    day           TEXT NOT NULL,
    iterations    INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost          REAL,
    shard         INTEGER NOT NULL,
    PRIMARY KEY (user_id, agent, day, shard)
);
INSERT INTO user_usage_parts SELECT *, 0 FROM user_usage;
DROP TABLE user_usage;
ALTER TABLE user_usage_parts RENAME TO user_usage;

CREATE TABLE counter_parts (
    name  TEXT NOT NULL,
    value INTEGER NOT NULL,
    shard INTEGER NOT NULL,
    PRIMARY KEY (name, shard)
);
INSERT INTO counter_parts SELECT *, 0 FROM counters;
DROP TABLE counters;
ALTER TABLE counter_parts RENAME TO counters;
