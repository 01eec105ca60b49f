package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// Settle implements store.Queue.
func (s *Store) Settle(
	ctx context.Context,
	lease *store.Lease,
	settlement store.Settlement,
) (next *store.Lease, err error) {
	ref := refOf(lease)
	var committed *batch
	err = s.writes.Submit(
		context.WithoutCancel(ctx),
		write{seq: lease.Event.Seq, lease: ref, apply: func(b *batch) error {
			if !b.hasLease(ref) {
				return store.ErrStaleLease
			}
			if stored := b.getEvent(lease.Event.Seq); stored.Delivery(ref.partition.Target) != nil {
				changed, delivery := stored.CloneDelivery(ref.partition.Target)
				settlement.Change(changed, delivery)
				b.addReply(stored, changed, settlement.Reply)
				b.putEvent(changed)
			}
			if !settlement.KeepLease {
				b.endLease(ref, 0)
			}
			if !settlement.KeepLease && settlement.ClaimNext {
				b.nextLeases[ref.partition], committed = nil, b
			}
			return nil
		}},
	)
	if errors.Is(err, store.ErrStaleLease) || (err == nil && !settlement.KeepLease) {
		s.held.removeLease(ref)
	}
	if err == nil && committed != nil && committed.nextLeases[ref.partition] != nil {
		next = committed.nextLeases[ref.partition]
		s.held.addLease(refOf(next))
	}
	return next, err
}

// advanceLease moves the lease $4 from the Seq $5 to the next that may go at the time $6, and returns that. It sets the wake time in any case.
var advanceLease = `WITH queued AS NOT MATERIALIZED (
		SELECT * FROM postern_deliveries WHERE (endpoint, target, partition_key) = ($1, $2, $3) AND due IS NOT NULL),
	next AS (SELECT seq, CASE WHEN is_strict THEN due ELSE 0 END AS strict_due FROM queued WHERE seq > $5 ORDER BY seq LIMIT 1),
	allowed AS (SELECT seq FROM next WHERE strict_due <= $6 AND NOT ` + isPaused("$1", "$2") + `),
	updated AS (UPDATE postern_partitions AS p SET attempting = coalesce((TABLE allowed), attempting), since = $6,
		wake = least(` + neverSQL + `, (SELECT strict_due FROM next), (SELECT min(due) FROM queued WHERE seq BETWEEN p.head AND $5))
		WHERE (endpoint, target, partition_key, lease_id) = ($1, $2, $3, $4)` + returnLeased + `),
	leased AS (SELECT * FROM updated WHERE EXISTS (TABLE allowed)) ` + selectLeased

// Advance implements store.Queue.
func (s *Store) Advance(ctx context.Context, lease *store.Lease) (bool, error) {
	ctx = context.WithoutCancel(ctx)
	ref := refOf(lease)
	var next *leasedRow
	queries := begin()
	s.queueLeased(
		queries,
		func(row leasedRow) { next = &row },
		advanceLease,
		ref.partition.Endpoint,
		ref.partition.Target,
		int64(ref.partition.Key),
		ref.id,
		lease.Event.Seq,
		int64(event.Now()),
	)
	queries.Queue("COMMIT")
	if err := s.usePrepared(ctx, queries); err != nil {
		s.Release(lease)
		return false, err
	}
	if next == nil {
		return false, s.release(ctx, never, ref)
	}
	advanced := next.toLease(ref.id)
	if advanced == nil {
		return false, s.releaseUnusable(ctx, *next, ref.id)
	}
	advanced.Expires = lease.Expires
	*lease = *advanced
	return true, nil
}

// LoadMessage implements store.Queue.
func (s *Store) LoadMessage(ctx context.Context, lease *store.Lease) (*event.Record, error) {
	record, err := s.Load(ctx, lease.Event.Seq)
	if err == nil {
		record.Replies = nil
	}
	return record, err
}

// Release implements store.Queue.
func (s *Store) Release(lease *store.Lease) {
	_ = s.release(context.Background(), 0, refOf(lease)) // it expires otherwise
}

func (s *Store) release(ctx context.Context, wake event.Time, leases ...leaseRef) error {
	var writes []write
	for _, lease := range leases {
		s.held.removeLease(lease)
		writes = append(writes, write{lease: lease, apply: func(b *batch) error {
			b.endLease(lease, wake)
			return nil
		}})
	}
	return s.writes.Submit(ctx, writes...)
}

// GetPartitionStatus implements store.Archive.
func (s *Store) GetPartitionStatus(ctx context.Context, partition event.PartitionID) (store.PartitionStatus, error) {
	found, err := collect(ctx, s, pgx.RowToStructByPos[store.PartitionStatus], `SELECT coalesce(head, 0),
			CASE WHEN lease_id IS NOT NULL AND expires > now() THEN coalesce(attempting, 0) ELSE 0 END, coalesce(since, 0)
		FROM postern_partitions WHERE (endpoint, target, partition_key) = ($1, $2, $3)`,
		partition.Endpoint, partition.Target, int64(partition.Key))
	if len(found) == 0 {
		return store.PartitionStatus{}, err
	}
	return found[0], nil
}

// WaitForAttempt implements store.Inbox. Any node may make the attempt, so it
// asks whenever the queue changes, within bounds on how often.
func (s *Store) WaitForAttempt(ctx context.Context, admitted *event.Event) error {
	const minInterval, maxInterval = 10 * time.Millisecond, 200 * time.Millisecond
	scanIsDone := func(row pgx.CollectableRow) (bool, error) {
		var stored eventRow
		var paused bool
		if err := row.Scan(append(stored.listTargets(), &paused)...); err != nil {
			return false, err
		}
		current := s.decodeEvent(&stored).Delivery(event.DefaultTarget)
		return paused || current.HasProgressedFrom(admitted.Delivery(event.DefaultTarget)), nil
	}
	for {
		changed := s.Watch(event.QueueID{Endpoint: admitted.Endpoint, Target: event.DefaultTarget})
		isDone, err := collect(ctx, s, scanIsDone, "SELECT "+eventColumns+", "+isPaused("$2::text", "$3::text")+
			" FROM "+eventTables+" WHERE e.seq = $1", admitted.Seq, admitted.Endpoint, event.DefaultTarget)
		if err != nil || len(isDone) == 0 || isDone[0] {
			return err
		}
		time.Sleep(minInterval)
		select {
		case <-changed:
		case <-time.After(maxInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
