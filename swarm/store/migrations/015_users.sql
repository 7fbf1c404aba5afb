CREATE INDEX runs_by_user ON runs ((user_id || ''), seq) WHERE user_id <> '';
CREATE INDEX runs_behind_user ON runs (agent, user_id, priority DESC, seq) WHERE hold = 'busy_user';

-- The destinations that one user reads, such as private chats.
CREATE TABLE readers (
    lane    TEXT NOT NULL,
    address TEXT NOT NULL,
    user_id TEXT NOT NULL,
    PRIMARY KEY (lane, address)
);
INSERT INTO readers SELECT latest.lane, latest.address, r.user_id FROM runs r JOIN (
    SELECT l.lane, l.address, max(r.seq) AS seq FROM listeners l JOIN runs r ON r.id = l.run
    WHERE l.lane = 'chat' AND r.source LIKE 'chat:%' GROUP BY l.lane, l.address
) latest ON latest.seq = r.seq WHERE r.user_id <> '' AND r.user_id NOT LIKE '%:group:%';

-- The part of `usage` that was for a user.
CREATE TABLE user_usage (
    user_id       TEXT NOT NULL,
    agent         TEXT NOT NULL,
    day           TEXT NOT NULL,
    iterations    INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost          REAL,
    PRIMARY KEY (user_id, agent, day)
);
