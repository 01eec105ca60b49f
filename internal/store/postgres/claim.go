package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// selectLeased reads the partitions in the relation leased, with the events that their column attempting names.
var selectLeased = `SELECT leased.endpoint, leased.target, leased.partition_key, leased.attempting, ` + eventColumns + `,
		octet_length(m.message), CASE WHEN octet_length(m.message) <= ` + fmt.Sprint(
	store.MaxEagerMessageSize,
) + ` THEN m.message END
	FROM leased LEFT JOIN LATERAL (SELECT * FROM postern_events WHERE seq = leased.attempting OFFSET 0) AS found ON true
	CROSS JOIN LATERAL (SELECT coalesce(found.seq, 0) AS seq, coalesce(found.endpoint, '') AS endpoint, found.id, found.type,
		coalesce(found.received, 0) AS received, coalesce(found.finished, 0) AS finished,
		coalesce(found.has_body, false) AS has_body, found.event) AS e` + joinDeliveries + `
	LEFT JOIN LATERAL (SELECT message FROM postern_messages WHERE seq = e.seq OFFSET 0) AS m ON true`

const returnLeased = " RETURNING p.endpoint, p.target, p.partition_key, p.attempting"

// A leasedRow is a partition that a statement has leased.
type leasedRow struct {
	partition event.PartitionID
	seq       uint64
	// record has a nil Event if that is missing.
	record       event.Record
	deferredSize int64
}

// queueLeased queues a statement that ends in selectLeased, and calls visit for each row.
func (s *Store) queueLeased(queries *pgx.Batch, visit func(leasedRow), sql string, arguments ...any) {
	var row leasedRow
	var stored eventRow
	var key int64
	var size *int64
	var message []byte
	targets := slices.Concat(
		[]any{&row.partition.Endpoint, &row.partition.Target, &key, &row.seq},
		stored.listTargets(),
		[]any{&size, &message},
	)
	queueForEach(queries, targets, func() error {
		row.partition.Key, row.record, row.deferredSize = uint64(key), event.Record{}, 0
		switch {
		case stored.seq == 0:
		case size != nil && message == nil:
			row.record.Event, row.deferredSize = s.decodeEvent(&stored), *size
		default:
			row.record = *s.decodeRecord(s.decodeEvent(&stored), message)
		}
		visit(row)
		return nil
	}, sql, arguments...)
}

// isQueuedIn reports whether e, which may be nil, has a delivery that is queued in the partition.
func isQueuedIn(e *event.Event, partition event.PartitionID) bool {
	delivery := e.Delivery(partition.Target)
	return delivery.Queued() && e.Partition(delivery) == partition
}

// toLease returns nil if the event does not account for the row, because an operator got in between or it is gone.
func (r *leasedRow) toLease(id int64) *store.Lease {
	e := r.record.Event
	if !isQueuedIn(e, r.partition) {
		return nil
	}
	lease := &store.Lease{ID: uint64(id), Partition: r.partition, Record: r.record, DeferredSize: r.deferredSize}
	// Only a replay, which names secrets, lets a placeholder go out.
	if isPlaceholder(e) && len(e.Secrets) == 0 {
		lease.Message, lease.Damage, lease.DeferredSize = nil, unreadableReason, 0
	}
	return lease
}

// releaseUnusable ends the lease of a row for which toLease gave nil. A queued row that its
// event does not account for is deleted, since it would stay at the head of its partition.
func (s *Store) releaseUnusable(ctx context.Context, row leasedRow, id int64) error {
	lease := leaseRef{row.partition, id}
	s.held.removeLease(lease)
	return s.writes.Submit(ctx, write{seq: row.seq, lease: lease, apply: func(b *batch) error {
		if b.getEvent(row.seq).Delivery(row.partition.Target) == nil {
			b.orphans = append(b.orphans, event.QueueChange{Partition: row.partition, Seq: row.seq, Removed: true})
		}
		b.endLease(lease, 0)
		return nil
	}})
}

// promoteDue marks the partitions whose due time has come by $3. It lowers
// the floor $4 to their heads, and passes it to later statements in floorSetting.
const (
	promoteDue = `WITH promoted AS (
		UPDATE postern_partitions SET due = 0 WHERE endpoint = $1 AND target = $2 AND partition_key = ANY (ARRAY(
			SELECT partition_key FROM postern_partitions WHERE endpoint = $1 AND target = $2 AND due BETWEEN 1 AND $3
			ORDER BY due LIMIT 1000 FOR UPDATE SKIP LOCKED)) RETURNING head)
		SELECT count(*) > 0, set_config('postern.floor', least($4::bigint, min(head))::text, true) FROM promoted`
	floorSetting = "current_setting('postern.floor')::bigint"
)

// buildClaimUpdate leases partitions that meet a condition. $7 and $8 let it take over an
// expired lease, unless this node holds it: then it has an attempt behind it.
func buildClaimUpdate(condition, order, limit string) string {
	return `UPDATE postern_partitions AS p SET lease_id = $3, expires = now() + $4, attempting = head, since = $5, wake = ` + neverSQL + `
		WHERE endpoint = $1 AND target = $2 AND partition_key = ANY (ARRAY(
			SELECT partition_key FROM postern_partitions WHERE endpoint = $1 AND target = $2 AND due = 0 AND ` + condition + `
			AND (lease_id IS NULL OR (expires < $7 AND partition_key <> ALL ($8))) AND NOT ` + isPaused(
		"$1",
		"$2",
	) + `
			ORDER BY head ` + order + ` LIMIT ` + limit + ` FOR UPDATE SKIP LOCKED))` + returnLeased
}

// buildClaim takes $9 partitions in all, of which at most $10 are retries. The heads of the others are past $6.
func buildClaim(options store.ClaimOptions) string {
	const (
		retries   = "is_retry"
		others    = "NOT is_retry AND head > $6 AND head >= " + floorSetting
		remaining = "$9 - (SELECT count(*) FROM first)"
	)
	order := ""
	if options.Newest {
		order = "DESC"
	}
	first := buildClaimUpdate(retries, "", "least($9::bigint, $10::bigint)")
	second := buildClaimUpdate(others, order, remaining)
	if options.RetriesLast {
		first = buildClaimUpdate(others, order, "$9::bigint")
		second = buildClaimUpdate(retries, "", "least("+remaining+", $10::bigint)")
	}
	return "WITH first AS (" + first + "), second AS (" + second + "), leased AS (TABLE first UNION ALL TABLE second) " + selectLeased
}

// Claim implements store.Queue.
func (s *Store) Claim(
	ctx context.Context, queue event.QueueID, options store.ClaimOptions,
) (leases []*store.Lease, next event.Time, err error) {
	// Once partitions may have been leased, the claim must be seen through.
	ctx = context.WithoutCancel(ctx)
	for {
		id, now := newID(), event.Now()
		rows, next, err := s.leasePartitions(ctx, queue, options, id)
		if err != nil {
			return nil, 0, err
		}
		for _, row := range rows {
			switch lease := row.toLease(id); {
			case lease == nil:
				err = cmp.Or(err, s.releaseUnusable(ctx, row, id))
			case options.Duration == 0:
				s.held.addLease(refOf(lease))
				leases = append(leases, lease)
			default:
				lease.Expires = now.Add(options.Duration)
				leases = append(leases, lease)
			}
		}
		if len(leases) > 0 {
			slices.SortFunc(leases, func(a, b *store.Lease) int { return cmp.Compare(a.Event.Seq, b.Event.Seq) })
			return leases, next, nil // the others expire if they were not released
		}
		if len(rows) == 0 || err != nil {
			return nil, next, err
		}
	}
}

// leasePartitions also returns when the next partition will be due.
func (s *Store) leasePartitions(
	ctx context.Context, queue event.QueueID, options store.ClaimOptions, id int64,
) (rows []leasedRow, next event.Time, err error) {
	now, floor := event.Now(), s.signals.beginClaim(queue)
	queries := begin()
	var promoted bool
	queries.Queue(promoteDue, queue.Endpoint, queue.Target, int64(now), floor).
		QueryRow(func(row pgx.Row) error { return row.Scan(&promoted, nil) })
	s.queueLeased(queries, func(row leasedRow) { rows = append(rows, row) }, buildClaim(options),
		queue.Endpoint, queue.Target, id, cmp.Or(options.Duration, s.leaseDuration), int64(now), options.After,
		s.contact.getExpiryCutoff(), s.held.listPartitionKeys(queue), options.Limit, options.Retries)
	var nextDue, lowestHead *int64
	queries.Queue(
		`SELECT (SELECT due FROM postern_partitions WHERE endpoint = $1 AND target = $2 AND due > 0 ORDER BY due LIMIT 1),
		(SELECT head FROM postern_partitions WHERE endpoint = $1 AND target = $2 AND due = 0 AND NOT is_retry
			AND head >= `+floorSetting+` ORDER BY head LIMIT 1)`,
		queue.Endpoint,
		queue.Target,
	).QueryRow(
		func(row pgx.Row) error { return row.Scan(&nextDue, &lowestHead) },
	)
	queries.Queue("COMMIT")
	err = s.usePrepared(ctx, queries)
	if lowestHead != nil {
		s.signals.endClaim(queue, uint64(*lowestHead))
	}
	if promoted {
		s.signals.wake(queue, queueChange{isClaimable: true})
	}
	if nextDue != nil {
		// A due partition that was locked is about to be announced.
		next = max(event.Time(*nextDue), now.Add(10*time.Millisecond))
	}
	return rows, next, err
}

// claimNext leases again, inside the batch's transaction, the partitions whose settlements asked for it.
func (b *batch) claimNext(queries *pgx.Batch, now event.Time) {
	id := newID()
	var requested table
	for partition := range b.nextLeases {
		requested.addLease(leaseRef{partition, id})
	}
	if requested.columns == nil {
		return
	}
	// A row that gives no lease is left to expire, and then to Claim.
	b.store.queueLeased(queries, func(row leasedRow) { b.nextLeases[row.partition] = row.toLease(id) },
		`WITH leased AS (UPDATE postern_partitions AS p
			SET lease_id = lease.lease_id, expires = now() + $5, attempting = head, since = $6, wake = `+neverSQL+` FROM `+leaseColumns+`
			WHERE (p.endpoint, p.target, p.partition_key) = (lease.endpoint, lease.target, lease.partition_key)
			AND p.lease_id IS NULL AND coalesce(due, -1) = 0 AND NOT is_retry AND NOT `+isPaused("p.endpoint", "p.target")+returnLeased+`) `+selectLeased,
		append(requested.arguments(), b.store.leaseDuration, int64(now))...)
}
