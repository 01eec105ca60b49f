package embedded

import (
	"cmp"
	"context"
	"errors"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/scheduler"
)

// IsShared implements store.Queue.
func (s *Store) IsShared() bool { return false }

// Watch implements store.Queue.
func (s *Store) Watch(queue event.QueueID) <-chan struct{} { return s.scheduler.Watch(queue) }

// Claim implements store.Queue.
func (s *Store) Claim(
	ctx context.Context, queue event.QueueID, options store.ClaimOptions,
) (leases []*store.Lease, next event.Time, err error) {
	err = s.view(ctx, func(db *database) (loadErr error) {
		// A delivery may have left the queue just after it was scheduled, and then another is tried.
		for isExhausted := false; len(leases) == 0 && loadErr == nil && !isExhausted; {
			var scheduled []scheduler.Lease
			scheduled, next = s.scheduler.Claim(queue, options, event.Now())
			isExhausted = len(scheduled) == 0
			for _, own := range scheduled {
				lease, err := s.loadLease(db, queue, own)
				if lease != nil {
					leases = append(leases, lease)
				}
				loadErr = cmp.Or(loadErr, err)
			}
		}
		if len(leases) > 0 {
			return nil
		}
		return loadErr
	})
	return leases, next, err
}

// loadLease adds the record to a lease from the scheduler. If it cannot, it ends the lease and returns nil.
func (s *Store) loadLease(db *database, queue event.QueueID, scheduled scheduler.Lease) (*store.Lease, error) {
	lease := &store.Lease{
		ID:        scheduled.ID,
		Expires:   scheduled.Expires,
		Partition: event.PartitionID{QueueID: queue, Key: scheduled.Key},
	}
	row, err := db.index.GetRowAndCache(scheduled.Seq)
	switch {
	case errors.Is(err, store.ErrNotFound):
		// Scanning the block shows whether the row was forgotten or the index has lost it.
		err = db.index.ScanBlock(scheduled.Seq/index.BlockSize, func(*index.Row) {})
	case err != nil || row.Event.Endpoint != queue.Endpoint || !row.Event.Delivery(queue.Target).Queued():
	case row.Message.Length > store.MaxEagerMessageSize:
		lease.Event, lease.DeferredSize = row.Event, row.Message.Length
		return lease, nil
	default:
		var record *event.Record
		record, err = db.readRecordThroughCache(row)
		if err == nil {
			lease.Record = *record
			return lease, nil
		}
	}
	// The writer changes the index just before the scheduler. Waiting for it brings the two into line.
	db.writing.Lock()
	defer db.writing.Unlock()
	defer s.Release(lease)
	if db.failed {
		return nil, store.Unavailable(errWriteFailed)
	}
	// A row that is gone must not stay at the head of its partition.
	if _, rowErr := db.index.GetRow(scheduled.Seq); err == nil && errors.Is(rowErr, store.ErrNotFound) {
		s.scheduler.Apply(
			[]event.QueueChange{{Partition: lease.Partition, Seq: scheduled.Seq, Removed: true}},
			event.Now(),
		)
	}
	return nil, err
}

var errWriteFailed = errors.New("a write has failed")

func (db *database) readRecordThroughCache(row *index.Row) (*event.Record, error) {
	if message := db.messages.get(row); message != nil {
		return &event.Record{Event: row.Event, Message: message}, nil
	}
	return db.readRecord(row)
}

// LoadMessage implements store.Queue.
func (s *Store) LoadMessage(ctx context.Context, lease *store.Lease) (record *event.Record, err error) {
	err = s.view(ctx, func(db *database) error {
		row, err := db.index.GetRow(lease.Event.Seq)
		if err == nil {
			record, err = db.readRecordThroughCache(row)
		}
		return err
	})
	return record, err
}

// Advance implements store.Queue.
func (s *Store) Advance(ctx context.Context, lease *store.Lease) (advanced bool, err error) {
	err = s.view(ctx, func(db *database) error {
		scheduled, ok := s.scheduler.Advance(lease.Partition, lease.ID, event.Now())
		if !ok {
			return nil
		}
		next, err := s.loadLease(db, lease.Partition.QueueID, scheduled)
		if next != nil {
			*lease, advanced = *next, true
		}
		return err
	})
	if err != nil {
		s.Release(lease)
	}
	return advanced, err
}

// Settle implements store.Queue. It ignores the end of ctx, since its caller must know whether the lease is over.
func (s *Store) Settle(
	ctx context.Context,
	lease *store.Lease,
	settlement store.Settlement,
) (next *store.Lease, err error) {
	ctx = context.WithoutCancel(ctx)
	err = s.writes.Submit(ctx, write{stage: func(b *batch) error {
		if !s.scheduler.HasLease(lease.Partition, lease.ID) {
			return store.ErrStaleLease
		}
		return b.stageSettlement(lease, &settlement)
	}})
	if err != nil || settlement.KeepLease || !settlement.ClaimNext {
		return nil, err
	}
	// After a failure the partition is left to the next Claim.
	_ = s.view(ctx, func(db *database) (err error) {
		if scheduled, ok := s.scheduler.ClaimPartition(lease.Partition, event.Now()); ok {
			next, err = s.loadLease(db, lease.Partition.QueueID, scheduled)
		}
		return err
	})
	return next, nil
}

func (b *batch) stageSettlement(lease *store.Lease, settlement *store.Settlement) error {
	before, err := b.getRow(lease.Event.Seq)
	if err == nil {
		changed, delivery := before.Event.CloneDelivery(lease.Partition.Target)
		settlement.Change(changed, delivery)
		after := before.WithEvent(changed)
		b.addReply(before.Event, after, settlement.Reply)
		b.putDeliveries(before, after, findDelivery(changed, delivery.Target))
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if !settlement.KeepLease {
		b.endedLeases = append(b.endedLeases, lease)
	}
	return nil
}

// Release implements store.Queue.
func (s *Store) Release(lease *store.Lease) {
	s.scheduler.Release(lease.Partition, lease.ID, event.Now())
}

// GetPartitionStatus implements store.Archive.
func (s *Store) GetPartitionStatus(_ context.Context, partition event.PartitionID) (store.PartitionStatus, error) {
	return s.scheduler.GetStatus(partition), nil
}
