package embedded

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/internal/store/internal/groupcommit"
)

// A write is one caller's part of a batch.
type write struct {
	// stage returns an error only before it has staged anything.
	stage func(*batch) error
	// arrived is set if a sender is waiting for the write.
	arrived time.Time
}

type queuedWrite = groupcommit.Write[write]

// A writer commits a database's batches. Only its goroutine appends to the log.
type writer struct {
	*Store
	db      *database
	flusher *flusher
	// answered is when a sender last had its answer, and turnaround how long after the previous answer its event came.
	answered     time.Time
	turnaround   time.Duration
	queueChanges []event.QueueChange
}

// serveWrites commits batches until the store closes, one fails or the index proves damaged.
// After a failure memory may not match the files, so nothing more is answered from this database.
func (s *Store) serveWrites(db *database) error {
	w := &writer{Store: s, db: db, flusher: startFlusher(db.index)}
	defer w.flusher.stop()
	for {
		select {
		case first := <-s.writes.Waiting:
			if err := w.commitWaiting(first); err != nil {
				return err
			}
		case err := <-w.flusher.failed:
			return err
		case <-db.index.Corrupt().Done():
			return context.Cause(db.index.Corrupt())
		case <-s.writes.Closing:
			return groupcommit.ErrClosed
		}
	}
}

// commitWaiting puts whatever is waiting into one batch. Sharing a sync is what makes the store fast.
func (w *writer) commitWaiting(first *queuedWrite) error {
	freeBytes, err := w.disk.checkWorkingSpace()
	if errors.Is(err, fs.ErrNotExist) {
		first.Finish(segmentlog.ErrDeleted)
		return segmentlog.ErrDeleted
	}
	if err == nil {
		err = w.flusher.limitBacklog()
	}
	if err != nil {
		first.Finish(err)
		return nil // the database is intact, and closing it would need space too
	}

	w.db.writing.Lock()
	defer w.db.writing.Unlock()
	b := newBatch(w.db, freeBytes)
	writes, hasArrival := w.stageWaiting(b, first)
	err = groupcommit.CatchPanic(func() error {
		if err := b.commit(w.syncLog); err != nil {
			return err
		}
		w.publish(b)
		return nil
	})
	w.db.failed = err != nil
	w.reservations.endBatch()
	if hasArrival {
		w.answered = time.Now()
	}
	for _, queued := range writes {
		queued.Finish(err)
	}
	return err
}

func (w *writer) stageWaiting(b *batch, first *queuedWrite) (writes []*queuedWrite, hasArrival bool) {
	for next := first; next != nil; next = w.takeNextWrite(b, hasArrival) {
		if !next.Begin() {
			continue
		}
		writes = append(writes, next)
		stagedBefore := b.countStaged()
		next.Err = groupcommit.CatchPanic(func() error { return next.Work.stage(b) })
		if next.Err != nil && b.countStaged() != stagedBefore {
			b.fail(next.Err)
		}
		if arrived := next.Work.arrived; !arrived.IsZero() {
			hasArrival, w.turnaround = true, arrived.Sub(w.answered)
		}
	}
	return writes, hasArrival
}

// quickTurnaround is how soon after an answer a busy sender's next event comes.
const quickTurnaround = time.Millisecond

// takeNextWrite returns nil when the batch is to be committed. An arrival never waits. Other writes wait
// briefly for a busy sender's next event, which would otherwise have to wait for their sync before its own.
func (w *writer) takeNextWrite(b *batch, hasArrival bool) *queuedWrite {
	if b.isFull() {
		return nil
	}
	if len(w.writes.Waiting) > 0 {
		return <-w.writes.Waiting
	}
	isSenderBusy := w.turnaround > 0 && w.turnaround < quickTurnaround
	wait := quickTurnaround - time.Since(w.answered)
	if hasArrival || !isSenderBusy || wait <= 0 {
		return nil
	}
	select {
	case next := <-w.writes.Waiting:
		return next
	case <-time.After(wait):
		return nil
	}
}

// publish tells the rest of the store about a batch that is committed.
func (w *writer) publish(b *batch) {
	now := event.Now()
	w.db.messages.update(b)
	w.queueChanges = w.queueChanges[:0]
	for _, change := range b.changes.Rows {
		if change.After == nil {
			continue
		}
		var before *event.Event
		if change.Before != nil {
			before = change.Before.Event
			w.waiters.notifyChange(change.After.Event)
		}
		w.queueChanges = event.AppendQueueChanges(w.queueChanges, before, change.After.Event, now)
	}
	w.scheduler.Apply(w.queueChanges, now)
	for _, lease := range b.endedLeases {
		w.scheduler.Release(lease.Partition, lease.ID, now)
	}
	for key, entry := range b.values {
		w.applyPause(key, entry.value)
	}
	_, pendingCount := w.db.index.CountRows()
	w.disk.pendingCount.Store(int64(pendingCount))
	w.flusher.schedule()
	if w.db.log.IsFull() {
		w.db.messages.clear()
		// The batch is durable and published, so this must not fail it.
		if err := errors.Join(w.db.log.Seal(), w.measureDatabase(w.db)); err != nil {
			w.logger.Warn("closing a segment", zap.Error(err))
		}
	}
}
