-- The text of every workflow that a run has pinned.
CREATE TABLE workflows (
    hash TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    entry TEXT NOT NULL,
    files TEXT NOT NULL
);

-- The folder, models and tools that runs were started with.
CREATE TABLE bindings (id TEXT PRIMARY KEY, body TEXT NOT NULL);

-- The truth. A row holds the events of one commit as a JSON array, and `seq` is the number of the first.
-- The primary key is also the fence: of two drivers that append at one place, one fails.
CREATE TABLE events (run TEXT NOT NULL, seq INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, seq));

-- Messages for a run that another process is driving. A row with no body says that a child has ended.
CREATE TABLE mailbox (number {serial}, run TEXT NOT NULL, id TEXT NOT NULL, at BIGINT NOT NULL, body TEXT);
CREATE INDEX mailbox_run ON mailbox (run);

-- Everything below is derived from the events, in the transaction that appends them.

-- A pruned run keeps its row, with `seq` 0, so that its id starts nothing.
CREATE TABLE runs (
    number {serial},
    id TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    parent TEXT NOT NULL,
    caller TEXT NOT NULL,
    workflow TEXT NOT NULL,
    version TEXT NOT NULL,
    binding TEXT NOT NULL,
    seq INTEGER NOT NULL,
    updated_at BIGINT NOT NULL,
    status TEXT NOT NULL,
    state TEXT NOT NULL,
    owner TEXT,
    wake_at BIGINT,
    crashes INTEGER NOT NULL,
    inbox TEXT,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL,
    roles TEXT NOT NULL,
    edges TEXT NOT NULL,
    rejections INTEGER NOT NULL,
    tokens BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    tallied INTEGER NOT NULL
);
CREATE INDEX runs_due ON runs (wake_at) WHERE wake_at IS NOT NULL;

-- These leave out the ordinary run that is under way or has finished, so it pays for none of them.
-- The first two hold what the inbox and the statistics group by. `stepping` is the columns that every step changes.
CREATE INDEX runs_inbox ON runs (number, workflow, inbox, cause, roles {stepping}) WHERE inbox IS NOT NULL;
CREATE INDEX runs_resting ON runs (number, workflow, version, binding, status, cause, roles {stepping})
    WHERE status = 'waiting' OR status = 'blocked' OR roles <> '';
CREATE INDEX runs_cancelled ON runs (number) WHERE status = 'cancelled';
CREATE INDEX runs_children ON runs (parent, number) WHERE parent <> '';

CREATE TABLE snapshots (run TEXT PRIMARY KEY, shape TEXT NOT NULL, body TEXT NOT NULL);

CREATE TABLE tallies (
    period BIGINT NOT NULL,
    workflow TEXT NOT NULL,
    version TEXT NOT NULL,
    metric TEXT NOT NULL,
    state TEXT NOT NULL,
    source TEXT NOT NULL,
    detail TEXT NOT NULL,
    count BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    latency_ms BIGINT NOT NULL,
    PRIMARY KEY (period, workflow, version, metric, state, source, detail)
) {clustered};
