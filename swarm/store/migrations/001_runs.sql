CREATE TABLE workers (
    id      TEXT PRIMARY KEY,
    host    TEXT NOT NULL,
    pid     INTEGER NOT NULL,
    joined  REAL NOT NULL,
    seen    REAL NOT NULL
);

CREATE TABLE runs (
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    id       TEXT NOT NULL UNIQUE,
    agent    TEXT NOT NULL,
    session  TEXT NOT NULL,
    source   TEXT NOT NULL,
    parent   TEXT,
    root     TEXT NOT NULL,
    depth    INTEGER NOT NULL,
    status   TEXT NOT NULL DEFAULT 'queued'
             CHECK (status IN ('queued', 'running', 'waiting', 'completed', 'exhausted', 'failed', 'cancelled')),
    reason   TEXT,
    cause    TEXT,
    created  REAL NOT NULL,
    started  REAL,
    finished REAL,

    -- Who may take it, and when.
    ticket     INTEGER NOT NULL,            -- its place in its session's line
    ready      INTEGER,                     -- claimable: 0 children and woken runs, 1 new runs, 2 suspects
    hold       TEXT,                        -- why not: 'session', 'siblings', or what it parked for
    wake_at    REAL,
    pinned     TEXT,                        -- the only worker that may claim it, while that one lives
    worker     TEXT,
    epoch      INTEGER NOT NULL DEFAULT 0,  -- grows at each claim, and fences the claim before
    recoveries INTEGER NOT NULL DEFAULT 0,  -- crashes since it last made progress
    suspect    INTEGER NOT NULL DEFAULT 0,
    cancel     TEXT,
    unread     INTEGER NOT NULL DEFAULT 0,
    sealed     INTEGER NOT NULL DEFAULT 0,  -- it makes no more turns, so a steer comes too late
    children   INTEGER NOT NULL DEFAULT 0,
    resumes    INTEGER NOT NULL DEFAULT 0,

    -- What it has used in all.
    iterations    INTEGER NOT NULL DEFAULT 0,
    input_tokens  INTEGER NOT NULL DEFAULT 0,
    cached_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    cost          REAL,

    -- What counts toward the caps. Resuming starts these anew for the whole tree.
    spent_runs       INTEGER NOT NULL DEFAULT 1,
    spent_iterations INTEGER NOT NULL DEFAULT 0,
    spent_tokens     INTEGER NOT NULL DEFAULT 0,
    spent_cost       REAL NOT NULL DEFAULT 0,
    spent_seconds    REAL NOT NULL DEFAULT 0,

    -- The model call in flight.
    reserved_iterations INTEGER NOT NULL DEFAULT 0,
    reserved_input      INTEGER NOT NULL DEFAULT 0,
    reserved_output     INTEGER NOT NULL DEFAULT 0,
    reserved_cost       REAL NOT NULL DEFAULT 0
);
CREATE INDEX runs_ready ON runs (ready, seq) WHERE ready IS NOT NULL;
CREATE INDEX runs_timed ON runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_held ON runs (hold) WHERE hold IS NOT NULL;
CREATE INDEX runs_pinned ON runs (pinned) WHERE pinned IS NOT NULL;
CREATE INDEX runs_leased ON runs (worker) WHERE worker IS NOT NULL;
CREATE INDEX runs_in_line ON runs (agent, session, ticket) WHERE finished IS NULL;
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_by_status ON runs (status, seq);
-- On an expression, so that only listings use it: the planner would prefer it for claims too, and walk the past.
CREATE INDEX runs_by_agent ON runs ((agent || ''), seq);
CREATE UNIQUE INDEX one_writer_per_session ON runs (agent, session) WHERE worker IS NOT NULL;

-- Large values stand apart from the run's row, which every step rewrites.
CREATE TABLE tasks (
    run    TEXT PRIMARY KEY,
    task   BLOB NOT NULL,
    origin BLOB NOT NULL,
    output TEXT
);

CREATE TABLE sessions (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    agent        TEXT NOT NULL,
    name         TEXT NOT NULL,
    checkpointed INTEGER NOT NULL DEFAULT 0,  -- the last journal id that the checkpoint stands for
    checkpoint   BLOB,                        -- derived: a migration may reset both
    UNIQUE (agent, name)
);

CREATE TABLE journal (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL,
    run     TEXT NOT NULL,
    at      REAL NOT NULL,
    kind    TEXT NOT NULL,
    body    BLOB NOT NULL
);
CREATE INDEX journal_by_session ON journal (session, id);

CREATE TABLE inbox (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    run  TEXT NOT NULL,
    kind TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX inbox_by_run ON inbox (run, id);

-- Where a run's results go, besides its result subject.
CREATE TABLE listeners (
    run     TEXT NOT NULL,
    lane    TEXT NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (run, lane, address)
);

CREATE TABLE outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    lane       TEXT NOT NULL,
    address    TEXT NOT NULL,
    kind       TEXT NOT NULL,
    payload    BLOB NOT NULL,
    created    REAL NOT NULL,
    attempts   INTEGER NOT NULL DEFAULT 0,
    not_before REAL NOT NULL DEFAULT 0
);
CREATE INDEX outbox_by_lane ON outbox (lane, id);
CREATE INDEX outbox_postponed ON outbox (lane, address, not_before) WHERE not_before > 0;

CREATE TABLE usage (
    day           TEXT NOT NULL,
    agent         TEXT NOT NULL,
    source        TEXT NOT NULL,  -- of the tree's top-level run
    iterations    INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost          REAL,
    PRIMARY KEY (day, agent, source)
);

-- Small durable facts: cursors, marks and counts.
CREATE TABLE facts (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
CREATE TABLE counters (
    name  TEXT PRIMARY KEY,
    value INTEGER NOT NULL
);
INSERT INTO counters VALUES ('queued', 0);
