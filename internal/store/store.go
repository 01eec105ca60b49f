// Package store defines what each caller needs of the store that holds the events. The packages
// beneath it are the two backends, the layers above a backend, and their conformance suite.
//
// Several processes may share a store, so callers assume nothing from being alone: all exclusion
// goes through Admit, Reserve, Claim and Lock. A write that returns nil is durable. One that
// returns an error may still have happened.
package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
)

// Errors that callers act on. Backends wrap them with the cause.
var (
	// ErrUnavailable means that the store cannot do this now, and keeps trying to recover.
	ErrUnavailable = errors.New("store unavailable")
	// ErrBusy means that more writes are waiting than the store will hold.
	ErrBusy = errors.New("store busy")
	// ErrInFlight means that a copy of the event is with the app right now.
	ErrInFlight = errors.New("a copy is in flight")
	// ErrLocked means that this process or another holds the lock.
	ErrLocked = errors.New("it is already running")
	// ErrNotFound means that the store has no such event.
	ErrNotFound = errors.New("no such event")
	// ErrStaleLease means that the lease has ended, or has expired and been given to another claim.
	ErrStaleLease = errors.New("the lease is stale")
)

// Unavailable wraps the cause of an ErrUnavailable.
func Unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// A Backend is a database. It knows each endpoint only by its ID.
type Backend interface {
	// Start begins opening the backend. Until then it touches nothing. One that will
	// not open, or fails later, keeps trying and meanwhile returns ErrUnavailable.
	Start()
	// Close finishes the writes under way and releases the backend. It is called once.
	Close() error

	Inbox
	Queue
	Archive
	KeyValue
	Maintenance
}

// A Store is a backend seen through package directory, which knows endpoints by name.
type Store interface {
	Backend
	Endpoints
}

// An Inbox is what intake needs.
type Inbox interface {
	// Admit applies event.Admit to the arrival and writes the result, atomically.
	// It gives ErrInFlight rather than queue an event that is reserved.
	Admit(ctx context.Context, arrival *event.Arrival) (event.Admission, error)
	// Reserve is for an event that goes to the default target before it is stored.
	// Until release is called, reserving a duplicate of it gives ErrInFlight. release
	// is nil, and nothing is reserved, if Admit would not give that target the event.
	Reserve(ctx context.Context, arrival *event.Event) (release func(), err error)
	// Find returns the event that a key leads to, or ErrNotFound.
	Find(ctx context.Context, key dedupe.Key) (*event.Record, error)
	// WaitForAttempt returns once the event's delivery to the default target has had more
	// attempts than it has in admitted, or none is coming soon: it is off the queue, held or paused.
	WaitForAttempt(ctx context.Context, admitted *event.Event) error
}

// An Archive is what operators need. The events that it returns are the caller's own.
type Archive interface {
	// Load returns everything about one event, or ErrNotFound.
	Load(ctx context.Context, seq uint64) (*event.Record, error)
	// List returns up to limit events that match the filter, newest first.
	List(ctx context.Context, filter Filter, limit int) ([]*event.Event, error)
	// Search is List for the events whose stored message matches. It looks at the next few
	// thousand, and returns the filter's Before for the rest, or zero at the end.
	Search(ctx context.Context, filter Filter, match MessageMatcher) (events []*event.Event, next uint64, err error)
	// Export returns the next few whole records past a Seq, oldest first, or none at the end.
	Export(ctx context.Context, after uint64) ([]*event.Record, error)
	// Import applies event.Import to each record in order, and counts those that it adds.
	Import(ctx context.Context, records []*event.Record) (added int, err error)
	// GetPartitionStatus says what a partition is doing.
	GetPartitionStatus(ctx context.Context, partition event.PartitionID) (PartitionStatus, error)

	Updater
}

// A MessageMatcher must not keep the message. It may get one with only
// Body and Encrypted, and gets nil for one that cannot be read.
type MessageMatcher func(*event.Message) bool

// An Updater changes events outside of a lease.
type Updater interface {
	// Update gives each event that still exists to change, one at a time, and writes it if change returns true.
	// change may append deliveries, but must not remove or reorder them, or change their order keys.
	// It may change the endpoint of an event that is not leased.
	Update(ctx context.Context, seqs []uint64, change func(*event.Event) bool) error
}

// Maintenance is what looking after a backend takes.
type Maintenance interface {
	// Count returns the numbers of events and deliveries.
	Count(ctx context.Context) (Counts, error)
	// Expire applies each endpoint's Retention as of now, and frees the space.
	Expire(ctx context.Context, now event.Time) error
	// GetFreeSpace returns the bytes left on the backend's disk, if it can know,
	// and an error if that is too little to admit events.
	GetFreeSpace() (free *int64, shortage error)
	// Probe makes a write of no consequence, to learn whether writes work.
	Probe(ctx context.Context) error
	// DescribeDamage says what damage has been found and how to dismiss it, or returns "".
	DescribeDamage() string
	// Lock keeps every process that shares the backend from taking the same name
	// until unlock is called. It gives ErrLocked rather than wait.
	Lock(ctx context.Context, name string) (unlock func(), err error)
}

// Endpoints has what a store knows about each endpoint, by name.
type Endpoints interface {
	// Summarize describes every endpoint that has events or settings.
	Summarize(ctx context.Context) (Summaries, error)
	// GetSettings returns an endpoint's settings.
	GetSettings(ctx context.Context, endpoint string) (Settings, error)
	// GetKeyScopes returns the key scope for an endpoint's new events, and then those that its older events may have.
	GetKeyScopes(ctx context.Context, endpoint string) ([]string, error)
	// Configure changes an endpoint's settings. change may be called more than once.
	Configure(ctx context.Context, endpoint string, change func(*Settings)) error
}
