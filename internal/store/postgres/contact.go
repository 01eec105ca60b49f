package postgres

import (
	"sync"
	"time"
)

// After longer than outageThreshold without the database, leases may have run out on
// nodes that are healthy. They get as long again to renew, which is two renewal intervals.
const outageThreshold = leaseDuration / 2

// contact follows when the database has answered. A node cannot tell whether the
// others were cut off with it, and a silent outage may give no error.
type contact struct {
	mu             sync.Mutex
	last, regained time.Time
	// cutoff is the database's time when it was last seen to have been answering for a while.
	cutoff time.Time
	// back is sent to when an outage ends.
	back chan struct{}
}

func (c *contact) recordAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if !c.last.IsZero() && now.Sub(c.last) > outageThreshold {
		c.regained = now
		select {
		case c.back <- struct{}{}:
		default:
		}
	}
	c.last = now
}

// observe takes the database's time, just after it has answered.
func (c *contact) observe(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.regained) > outageThreshold {
		c.cutoff = now
	}
}

// getExpiryCutoff returns the time by which a lease must have run out for its holder to count
// as gone. The present would not do: a query may be run only after the server has been frozen.
func (c *contact) getExpiryCutoff() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cutoff
}
