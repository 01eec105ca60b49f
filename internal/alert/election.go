package alert

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/caddy-postern/postern/internal/store"
)

const (
	leaderLockName = "notify"
	// lockRetryInterval is how often a follower tries to take the leader lock.
	lockRetryInterval = 10 * time.Second
	// followerTakeoverDelay is how long a follower leaves a store outage to the leader. After it the follower sends
	// too, since it may be the only node that cannot reach the store.
	followerTakeoverDelay = 10 * time.Minute
)

// An election chooses, while the store is available, the node that sends notifications during a store outage,
// when claims cannot be written. That node, the leader, holds a lock in the store.
type election struct {
	// unlock is nil unless this node holds the lock.
	unlock func()
	// isFollower is set if another node held the lock at lastAttemptAt.
	isFollower    bool
	lastAttemptAt time.Time
	// outageStartedAt is zero while the store is available.
	outageStartedAt time.Time
}

func (e *election) recordOutage() { e.outageStartedAt = cmp.Or(e.outageStartedAt, time.Now()) }

// endOutage releases a lock from before an outage, which may have expired and passed to another node.
func (e *election) endOutage() {
	if !e.outageStartedAt.IsZero() && e.unlock != nil {
		e.unlock()
		e.unlock = nil
	}
	e.outageStartedAt = time.Time{}
}

// tryLock attempts to become the leader, unless this node is the leader or has recently found that another is.
func (e *election) tryLock(ctx context.Context, eventStore store.Store) {
	if e.unlock != nil || (e.isFollower && time.Since(e.lastAttemptAt) < lockRetryInterval) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	var err error
	e.unlock, err = eventStore.Lock(ctx, leaderLockName)
	e.isFollower = errors.Is(err, store.ErrLocked)
	e.lastAttemptAt = time.Now()
}

func (e *election) canSendDuringOutage() bool {
	return !e.isFollower || time.Since(e.outageStartedAt) >= followerTakeoverDelay
}

// releaseLock gives up the lock, if this node holds it and the store is available.
func (e *election) releaseLock() {
	if e.unlock != nil && e.outageStartedAt.IsZero() {
		e.unlock()
	}
}
