-- Times are Unix microseconds by the nodes' clocks, except those of leases and
-- reservations, which follow the database's. Senders' text is bytea, since it
-- may hold anything.

-- One row for each event. The other columns repeat parts of "event", which is CBOR,
-- and stand in for it if it cannot be read.
CREATE TABLE postern_events (
    seq       bigint PRIMARY KEY,
    endpoint  text NOT NULL,
    id        bytea NOT NULL,
    order_key bigint NOT NULL,
    state     text NOT NULL,
    type      bytea NOT NULL,
    received  bigint NOT NULL,
    finished  bigint NOT NULL,
    has_body  boolean NOT NULL,
    held      boolean NOT NULL,
    event     bytea NOT NULL
);
CREATE SEQUENCE postern_seq;
CREATE INDEX postern_events_endpoint ON postern_events (endpoint, seq);
CREATE INDEX postern_events_state ON postern_events (state, seq);
CREATE INDEX postern_events_type ON postern_events (type, seq);
CREATE INDEX postern_events_received ON postern_events (received);
CREATE INDEX postern_events_pending ON postern_events (endpoint, seq) WHERE state = 'pending';
CREATE INDEX postern_events_held ON postern_events (endpoint, seq) WHERE held;
CREATE INDEX postern_events_expiry ON postern_events (endpoint, has_body, finished) WHERE finished > 0;

-- The target keeps a usual body in its row, where it is not compressed.
CREATE TABLE postern_messages (
    seq     bigint PRIMARY KEY,
    message bytea NOT NULL
) WITH (toast_tuple_target = 8160);

CREATE TABLE postern_replies (
    seq     bigint,
    attempt bigint,
    reply   bytea NOT NULL,
    PRIMARY KEY (seq, attempt)
);

-- The primary key decides duplicates: of two nodes that insert one key, the
-- second waits for the first and then finds its event.
CREATE TABLE postern_keys (
    key bytea PRIMARY KEY,
    seq bigint NOT NULL
) WITH (fillfactor = 80);

-- Hashes of the values that an event can be found by.
CREATE TABLE postern_terms (
    term bigint,
    seq  bigint,
    PRIMARY KEY (term, seq)
);

-- The pending events that are not held. This table and the next see many
-- deletions, so they are vacuumed by count and not by share.
CREATE TABLE postern_queue (
    endpoint text,
    lane     bigint,
    seq      bigint,
    due      bigint NOT NULL,
    PRIMARY KEY (endpoint, lane, seq) INCLUDE (due)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- One row for each order key that has queued events or a lease. Nodes claim lanes
-- and not events, so a long line for one customer is one row to step over.
CREATE TABLE postern_lanes (
    endpoint text,
    lane     bigint,
    -- The next event, and when it is due. Zero is now, and NULL is no event.
    head     bigint,
    due      bigint,
    token    bigint,
    expires  timestamptz,
    PRIMARY KEY (endpoint, lane)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX postern_lanes_next ON postern_lanes (endpoint, due, head);
CREATE INDEX postern_lanes_empty ON postern_lanes (endpoint) WHERE head IS NULL;

-- The keys of events that are with the app inline, and of jobs that run on one node at a time.
CREATE TABLE postern_reservations (
    key     bytea PRIMARY KEY,
    token   bigint NOT NULL,
    expires timestamptz NOT NULL
);

CREATE TABLE postern_endpoints (
    endpoint text PRIMARY KEY,
    paused   boolean NOT NULL DEFAULT false,
    -- CBOR, or NULL for the defaults.
    settings bytea
);

-- Running totals. Each node adds to a shard of its own choosing, so they seldom wait for each other.
CREATE TABLE postern_counts (
    endpoint text,
    state    text,
    shard    integer,
    count    bigint NOT NULL,
    PRIMARY KEY (endpoint, state, shard)
) WITH (fillfactor = 30);
