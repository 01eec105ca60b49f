package store

import (
	"context"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// A Queue is what a dispatcher needs.
//
// A claim leases a whole partition, and always begins at its oldest delivery, the head. Each partition has
// a wake time. It is due at that time, but not before its head's due time if that is strict.
//
//   - A delivery that is added or rescheduled lowers the wake time to its own due time.
//   - A delivery that leaves, and the end of a lease by Settle or Release, set it to zero.
//   - Advance sets it to the earliest time at which a delivery that the lease has reached is due.
type Queue interface {
	// Watch returns a channel that is closed when the queue may have more to claim.
	// Call it before Claim, or a change could fall in between.
	Watch(queue event.QueueID) <-chan struct{}
	// Claim leases partitions that are due, oldest head first, and does not wait for any. It also returns
	// a time by which to claim again, or zero if no partition waits for one. A paused queue gives no lease.
	Claim(ctx context.Context, queue event.QueueID, options ClaimOptions) (leases []*Lease, next event.Time, err error)
	// LoadMessage returns the record of a lease whose message was deferred.
	LoadMessage(ctx context.Context, lease *Lease) (*event.Record, error)
	// Settle writes what became of a leased delivery, and ends the lease unless the settlement keeps it.
	// With a stale lease it writes nothing, and gives ErrStaleLease. next is as Settlement.ClaimNext describes.
	Settle(ctx context.Context, lease *Lease, settlement Settlement) (next *Lease, err error)
	// Advance moves a lease on to the next delivery in its partition. If none may go now, it ends the lease.
	Advance(ctx context.Context, lease *Lease) (advanced bool, err error)
	// Release ends a lease. It ignores a stale one.
	Release(lease *Lease)
	// IsShared reports whether other processes may claim from the same queues.
	IsShared() bool

	Updater
}

// ClaimOptions say which partitions a claim is for.
type ClaimOptions struct {
	Limit int
	// Retries is how many of them may have a head that is a retry. Those come
	// first, or with RetriesLast, only if the others leave room.
	Retries     int
	RetriesLast bool
	// After leaves out the other partitions whose head's Seq is no greater, and Newest takes
	// the newest of the rest first. They let probes spread over the partitions.
	After  uint64
	Newest bool
	// Duration is how long the leases last. With zero, they are renewed for as long as this process has the store open.
	Duration time.Duration
}

// MaxEagerMessageSize is the size of the largest message that a lease comes with.
const MaxEagerMessageSize = 64 << 10

// A Lease is the sole right to attempt the deliveries in one partition.
type Lease struct {
	// ID is random, and not zero.
	ID uint64
	// Expires is when another claim may take the partition. It is zero for a lease that is renewed.
	Expires event.Time
	// Partition has the endpoint's ID, not its name.
	Partition event.PartitionID
	// Record is that of the leased delivery as of the claim. It has no Replies, and callers must not change it.
	event.Record
	// DeferredSize, if not zero, is the size of a message that the Record
	// lacks, so that the caller can reserve memory before LoadMessage.
	DeferredSize int64
}

// Delivery returns the leased delivery as of the claim.
func (l *Lease) Delivery() *event.Delivery { return l.Event.Delivery(l.Partition.Target) }

// A Settlement is the outcome of an attempt.
type Settlement struct {
	// Change gets the event as it is stored now, which an operator or a resend may have altered
	// since the claim. It may change only the leased delivery, and may be called more than once.
	Change func(*event.Event, *event.Delivery)
	// Reply is the start of the app's answer. It is kept if Change numbers a reply.
	Reply []byte
	// KeepLease holds the partition for Advance, or for an attempt that still runs.
	KeepLease bool
	// ClaimNext leases the partition again in the same write, if its new head is due and is no retry.
	ClaimNext bool
}

// A PartitionStatus describes one partition.
type PartitionStatus struct {
	// Head is the Seq of its oldest delivery, or zero if it is empty.
	Head uint64
	// Attempting is the Seq of the delivery that was leased at Since, or zero if the partition is not leased.
	Attempting uint64
	Since      event.Time
}
