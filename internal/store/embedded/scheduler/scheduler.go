// Package scheduler keeps the embedded store's queues in memory, and decides which deliveries
// go out next, as store.Queue describes. It does no I/O and reads no clock.
package scheduler

import (
	"sync"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A Scheduler holds every target's queue. It is safe for concurrent use.
type Scheduler struct {
	mu     sync.Mutex
	queues map[event.QueueID]*queue
	// pauses has an empty Target for an endpoint whose targets are all paused.
	pauses map[event.QueueID]bool
}

// New returns a scheduler with no deliveries.
func New() *Scheduler {
	return &Scheduler{queues: map[event.QueueID]*queue{}, pauses: map[event.QueueID]bool{}}
}

// getQueue needs mu to be held.
func (s *Scheduler) getQueue(id event.QueueID) *queue {
	q := s.queues[id]
	if q == nil {
		q = newQueue()
		q.paused = s.isPaused(id)
		s.queues[id] = q
	}
	return q
}

func (s *Scheduler) isPaused(id event.QueueID) bool {
	return s.pauses[id] || s.pauses[event.QueueID{Endpoint: id.Endpoint}]
}

// IsPaused reports whether a queue is.
func (s *Scheduler) IsPaused(id event.QueueID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isPaused(id)
}

// SetPaused pauses or resumes a queue, or with an empty Target, all of an endpoint's.
func (s *Scheduler) SetPaused(id event.QueueID, paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pauses[id] = paused
	for queueID, q := range s.queues {
		if queueID.Endpoint == id.Endpoint {
			q.paused = s.isPaused(queueID)
			q.notify()
		}
	}
}

// Reset drops every delivery and pause, so that they can be loaded again. Leases go on, since their attempts do.
func (s *Scheduler) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.pauses)
	for _, q := range s.queues {
		*q = queue{partitions: newPartitions(), leases: q.leases, changed: q.changed}
	}
}

// Apply makes the changes in order.
func (s *Scheduler) Apply(changes []event.QueueChange, now event.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range changes {
		s.getQueue(change.Partition.QueueID).apply(change, now)
	}
}

// Watch returns a channel that is closed when the queue may have more to claim.
func (s *Scheduler) Watch(id event.QueueID) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.getQueue(id)
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	return q.changed
}

// Claim leases the partitions that are due, and returns a time by which to claim again, or zero.
func (s *Scheduler) Claim(id event.QueueID, options store.ClaimOptions, now event.Time) ([]Lease, event.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.getQueue(id)
	leases := q.claim(options, now)
	return leases, q.getNextDue()
}

// ClaimPartition leases one partition, if it is due and its head is no retry.
func (s *Scheduler) ClaimPartition(id event.PartitionID, now event.Time) (lease Lease, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.getQueue(id.QueueID)
	at := q.getPosition(q.partitions.get(id.Key), q.advanceClock(now))
	if q.paused || q.leases[id.Key] != nil || at.heap != &q.ready {
		return Lease{}, false
	}
	return q.newLease(heapEntry{at.priority, id.Key}, 0, now), true
}

// findLease returns a nil lease if leaseID is stale. It needs mu to be held.
func (s *Scheduler) findLease(id event.PartitionID, leaseID uint64) (*queue, *Lease) {
	q := s.getQueue(id.QueueID)
	if lease := q.leases[id.Key]; lease != nil && lease.ID == leaseID {
		return q, lease
	}
	return q, nil
}

// HasLease reports whether leaseID is the partition's lease.
func (s *Scheduler) HasLease(id event.PartitionID, leaseID uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, lease := s.findLease(id, leaseID)
	return lease != nil
}

// Advance moves a lease on to the next delivery in its partition. If none may go now, it ends the lease.
func (s *Scheduler) Advance(id event.PartitionID, leaseID uint64, now event.Time) (advanced Lease, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, lease := s.findLease(id, leaseID)
	if lease == nil || !q.advance(lease, now) {
		return Lease{}, false
	}
	return *lease, true
}

// Release ends a lease, unless it is stale.
func (s *Scheduler) Release(id event.PartitionID, leaseID uint64, now event.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q, lease := s.findLease(id, leaseID); lease != nil {
		q.release(id.Key, 0, now)
	}
}

// GetStatus describes a partition.
func (s *Scheduler) GetStatus(id event.PartitionID) (status store.PartitionStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.getQueue(id.QueueID)
	if p := q.partitions.get(id.Key); len(p.members) > 0 {
		status.Head = p.members[0].seq
	}
	if lease := q.leases[id.Key]; lease != nil {
		status.Attempting, status.Since = lease.Seq, lease.Since
	}
	return status
}
