-- An event now has a delivery for each target. Its CBOR is upgraded as it is read.
--
-- Every write of a node on schema 1 names postern_events.held or postern_endpoints.paused.
-- Both go, so such a node can change nothing and answers 503.
LOCK postern_keys, postern_events, postern_queue, postern_lanes, postern_counts, postern_endpoints;

-- The state column now holds an event's progress, such as "billing:delivered default:held".
WITH held AS (UPDATE postern_events SET state = 'held' WHERE held RETURNING endpoint)
INSERT INTO postern_counts
SELECT endpoint, state, -1, sign * count(*) FROM held, (VALUES ('held', 1), ('pending', -1)) AS change (state, sign)
GROUP BY endpoint, state, sign;
ALTER TABLE postern_events DROP COLUMN held;
DROP INDEX postern_events_pending;
CREATE INDEX postern_events_unfinished ON postern_events (endpoint, state, seq) WHERE finished = 0;

ALTER TABLE postern_endpoints RENAME paused TO all_paused;
ALTER TABLE postern_endpoints ADD paused_targets text[] NOT NULL DEFAULT '{}', ADD traffic bytea;

-- A firm due time forbids an earlier attempt. A retry is a delivery that is backing off.
ALTER TABLE postern_queue
    ADD target text NOT NULL DEFAULT 'default',
    ADD firm boolean NOT NULL DEFAULT true,
    ADD retry boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT postern_queue_pkey,
    ADD PRIMARY KEY (endpoint, target, lane, seq);

-- The head is now always a lane's oldest delivery, and retry is the head's. Wake is the
-- earliest due time that a delivery was given since the last lease, and scheduled is
-- when due was set. Attempting is the delivery whose turn began at since.
DROP INDEX postern_lanes_next;
ALTER TABLE postern_lanes
    ADD target text NOT NULL DEFAULT 'default',
    ADD retry boolean NOT NULL DEFAULT false,
    ADD wake bigint NOT NULL DEFAULT 0,
    ADD scheduled bigint NOT NULL DEFAULT 0,
    ADD attempting bigint,
    ADD since bigint,
    DROP CONSTRAINT postern_lanes_pkey,
    ADD PRIMARY KEY (lane, endpoint, target);
UPDATE postern_lanes AS l SET head = oldest.seq, due = oldest.due
FROM (SELECT DISTINCT ON (endpoint, lane) * FROM postern_queue ORDER BY endpoint, lane, seq) AS oldest
WHERE (l.endpoint, l.lane) = (oldest.endpoint, oldest.lane) AND l.head <> oldest.seq;
-- The condition here and the order of the primary key leave each statement only one
-- index that it can use, however wrong the statistics are.
CREATE INDEX postern_lanes_next ON postern_lanes (endpoint, target, due, retry, head) WHERE due IS NOT NULL;

-- Each transaction now adds rows of its own to the totals, which are folded together later.
ALTER TABLE postern_counts SET (fillfactor = 100, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
