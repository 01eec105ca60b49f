package postgres

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// floorLifetime bounds how long a partition below a floor can go unnoticed if nobody announces it.
const floorLifetime = time.Second

// signals wakes whoever waits for a queue to change.
type signals struct {
	// nodeID marks this node's announcements, which it has acted on before they come back.
	nodeID int64
	// hasUnannounced is sent to when unannounced gets an entry.
	hasUnannounced chan struct{}

	mu     sync.Mutex
	queues map[event.QueueID]*watch
	// unannounced has the lowest Seq that changed in each queue that the other nodes have not been told of.
	unannounced map[event.QueueID]uint64
}

func newSignals() *signals {
	return &signals{
		nodeID: newID(), hasUnannounced: make(chan struct{}, 1),
		queues: map[event.QueueID]*watch{}, unannounced: map[event.QueueID]uint64{},
	}
}

// A queueChange is what a claim needs to know about a commit.
type queueChange struct {
	oldestSeq uint64
	// isClaimable is false if the commit leased all that it changed.
	isClaimable bool
}

type watch struct {
	changed chan struct{} // nil unless someone waits
	// floor is a Seq that no partition's head is below, as far as this node knows. A claim starts
	// there, because while a snapshot is open the index keeps every partition that has been finished.
	floor uint64
	// lowestChanged is the lowest Seq that has changed since the last claim began.
	lowestChanged uint64
	floorResetAt  time.Time
}

func (w *watch) apply(change queueChange) {
	w.floor, w.lowestChanged = min(w.floor, change.oldestSeq), min(w.lowestChanged, change.oldestSeq)
	if w.changed != nil && change.isClaimable {
		close(w.changed)
		w.changed = nil
	}
}

// getWatch needs mu to be held.
func (s *signals) getWatch(queue event.QueueID) *watch {
	if s.queues[queue] == nil {
		s.queues[queue] = new(watch)
	}
	return s.queues[queue]
}

// Watch implements store.Queue.
func (s *Store) Watch(queue event.QueueID) <-chan struct{} {
	s.signals.mu.Lock()
	defer s.signals.mu.Unlock()
	w := s.signals.getWatch(queue)
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.changed
}

// listWatched returns the queues that somebody may be waiting for.
func (s *signals) listWatched() (queues table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, w := range s.queues {
		if w.changed != nil {
			queues.add(id.Endpoint, id.Target)
		}
	}
	return queues
}

// wake tells this node of a change to a queue, or with an empty Target, to all of an endpoint's.
func (s *signals) wake(queue event.QueueID, change queueChange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if queue.Target != "" {
		s.getWatch(queue).apply(change)
		return
	}
	for id, w := range s.queues {
		if id.Endpoint == queue.Endpoint {
			w.apply(change)
		}
	}
}

// publish is wake for every node.
func (s *signals) publish(queue event.QueueID, change queueChange) {
	s.wake(queue, change)
	if !change.isClaimable {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier, exists := s.unannounced[queue]; !exists || change.oldestSeq < earlier {
		s.unannounced[queue] = change.oldestSeq
	}
	select {
	case s.hasUnannounced <- struct{}{}:
	default:
	}
}

// takeAnnouncements returns the payloads that tell other nodes of what was published.
func (s *signals) takeAnnouncements() (payloads []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for queue, oldestSeq := range s.unannounced {
		payloads = append(payloads, fmt.Sprint(s.nodeID, " ", oldestSeq, " ", queue.Endpoint, " ", queue.Target))
	}
	clear(s.unannounced)
	return payloads
}

// receive takes an announcement's payload.
func (s *signals) receive(payload string) {
	var nodeID int64
	var queue event.QueueID
	change := queueChange{isClaimable: true}
	_, _ = fmt.Sscan(payload, &nodeID, &change.oldestSeq, &queue.Endpoint, &queue.Target) // the target may be empty
	if nodeID != s.nodeID {
		s.wake(queue, change)
	}
}

func (s *signals) beginClaim(queue event.QueueID) (floor uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.getWatch(queue)
	if time.Since(w.floorResetAt) > floorLifetime {
		w.floor, w.floorResetAt = 0, time.Now()
	}
	w.lowestChanged = math.MaxUint64
	return w.floor
}

func (s *signals) endClaim(queue event.QueueID, lowestHead uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.getWatch(queue)
	w.floor = min(lowestHead, w.lowestChanged)
}
