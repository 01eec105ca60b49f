package event

import (
	"cmp"
	"reflect"
)

// A QueueID names the queue of one target.
type QueueID struct{ Endpoint, Target string }

// A PartitionID names the deliveries of one queue that go out one at a time, oldest first.
type PartitionID struct {
	QueueID
	// Key is their order key. A delivery that has none is alone in a partition whose key is its Seq.
	Key uint64
}

// Partition returns the one that a delivery of the event belongs to.
func (e *Event) Partition(delivery *Delivery) PartitionID {
	return PartitionID{QueueID{e.Endpoint, delivery.Target}, cmp.Or(delivery.OrderKey, e.Seq)}
}

// A Schedule is all that a queue needs to know about when a delivery goes out.
type Schedule struct {
	// Due is zero for at once. Strict is as in Retry.
	Due    Time
	Strict bool
	// IsRetry marks a delivery that waits because it failed, and so competes for the slots that retries get.
	IsRetry bool
}

// GetSchedule returns the schedule as of now.
func (r *Retry) GetSchedule(now Time) Schedule {
	return Schedule{Due: r.DueAt(now), Strict: r.Strict, IsRetry: r.BackingOff()}
}

// A QueueChange is a delivery's entry into a partition, its new schedule there, or its exit.
type QueueChange struct {
	Partition PartitionID
	Seq       uint64
	// Removed is set for an exit, and Schedule otherwise.
	Removed  bool
	Schedule Schedule
}

// AppendQueueChanges appends what the queues must do when before, which is nil for a new event, becomes after.
func AppendQueueChanges(changes []QueueChange, before, after *Event, now Time) []QueueChange {
	for i := range after.Deliveries {
		current := &after.Deliveries[i]
		previous := before.deliveryAt(i)
		moved := previous != nil && before.Endpoint != after.Endpoint
		if previous.Queued() && (moved || !current.Queued()) {
			changes = append(changes, QueueChange{Partition: before.Partition(previous), Seq: after.Seq, Removed: true})
		}
		if current.Queued() && (moved || !previous.Queued() || current.isRescheduledFrom(previous)) {
			schedule := current.Retry.GetSchedule(now)
			changes = append(
				changes,
				QueueChange{Partition: after.Partition(current), Seq: after.Seq, Schedule: schedule},
			)
		}
	}
	return changes
}

// deliveryAt returns nil past the last delivery, and for a nil event. Deliveries are never removed or reordered.
func (e *Event) deliveryAt(index int) *Delivery {
	if e == nil || index >= len(e.Deliveries) {
		return nil
	}
	return &e.Deliveries[index]
}

func (d *Delivery) isRescheduledFrom(previous *Delivery) bool {
	return d.Round != previous.Round || d.Attempts != previous.Attempts ||
		d.Retry.Due != previous.Retry.Due || d.Retry.Strict != previous.Retry.Strict
}

// Diff reports whether after differs from before in anything but its deliveries, and returns the
// indexes of the deliveries that are new or changed. before is nil for a new event.
func Diff(before, after *Event) (eventChanged bool, changedDeliveries []int) {
	for i := range after.Deliveries {
		if !reflect.DeepEqual(before.deliveryAt(i), &after.Deliveries[i]) {
			changedDeliveries = append(changedDeliveries, i)
		}
	}
	return before == nil || !reflect.DeepEqual(before.WithoutDeliveries(), after.WithoutDeliveries()), changedDeliveries
}

// WithoutDeliveries returns a shallow copy of the event that has none.
func (e *Event) WithoutDeliveries() *Event {
	stripped := *e
	stripped.Deliveries = nil
	return &stripped
}
