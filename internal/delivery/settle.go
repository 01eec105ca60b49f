package delivery

import (
	"errors"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
)

// updateHealth tells the target's health of an attempt. A failed one keeps its slot, for the event that may
// overtake it. It reports whether the slot is kept for the partition's next delivery.
func (t *task) updateHealth(o *outcome) (claimNext bool) {
	d, now := t.dispatcher, time.Now()
	d.change(func() {
		defer d.publishHealth()
		if o.succeeded() {
			d.health.succeeded(o.result, now)
			claimNext = t.canClaimNext()
			// A probe keeps its slot, so that its order key's next event is back in line before any younger one starts.
			if t.slot.probe == noProbe && !claimNext {
				d.slots.move(t.slot, recording)
			}
			return
		}
		seq := t.lease.Event.Seq
		o.verdict = d.health.judge(seq, &t.lease.Delivery().Retry, o.result, t.target.Interval, now)
		if probes := d.health.probes; probes == t.probes && probes != nil {
			probes.failed(t.slot.probe, seq)
		} else if probes != nil && !o.verdict.poison {
			probes.failed(noProbe, seq)
		}
	})
	return claimNext
}

// canClaimNext reports whether the partition's next delivery may start without a claim of its own.
// It may if no older delivery can be waiting for the slot. The caller holds the dispatcher's mu.
func (t *task) canClaimNext() bool {
	isPlain := t.probes == nil && t.timedOut == nil && t.target.Interval == 0 && t.slot.phase == running
	return isPlain && t.lease.Delivery().OrderKey != 0 &&
		t.dispatcher.slots.getClaimOptions(t.target.Concurrency).Limit >= max(2, t.target.Concurrency/2)
}

// record writes and reports an outcome. It ends the lease, unless that is to be kept or may advance.
func (t *task) record(o *outcome, keepLease bool) {
	d, leased, now := t.dispatcher, t.lease.Delivery(), event.Now()
	settlement := store.Settlement{KeepLease: keepLease}
	if o.kind == attempted {
		settlement.ClaimNext = t.updateHealth(o)
		settlement.Reply = o.result.Excerpt()
		settlement.KeepLease = keepLease || o.verdict.overtake
	}
	if o.kind == held && d.Store.IsShared() {
		d.change(func() { o.holdGracePeriod = d.holds.getGracePeriod(leased, now) })
	}
	var written *event.Event
	settlement.Change = func(stored *event.Event, delivery *event.Delivery) {
		written = stored
		// A resend or a replay may have given the event a secret since it was found to have none.
		if o.kind != held || slices.Equal(stored.Secrets, t.lease.Event.Secrets) {
			o.apply(stored, delivery, leased, t.target, now)
		}
	}
	// Giving up would repeat an event that the app took.
	for t.settle(o, settlement) != nil {
		if !backoff.Sleep(d.abandoned, storeRetryDelay) {
			return
		}
	}
	if o.verdict.backingOff != nil {
		_ = d.Store.Update(d.abandoned, o.verdict.backingOff, t.endBackoff) // otherwise they wait for a short one
	}
	if written != nil && (o.kind != held || !leased.Held) {
		reported := *written
		reported.Endpoint = d.Queue.Endpoint
		d.Monitor.ReportDelivery(&monitor.DeliveryReport{
			Event: &reported, Result: o.result, Reason: o.reason, First: leased.Attempts == 0,
			InOutage: o.verdict.probing, LostCredentials: t.lostCredentials,
		})
	}
}

// settle writes a success even if the lease has been lost, so that the event is not sent again.
func (t *task) settle(o *outcome, settlement store.Settlement) (err error) {
	d := t.dispatcher
	t.successor, err = d.Store.Settle(d.abandoned, t.lease, settlement)
	if !errors.Is(err, store.ErrStaleLease) {
		return err
	}
	if !o.succeeded() {
		d.Monitor.ReportStaleLease(t.lease.Event)
		return nil
	}
	o.replyLost = true
	return d.Store.Update(d.abandoned, []uint64{t.lease.Event.Seq}, func(stored *event.Event) bool {
		settlement.Change(stored, stored.Delivery(t.target.Name))
		return true
	})
}

func (t *task) endBackoff(stored *event.Event) bool {
	delivery := stored.Delivery(t.target.Name)
	if !delivery.Queued() || delivery.Retry.Due == 0 {
		return false
	}
	delivery.Retry.ClearDue()
	return true
}
