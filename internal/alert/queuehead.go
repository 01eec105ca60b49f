package alert

import (
	"context"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A queueHead describes a queue's oldest pending event. A replay makes enqueuedAt later than receivedAt.
type queueHead struct{ receivedAt, enqueuedAt event.Time }

// A queueHeadCache saves a store query in each detection for each queue that has a backlog.
type queueHeadCache struct {
	// heads maps an event.QueueID to a queueHead.
	heads sync.Map
}

func (c *queueHeadCache) evict(queue event.QueueID) { c.heads.Delete(queue) }

// getEnqueueTime returns when the pending event that arrived at receivedAt last entered queue.
// If the store cannot be read, it returns receivedAt.
func (c *queueHeadCache) getEnqueueTime(
	ctx context.Context, archive store.Archive, queue event.QueueID, receivedAt event.Time,
) time.Time {
	if cached, ok := c.heads.Load(queue); ok && cached.(queueHead).receivedAt == receivedAt {
		return cached.(queueHead).enqueuedAt.Std()
	}
	head := queueHead{receivedAt: receivedAt, enqueuedAt: receivedAt}
	filter := store.Filter{
		Endpoint: queue.Endpoint, Target: queue.Target, State: event.Pending, Since: receivedAt, Until: receivedAt + 1,
	}
	oldest, _ := archive.List(ctx, filter, 1)
	for _, evt := range oldest {
		for _, step := range evt.Delivery(queue.Target).History {
			if step.Kind == event.StepReplay || step.Kind == event.StepRevival {
				head.enqueuedAt = max(head.enqueuedAt, step.At)
			}
		}
		c.heads.Store(queue, head)
	}
	return head.enqueuedAt.Std()
}
