package store

import (
	"context"
	"strings"

	"github.com/caddy-postern/postern/internal/event"
)

// KeyValue holds all that a store keeps beside its events, with a key for each entry.
// An empty value is the same as none. Callers must not change a value that they get.
type KeyValue interface {
	// GetValue returns nil for a key that has no value.
	GetValue(ctx context.Context, key string) ([]byte, error)
	// ListValues returns the entries whose keys begin with prefix.
	ListValues(ctx context.Context, prefix string) (map[string][]byte, error)
	// UpdateValue replaces a value with what change makes of it, atomically. change may be called more than once.
	UpdateValue(ctx context.Context, key string, change func([]byte) []byte) error
}

// The keys, and the prefixes of keys. They are stored, so they never change.
const (
	// IDKey has the store's random ID.
	IDKey = "id"
	// SettingsPrefix and an endpoint's ID has its Settings.
	SettingsPrefix = "endpoint/"
	// PausePrefix begins each PauseKey.
	PausePrefix = "pause/"
	// AlertPrefix and a problem's key has its state as JSON.
	AlertPrefix = "alert/"
	// ChartPrefix and an endpoint's name has its traffic.
	ChartPrefix = "chart/"
	// APIWritesPrefix and the fingerprint of an API key has the times of its recent writes.
	APIWritesPrefix = "api-writes/"
)

// PauseKey returns the key that has a value while a queue is paused. An empty target stands for all of the endpoint's.
func PauseKey(queue event.QueueID) string { return PausePrefix + queue.Endpoint + "/" + queue.Target }

// PausedValue is the value of a PauseKey.
var PausedValue = []byte("paused")

// ParsePauseKey is the inverse of PauseKey. ok is false for any other key.
func ParsePauseKey(key string) (queue event.QueueID, ok bool) {
	rest, ok := strings.CutPrefix(key, PausePrefix)
	queue.Endpoint, queue.Target, _ = strings.Cut(rest, "/")
	return queue, ok
}

// SetValue replaces a value.
func SetValue(ctx context.Context, values KeyValue, key string, value []byte) error {
	return values.UpdateValue(ctx, key, func([]byte) []byte { return value })
}
