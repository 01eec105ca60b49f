package embedded

import (
	"slices"
	"sync"

	"github.com/caddy-postern/postern/dedupe"
)

// reservations are the keys of the events that are with the app inline.
type reservations struct {
	mu    sync.Mutex
	taken map[dedupe.Key]bool
	// queuing are the keys that the open batch queues, which readers cannot see yet.
	queuing map[dedupe.Key]bool
}

// markQueuing reports false if a copy of entry is reserved, and otherwise bars that until the batch ends.
func (r *reservations) markQueuing(entry *dedupe.Entry) bool {
	keys := entry.CopyKeys()
	r.mu.Lock()
	defer r.mu.Unlock()
	if containsAny(r.taken, keys) {
		return false
	}
	for _, key := range keys {
		r.queuing[key] = true
	}
	return true
}

func (r *reservations) endBatch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.queuing)
}

func containsAny(set map[dedupe.Key]bool, keys []dedupe.Key) bool {
	return slices.ContainsFunc(keys, func(key dedupe.Key) bool { return set[key] })
}

func (r *reservations) take(keys []dedupe.Key) (release func(), ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if containsAny(r.taken, keys) || containsAny(r.queuing, keys) {
		return func() {}, false
	}
	for _, key := range keys {
		r.taken[key] = true
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, key := range keys {
			delete(r.taken, key)
		}
	}, true
}
