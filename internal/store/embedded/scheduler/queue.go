package scheduler

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A Lease is the sole right to attempt the deliveries in one partition.
type Lease struct {
	ID  uint64
	Key uint64
	// Seq is that of the delivery that was leased at Since.
	Seq   uint64
	Since event.Time
	// Expires is zero for a lease that lasts until it is ended.
	Expires event.Time
}

// A queue decides the order of one target's deliveries. Every partition that
// is not leased has a current entry in exactly one of the three heaps.
type queue struct {
	paused     bool
	partitions partitions
	leases     map[uint64]*Lease
	// ready and retries have the partitions that are due, by head. waiting has the others, by due time.
	ready, retries, waiting minHeap
	// clock is the latest time seen.
	clock event.Time
	// changed, if anyone is watching, is closed when there may be more to claim.
	changed chan struct{}
}

func newQueue() *queue { return &queue{partitions: newPartitions(), leases: map[uint64]*Lease{}} }

func (q *queue) notify() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// A position is a heap and a priority in it. It is the zero value for an empty partition.
type position struct {
	heap     *minHeap
	priority uint64
}

func (q *queue) getPosition(p partition, now event.Time) position {
	switch {
	case len(p.members) == 0:
		return position{}
	case p.due() > now:
		return position{&q.waiting, uint64(p.due())}
	case p.members[0].isRetry():
		return position{&q.retries, p.members[0].seq}
	default:
		return position{&q.ready, p.members[0].seq}
	}
}

// offer enters a partition in its heap, unless it is leased or empty.
func (q *queue) offer(key uint64, p partition, now event.Time) {
	if at := q.getPosition(p, now); at.heap != nil && q.leases[key] == nil {
		at.heap.add(heapEntry{at.priority, key})
		q.notify()
	}
}

func (q *queue) apply(change event.QueueChange, now event.Time) {
	now = q.advanceClock(now)
	key := change.Partition.Key
	p := q.partitions.get(key)
	// Time zero gives the position by which a partition with any due time is in the waiting heap, if it still is.
	waitedAt, before := q.getPosition(p, 0), q.getPosition(p, now)
	if change.Removed {
		p.remove(change.Seq)
	} else {
		p.put(newMember(change.Seq, change.Schedule))
	}
	q.partitions.set(key, p)
	if q.getPosition(p, 0) != waitedAt || q.getPosition(p, now) != before {
		q.offer(key, p, now)
	}
}

// clockTolerance is how far the clock may go back before that counts as a reset.
const clockTolerance = 5 * time.Second

// advanceClock returns the latest time seen. Callers read the clock before they take the lock, so now may be earlier.
func (q *queue) advanceClock(now event.Time) event.Time {
	q.clock = max(q.clock, now)
	return q.clock
}

// resetClock makes every partition due, since no wait may be longer than the one that was chosen.
func (q *queue) resetClock(now event.Time) {
	q.clock = now
	keys := map[uint64]bool{}
	for _, heap := range []*minHeap{&q.waiting, &q.ready, &q.retries} {
		for heap.Len() > 0 {
			keys[heap.removeMin().key] = true
		}
	}
	for key := range keys {
		p := q.partitions.get(key)
		for i := range p.members {
			p.members[i].schedule &= strictFlag | retryFlag
		}
		p.wake = 0
		q.partitions.set(key, p)
		q.offer(key, p, now)
	}
}

// promote ends the leases that have expired, and moves what has come due out of the waiting heap.
func (q *queue) promote(now event.Time) {
	for key, lease := range q.leases {
		if lease.Expires != 0 && lease.Expires <= now {
			q.release(key, 0, now)
		}
	}
	for q.waiting.Len() > 0 && event.Time(q.waiting.at(0).priority) <= now {
		entry := q.waiting.removeMin()
		if p := q.partitions.get(entry.key); len(p.members) > 0 && uint64(p.due()) == entry.priority {
			q.offer(entry.key, p, now)
		}
	}
}

// isCurrent reports whether an entry of ready or retries still stands for a partition that can be claimed.
func (q *queue) isCurrent(heap *minHeap, entry heapEntry, now event.Time) bool {
	return q.leases[entry.key] == nil &&
		q.getPosition(q.partitions.get(entry.key), now) == position{heap, entry.priority}
}

// removeOldest takes the oldest claimable partition out of heap whose head's Seq is greater than after.
func (q *queue) removeOldest(heap *minHeap, after uint64, now event.Time) (found heapEntry, ok bool) {
	var passed []heapEntry
	for heap.Len() > 0 && !ok {
		found = heap.removeMin()
		switch {
		case !q.isCurrent(heap, found, now):
		case found.priority > after:
			ok = true
		case len(passed) == 0 || passed[len(passed)-1] != found:
			passed = append(passed, found)
		}
	}
	for _, entry := range passed {
		heap.add(entry)
	}
	return found, ok
}

// findNewest returns the newest claimable partition in ready whose head's Seq is greater than after.
func (q *queue) findNewest(after uint64, now event.Time) (found heapEntry, ok bool) {
	for entry := range q.ready.all {
		if entry.priority > max(after, found.priority) && q.isCurrent(&q.ready, entry, now) {
			found, ok = entry, true
		}
	}
	return found, ok
}

func (q *queue) newLease(entry heapEntry, duration time.Duration, now event.Time) Lease {
	lease := Lease{ID: rand.Uint64() | 1, Key: entry.key, Seq: entry.priority, Since: now}
	if duration != 0 {
		lease.Expires = now.Add(duration)
	}
	q.leases[entry.key] = new(lease)
	return lease
}

func (q *queue) claim(options store.ClaimOptions, now event.Time) (leases []Lease) {
	if now < q.clock.Add(-clockTolerance) {
		q.resetClock(now)
	}
	now = q.advanceClock(now)
	q.promote(now)
	if q.paused {
		return nil
	}
	take := func(limit int, find func() (heapEntry, bool)) {
		for range min(limit, options.Limit-len(leases)) {
			entry, ok := find()
			if !ok {
				return
			}
			leases = append(leases, q.newLease(entry, options.Duration, now))
		}
	}
	findRetry := func() (heapEntry, bool) { return q.removeOldest(&q.retries, 0, now) }
	if !options.RetriesLast {
		take(options.Retries, findRetry)
	}
	if options.Newest {
		take(options.Limit, func() (heapEntry, bool) { return q.findNewest(options.After, now) })
	} else {
		take(options.Limit, func() (heapEntry, bool) { return q.removeOldest(&q.ready, options.After, now) })
	}
	if options.RetriesLast {
		take(options.Retries, findRetry)
	}
	return leases
}

// getNextDue returns when a partition comes due or a lease expires, or zero for never.
func (q *queue) getNextDue() (next event.Time) {
	if q.waiting.Len() > 0 {
		next = event.Time(q.waiting.at(0).priority)
	}
	for _, lease := range q.leases {
		if lease.Expires != 0 {
			next = min(cmp.Or(next, lease.Expires), lease.Expires)
		}
	}
	return next
}

// advance moves a lease on to the next delivery in its partition, or ends it.
func (q *queue) advance(lease *Lease, now event.Time) bool {
	now = q.advanceClock(now)
	p := q.partitions.get(lease.Key)
	i, _ := p.search(lease.Seq + 1)
	wake := event.Time(math.MaxInt64)
	if i < len(p.members) {
		wake = p.members[i].strictDue()
		if wake <= now && !q.paused {
			lease.Seq, lease.Since = p.members[i].seq, now
			return true
		}
	}
	for _, reached := range p.members[:i] {
		wake = min(wake, reached.due())
	}
	q.release(lease.Key, wake, now)
	return false
}

// release ends a partition's lease, and sets its wake time.
func (q *queue) release(key uint64, wake, now event.Time) {
	delete(q.leases, key)
	p := q.partitions.get(key)
	p.wake = wake
	q.partitions.set(key, p)
	q.offer(key, p, q.advanceClock(now))
}
