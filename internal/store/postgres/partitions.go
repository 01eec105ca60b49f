package postgres

import (
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/event"
)

// never is the wake time of a partition that nothing has woken since it was leased.
const never = event.Time(math.MaxInt64)

var neverSQL = fmt.Sprint(int64(never))

// A partitionChange is what a batch did to one partition.
type partitionChange struct {
	endedLeaseID int64
	// wake is the earliest wake time that was set, and oldestSeq the lowest Seq that was added, rescheduled or removed.
	wake      event.Time
	oldestSeq uint64
}

func (b *batch) changePartition(id event.PartitionID, seq uint64, wake event.Time) *partitionChange {
	change := b.partitions[id]
	if change == nil {
		change = &partitionChange{wake: never, oldestSeq: math.MaxInt64}
		b.partitions[id] = change
	}
	change.wake, change.oldestSeq = min(change.wake, wake), min(change.oldestSeq, seq)
	return change
}

// These are for statements on the partitions p that a batch changed as in c, whose queued deliveries are q. $7 is the present.
const (
	changedPartitions = `unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[])
		AS c (endpoint, target, partition_key, ended_lease_id, wake, oldest_seq)`
	isChanged     = "(p.endpoint, p.target, p.partition_key) = (c.endpoint, c.target, c.partition_key)"
	queuedChanged = `postern_deliveries AS q
		WHERE (q.endpoint, q.target, q.partition_key) = (c.endpoint, c.target, c.partition_key) AND q.due IS NOT NULL`
	// Starting at the head spares stepping over the dead rows of a long partition.
	fromHead   = " AND q.seq >= least(p.head, c.oldest_seq)"
	takeOldest = " ORDER BY q.seq LIMIT 1"
)

// buildDue returns a partition's due time as store.Queue defines it, given its wake time and its head q. Zero is now.
func buildDue(wake string) string {
	due := "greatest(coalesce(nullif(" + wake + ", " + neverSQL + "), 0), CASE WHEN q.is_strict THEN q.due END)"
	return "CASE WHEN " + due + " > $7 THEN " + due + " ELSE 0 END"
}

// The first statement only makes or locks each partition. The others then see every change that another node has committed to it.
var (
	lockPartitions = `INSERT INTO postern_partitions (endpoint, target, partition_key, head, is_retry, wake, scheduled, due)
		SELECT c.endpoint, c.target, c.partition_key, q.seq, coalesce(q.is_retry, false), c.wake, $7, ` + buildDue(
		"c.wake",
	) + `
		FROM ` + changedPartitions + `
		LEFT JOIN LATERAL (SELECT * FROM ` + queuedChanged + ` AND q.seq >= c.oldest_seq` + takeOldest + `) AS q ON true
		ORDER BY 1, 2, 3 ON CONFLICT (endpoint, target, partition_key) DO UPDATE SET head = NULL WHERE false`
	deleteEmptyPartitions = `DELETE FROM postern_partitions AS p USING ` + changedPartitions + ` WHERE ` + isChanged + `
		AND (lease_id IS NULL OR lease_id = ended_lease_id) AND NOT EXISTS (SELECT FROM ` + queuedChanged + fromHead + `)`
	// A partition that the first statement made needs no second version, and is known by its xmin.
	refreshPartitions = `UPDATE postern_partitions AS p
		SET lease_id = nullif(lease_id, ended_lease_id), wake = least(p.wake, c.wake), scheduled = $7, (head, is_retry, due) = (
			SELECT q.seq, coalesce(q.is_retry, false),
				CASE WHEN q.seq IS NULL THEN NULL WHEN lease_id <> ended_lease_id THEN 0 ELSE ` + buildDue("least(p.wake, c.wake)") + ` END
			FROM (SELECT) AS one LEFT JOIN (SELECT * FROM ` + queuedChanged + fromHead + takeOldest + `) AS q ON true)
		FROM ` + changedPartitions + ` WHERE ` + isChanged + ` AND (lease_id = ended_lease_id OR c.wake < p.wake OR p.head IS NULL
			OR (c.oldest_seq <= p.head AND p.xmin <> pg_current_xact_id()::xid))
		RETURNING p.endpoint, p.target, p.partition_key, coalesce(p.head, c.oldest_seq)`
)

// writePartitions brings the partitions into line with their deliveries.
func (b *batch) writePartitions(queries *pgx.Batch, now event.Time) {
	changes := slices.Clone(b.orphans)
	for seq, after := range b.after {
		if after != nil {
			changes = event.AppendQueueChanges(changes, b.before[seq], after, now)
		}
	}
	for _, change := range changes {
		// The schedule of a removal is zero.
		b.changePartition(change.Partition, change.Seq, change.Schedule.Due)
	}
	var changed table
	for id, change := range b.partitions {
		changed.add(id.Endpoint, id.Target, int64(id.Key), change.endedLeaseID, int64(change.wake), change.oldestSeq)
	}
	changed.sql = lockPartitions
	changed.queue(queries, int64(now))
	changed.sql = deleteEmptyPartitions
	changed.queue(queries)
	if changed.columns == nil {
		return
	}
	// A change to a later delivery can make a partition due, and a claim finds that by its head.
	var queue event.QueueID
	var key int64
	var head uint64
	queueForEach(queries, []any{&queue.Endpoint, &queue.Target, &key, &head}, func() error {
		b.changePartition(event.PartitionID{QueueID: queue, Key: uint64(key)}, head, never)
		return nil
	}, refreshPartitions, append(changed.arguments(), int64(now))...)
}
