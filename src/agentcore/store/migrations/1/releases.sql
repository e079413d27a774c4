-- A deployed version keeps its content for good. `folder` is where its tools were last deployed from.
CREATE TABLE versions (
    workflow TEXT NOT NULL,
    version TEXT NOT NULL,
    hash TEXT NOT NULL,
    folder TEXT NOT NULL,
    PRIMARY KEY (workflow, version)
);

-- Every change to a workflow's release, and how things stood after it. Of two that race for one `seq`, one fails.
CREATE TABLE releases (
    workflow TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at BIGINT NOT NULL,
    action TEXT NOT NULL,
    version TEXT NOT NULL,
    stable TEXT NOT NULL,
    canary TEXT,
    percent DOUBLE PRECISION NOT NULL,
    bake_ms BIGINT NOT NULL,
    min_runs INTEGER NOT NULL,
    last_run BIGINT NOT NULL,
    actor TEXT NOT NULL,
    why TEXT NOT NULL,
    PRIMARY KEY (workflow, seq)
);

-- What the webhook has yet to be told. A row is written with its cause, and deleted on delivery.
CREATE TABLE notices (
    number {serial},
    id TEXT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    workflow TEXT NOT NULL,
    state TEXT NOT NULL,
    run TEXT NOT NULL,
    figures TEXT NOT NULL
);

-- Whoever adds the next `seq` is the only sender until `until_at`.
CREATE TABLE notice_turns (
    seq BIGINT PRIMARY KEY,
    until_at BIGINT NOT NULL,
    failures INTEGER NOT NULL,
    calls INTEGER NOT NULL
);

-- A workflow's spikes in the rejection rate: an odd `seq` opens one, and the next closes it.
CREATE TABLE spikes (
    workflow TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at BIGINT NOT NULL,
    baseline DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (workflow, seq)
);
