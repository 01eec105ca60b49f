package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/internal/store"
)

const heldReason = "no secret that may sign this event is in the config; put the secret back, or replay the event"

// A task takes one leased delivery through an attempt, and records the outcome.
type task struct {
	dispatcher *Dispatcher
	// workers ends with the loop that started the task.
	workers context.Context
	lease   *store.Lease
	slot    *slot
	// advance is whether the task is for the partition's next delivery, if there is one.
	advance bool
	// pacedUntil is when the rate lets the task after this one start.
	pacedUntil time.Time
	// target and probes are the dispatcher's as they were when the task began.
	target *endpoint.Target
	probes *probes

	// memory is set if the lease came without its message.
	memory          *reservation
	lostCredentials bool
	// timedOut is the outcome that was recorded while the handler had not returned.
	timedOut *outcome
	// successor is the lease that the settlement took on the same partition.
	successor *store.Lease
}

func (t *task) run() {
	d := t.dispatcher
	if t.advance {
		// On an error the partition is tried again from its head.
		if advanced, _ := d.Store.Advance(d.abandoned, t.lease); !advanced {
			d.change(t.cancel)
			return
		}
	}
	result := t.loadAndSend()
	if result == nil {
		d.Store.Release(t.lease)
		d.change(t.cancel)
		return
	}
	var unused *store.Lease
	if t.timedOut != nil && (t.timedOut.succeeded() || !result.succeeded()) {
		result = t.timedOut
		unused = t.lease
	} else {
		t.record(result, false)
		unused = t.successor
	}
	d.change(func() {
		d.slots.move(t.slot, finished)
		switch {
		case result.verdict.overtake && d.looping:
			d.overtakers = append(d.overtakers, t.lease)
			unused = nil
		case result.verdict.overtake:
			unused = t.lease
		case t.successor != nil && t.isCurrent():
			d.start(t.workers, t.successor, noProbe, false)
			unused = nil
		}
	})
	if unused != nil {
		d.Store.Release(unused)
	}
}

// isCurrent reports whether the dispatcher would still start the task. The caller holds the dispatcher's mu.
func (t *task) isCurrent() bool {
	d := t.dispatcher
	return d.target == t.target && d.health.probes == t.probes && t.workers.Err() == nil && !d.Stopping()
}

// cancel gives back the slot and the rate of a task that made no attempt. The caller holds the dispatcher's mu.
func (t *task) cancel() {
	d := t.dispatcher
	if d.nextStart.Equal(t.pacedUntil) {
		d.nextStart = time.Time{}
	}
	if t.probes != nil {
		t.probes.overtakes = min(t.probes.overtakes+1, firstOvertakes)
	}
	d.slots.move(t.slot, finished)
}

// loadAndSend returns nil if the delivery is to be claimed again, because the wait for its message has outdated the task.
func (t *task) loadAndSend() *outcome {
	d, lease := t.dispatcher, t.lease
	if lease.DeferredSize == 0 {
		return t.send(&lease.Record)
	}
	id := messageID{lease.Event.Seq, lease.Event.Copies}
	request := memoryRequest{
		queue: d.Queue, id: id, size: lease.DeferredSize,
		load: func() (*event.Record, error) { return d.Store.LoadMessage(d.abandoned, lease) },
	}
	t.memory = d.Memory.tryReserve(request)
	hasWaited := t.memory == nil
	if hasWaited {
		// Smaller messages may use the slot meanwhile.
		t.moveTo(waiting)
		t.memory = d.Memory.reserve(t.workers, request)
	}
	if t.memory == nil {
		return nil
	}
	defer t.memory.release()
	if hasWaited && (!t.isStillDue() || !t.tryResume()) {
		return nil
	}
	loaded, err := t.memory.load()
	if err != nil {
		return &outcome{kind: postponed, reason: sink.TruncateError(err)}
	}
	if loaded.Event.Copies != id.copies {
		return nil
	}
	record := *loaded
	record.Event = lease.Event
	return t.send(&record)
}

// isStillDue reports whether nothing has happened since the claim that forbids the attempt.
func (t *task) isStillDue() bool {
	d := t.dispatcher
	settings, err := d.Store.GetSettings(d.abandoned, d.Queue.Endpoint)
	if err != nil || settings.IsPaused(d.Queue.Target) {
		return false
	}
	// Unlike Load, Update reads the event without its message.
	var isQueued bool
	err = d.Store.Update(d.abandoned, []uint64{t.lease.Event.Seq}, func(stored *event.Event) bool {
		isQueued = stored.Delivery(d.Queue.Target).Queued()
		return false
	})
	return err == nil && isQueued
}

// tryResume takes a slot again after a wait for memory. A paced delivery is claimed again instead, to keep the rate.
func (t *task) tryResume() bool {
	d := t.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	if !t.isCurrent() || t.target.Interval > 0 || d.slots.inPhase[running] >= t.target.Concurrency {
		return false
	}
	d.slots.move(t.slot, running)
	t.slot.began = time.Now()
	return true
}

// markOverdue gives up the task's slot and its queue's share of memory, so that other deliveries can go.
func (t *task) markOverdue() {
	if t.memory != nil {
		t.memory.releaseQueueShare()
	}
	t.moveTo(overdue)
}

// send recovers from a panic, so that one event cannot end the process and every site with it.
func (t *task) send(record *event.Record) (result *outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			result = &outcome{kind: postponed, reason: sink.TruncateError(fmt.Errorf("a bug in Postern: %v", cause))}
		}
	}()
	owner := t.target.Endpoint
	switch {
	case record.Locked != "":
		return &outcome{kind: held, reason: record.Locked}
	case record.Message == nil:
		return &outcome{kind: undeliverable, reason: record.Damage}
	}
	try := &endpoint.Attempt{
		Target: t.target, Event: record.Event, Message: owner.Redirect(record), Number: t.lease.Delivery().Attempts + 1,
	}
	var err error
	try.Keys, err = t.dispatcher.Keys(owner, record)
	if err == nil && len(try.Keys) == 0 {
		return &outcome{kind: held, reason: heldReason}
	}
	if err == nil {
		err = try.Refresh()
	}
	if err != nil {
		return &outcome{kind: postponed, reason: sink.TruncateError(err)}
	}
	request, complete, err := owner.Restore(try.Message)
	if err != nil {
		return &outcome{kind: undeliverable, reason: err.Error()}
	}
	t.lostCredentials = !complete && t.target.Signer == nil
	message := try.BuildMessage(request)
	message.MaxReply = sink.ExcerptSource
	message.OnSlow = t.markOverdue
	message.OnOverdue = func(partial *sink.Result) {
		t.timedOut = newOutcome(partial)
		t.record(t.timedOut, true)
		t.markOverdue()
	}
	return newOutcome(t.target.Sink.Send(request.Context(), message))
}

func newOutcome(result *sink.Result) *outcome {
	if result.Outcome == sink.Succeeded {
		return &outcome{result: result}
	}
	return &outcome{result: result, reason: result.Reason()}
}

func (t *task) moveTo(next phase) {
	t.dispatcher.change(func() { t.dispatcher.slots.move(t.slot, next) })
}
