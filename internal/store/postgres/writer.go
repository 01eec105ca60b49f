package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/internal/groupcommit"
)

// A batch stops growing at either limit.
const (
	maxBatchWrites = 256
	maxBatchBytes  = 8 << 20
)

// A write is one caller's part of a transaction. It names what it needs in
// advance, so that all of it is locked at once and in one order.
type write struct {
	keys keySet
	// seq is an event to lock, beside those that the keys lead to, and lease one to look up.
	seq   uint64
	lease leaseRef
	// size is that of the message that it may add along with an event.
	size      int
	addsEvent bool
	// apply returns an error only before it has staged anything.
	apply func(*batch) error
}

// A keySet is what a write needs of the keys. The locked ones keep every other
// writer away from those that are only read, which spares inserting each to lock it.
type keySet struct{ locked, read []dedupe.Key }

func listKeys(e *event.Event) keySet {
	return keySet{e.Identity.SharedKeys(), e.Identity.Former.With(e.Entry().Keys())}
}

func (s *Store) serveWrites() {
	for {
		select {
		case first := <-s.writes.Waiting:
			writes := s.takeWaiting(first)
			if len(writes) == 0 {
				continue
			}
			err := groupcommit.CatchPanic(func() error { return s.commit(writes) })
			for _, queued := range writes {
				queued.Finish(err)
			}
		case <-s.writes.Closing:
			return
		}
	}
}

func (s *Store) takeWaiting(first *groupcommit.Write[write]) (writes []*groupcommit.Write[write]) {
	for next, size := first, 0; ; next = <-s.writes.Waiting {
		if next.Begin() {
			writes = append(writes, next)
			size += next.Work.size
		}
		if len(s.writes.Waiting) == 0 || len(writes) >= maxBatchWrites || size >= maxBatchBytes {
			return writes
		}
	}
}

// commit takes two round trips, however many writes there are.
func (s *Store) commit(writes []*groupcommit.Write[write]) error {
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	defer s.guardCommit(ctx)()
	b := newBatch(s)
	// The pool closes a connection that comes back inside a transaction, which rolls that back.
	err := s.pool.AcquireFunc(ctx, func(connection *pgxpool.Conn) error {
		works := make([]*write, len(writes))
		for i, queued := range writes {
			works[i] = &queued.Work
		}
		if err := b.lock(ctx, connection.Conn(), works); err != nil {
			return err
		}
		for _, queued := range writes {
			queued.Err = queued.Work.apply(b)
		}
		return b.commit(ctx, connection.Conn())
	})
	s.recordResult(err)
	if err != nil {
		return err
	}
	for id, change := range b.partitions {
		s.signals.publish(id.QueueID, queueChange{oldestSeq: change.oldestSeq, isClaimable: b.nextLeases[id] == nil})
	}
	return nil
}
