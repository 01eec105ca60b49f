-- Each delivery now has a row of its own, and all else but events is a key-value entry.
-- Package migrate fills the new tables, and then runs 003_deliveries.finish.
LOCK postern_keys, postern_events, postern_queue, postern_lanes, postern_counts, postern_endpoints;

-- "delivery" is CBOR. The other columns repeat parts of it, and stand in for it if it cannot be read.
-- An event with no deliveries has one row, at position -1, so that it can be found by its state.
CREATE TABLE postern_deliveries (
    seq           bigint,
    target        text,
    position      integer NOT NULL,
    endpoint      text NOT NULL,
    tenant        text NOT NULL DEFAULT '',
    state         text NOT NULL,
    partition_key bigint NOT NULL,
    -- The schedule. Due is NULL for a delivery that is not queued, and zero for at once.
    due           bigint,
    is_strict     boolean NOT NULL,
    is_retry      boolean NOT NULL,
    delivery      bytea,
    PRIMARY KEY (seq, target)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000);

CREATE TABLE postern_values (
    key   bytea PRIMARY KEY,
    value bytea NOT NULL
);

-- An empty target counts events and not deliveries. With an empty state too, it counts all of them.
TRUNCATE postern_counts;
ALTER TABLE postern_counts
    ADD target text NOT NULL,
    DROP CONSTRAINT postern_counts_pkey,
    ADD PRIMARY KEY (endpoint, target, state, shard);

ALTER TABLE postern_events ADD tenant text NOT NULL DEFAULT '';
DROP INDEX postern_events_state, postern_events_unfinished;
