package embedded

import (
	"slices"
	"sync"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// These cover the events of a busy tenth of a second.
const (
	maxCachedMessages = 512
	maxCachedBytes    = 8 << 20
)

// A messageCache keeps new messages until each target has had its first attempt, so that an event which is
// delivered at once is not read back and decoded. When full it takes no more, since the oldest are delivered first.
type messageCache struct {
	mu sync.Mutex
	// messages are by their extent, so a replaced one is never found. Nothing may change them.
	messages map[segmentlog.Extent]*event.Message
	size     int64
}

func (c *messageCache) get(row *index.Row) *event.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.messages[row.Message]
}

// update follows a batch that is committed.
func (c *messageCache) update(b *batch) {
	isUntried := func(d event.Delivery) bool { return d.Queued() && d.Retry == event.Retry{} }
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, change := range b.changes.Rows {
		var message *event.Message
		if change.Before != nil && c.messages[change.Before.Message] != nil {
			message = c.messages[change.Before.Message]
			delete(c.messages, change.Before.Message)
			c.size -= change.Before.Message.Length
		}
		after := change.After
		if after == nil || !slices.ContainsFunc(after.Event.Deliveries, isUntried) {
			continue
		}
		if change.Before == nil || change.Before.Message != after.Message {
			message = b.messages[after.Message]
		}
		if message != nil && len(c.messages) < maxCachedMessages && c.size+after.Message.Length <= maxCachedBytes {
			if c.messages == nil {
				c.messages = map[segmentlog.Extent]*event.Message{}
			}
			c.messages[after.Message] = message
			c.size += after.Message.Length
		}
	}
}

// clear keeps a target that is down or paused from filling the cache for good.
func (c *messageCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.messages, c.size = nil, 0
}
