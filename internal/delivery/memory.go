package delivery

import (
	"context"
	"sync"

	"github.com/caddy-postern/postern/internal/event"
)

const (
	// memoryLimit bounds the large messages that attempts hold.
	memoryLimit = 64 << 20
	// queueMemoryLimit bounds one queue's part of that, so that a slow target leaves room for the others.
	queueMemoryLimit = memoryLimit / 2
	// firstMessageMemoryLimit applies instead to a queue that holds no message, so that slow targets cannot stop it.
	firstMessageMemoryLimit = 2 * memoryLimit
)

// A MemoryBudget bounds the memory of the messages that leases come without.
// Attempts at the same message share one copy, which counts once.
type MemoryBudget struct {
	mu         sync.Mutex
	totalBytes int64
	queueBytes map[event.QueueID]int64
	messages   map[messageID]*sharedMessage
	// queueLocks make each queue's reservations wait in order, or smaller messages could starve a large one.
	queueLocks map[event.QueueID]chan struct{}
	// changed is closed and replaced whenever a waiting reservation may have come to fit.
	changed chan struct{}
}

// A messageID includes the event's Copies, since a resend can replace the message.
type messageID struct {
	seq    uint64
	copies int
}

type sharedMessage struct {
	size           int64
	referenceCount int
	load           func() (*event.Record, error)
}

// NewMemoryBudget returns a budget for all of a store's dispatchers.
func NewMemoryBudget() *MemoryBudget {
	return &MemoryBudget{
		queueBytes: map[event.QueueID]int64{},
		messages:   map[messageID]*sharedMessage{},
		queueLocks: map[event.QueueID]chan struct{}{},
		changed:    make(chan struct{}),
	}
}

// A memoryRequest is for one attempt's message. Of those for the same message, only the first has its load called.
type memoryRequest struct {
	queue event.QueueID
	id    messageID
	size  int64
	load  func() (*event.Record, error)
}

// A reservation is one attempt's reference to a message.
type reservation struct {
	budget *MemoryBudget
	queue  event.QueueID
	id     messageID
	*sharedMessage
	// queueShare is how much it counts toward its queue's limit. The budget's mu guards it.
	queueShare int64
}

// tryReserve returns nil if the message does not fit now, or an earlier request of its queue is waiting.
func (b *MemoryBudget) tryReserve(request memoryRequest) *reservation {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queueLocks[request.queue]) > 0 {
		return nil
	}
	return b.reserveLocked(request)
}

// reserve blocks until the message fits. It returns nil if ctx ends first.
func (b *MemoryBudget) reserve(ctx context.Context, request memoryRequest) *reservation {
	queueLock := b.getQueueLock(request.queue)
	select {
	case queueLock <- struct{}{}:
		defer func() { <-queueLock }()
	case <-ctx.Done():
		return nil
	}
	for {
		b.mu.Lock()
		reserved, changed := b.reserveLocked(request), b.changed
		b.mu.Unlock()
		if reserved != nil {
			return reserved
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

func (b *MemoryBudget) getQueueLock(queue event.QueueID) chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queueLocks[queue] == nil {
		b.queueLocks[queue] = make(chan struct{}, 1)
	}
	return b.queueLocks[queue]
}

func (b *MemoryBudget) hasRoom(request memoryRequest) bool {
	isLoaded, queueBytes := b.messages[request.id] != nil, b.queueBytes[request.queue]
	if queueBytes == 0 {
		return isLoaded || b.totalBytes+min(request.size, queueMemoryLimit) <= firstMessageMemoryLimit
	}
	return queueBytes+request.size <= queueMemoryLimit && (isLoaded || b.totalBytes+request.size <= memoryLimit)
}

// reserveLocked returns nil if the message does not fit.
func (b *MemoryBudget) reserveLocked(request memoryRequest) *reservation {
	if !b.hasRoom(request) {
		return nil
	}
	message := b.messages[request.id]
	if message == nil {
		message = &sharedMessage{size: request.size, load: sync.OnceValues(request.load)}
		b.messages[request.id] = message
		b.totalBytes += request.size
		b.broadcast()
	}
	message.referenceCount++
	b.queueBytes[request.queue] += message.size
	return &reservation{b, request.queue, request.id, message, message.size}
}

func (b *MemoryBudget) broadcast() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// releaseQueueShare makes the message count only toward the total. It may be called more than once.
func (r *reservation) releaseQueueShare() {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queueBytes[r.queue] -= r.queueShare
	r.queueShare = 0
	b.broadcast()
}

func (r *reservation) release() {
	b := r.budget
	b.mu.Lock()
	r.referenceCount--
	if r.referenceCount == 0 {
		delete(b.messages, r.id)
		b.totalBytes -= r.size
	}
	b.mu.Unlock()
	r.releaseQueueShare()
}
