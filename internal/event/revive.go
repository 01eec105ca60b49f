package event

import "slices"

// isDeadOrHeld reports whether the target will never get the event unless someone acts.
func (d *Delivery) isDeadOrHeld() bool { return d.State == Dead || d.Held }

// isUndelivered reports whether that is so for some target, or the event was filtered.
func (e *Event) isUndelivered() bool {
	return (e.Skipped != nil && e.Skipped.State == Filtered) ||
		slices.ContainsFunc(e.Deliveries, func(d Delivery) bool { return d.isDeadOrHeld() })
}

// wasTakenInline reports whether an arrival's default target has taken it already.
func (e *Event) wasTakenInline() bool {
	delivery := e.Delivery(DefaultTarget)
	return delivery != nil && delivery.State == Delivered
}

// revive lets a resend restart the deliveries that are dead or held, and reports which it
// changed. A target that has the event, or is still to get it, is left alone.
func (e *Event) revive(resend *Event) (targets []string) {
	// An operator's move also brings back what was discarded here, as by a move away.
	moved := resend.Identity.Moved && slices.Equal(e.Identity.IDs, resend.Identity.IDs)
	skipped := e.Skipped != nil && (e.Skipped.State == Filtered || moved)
	for _, fresh := range resend.Deliveries {
		own, taken := e.Delivery(fresh.Target), fresh.State == Delivered
		if own == nil && (skipped || taken) {
			own = e.AddDelivery(Delivery{Target: fresh.Target, OrderKey: fresh.OrderKey})
		} else if own == nil || (!taken && !own.isDeadOrHeld() && (!moved || own.State != Discarded)) {
			continue
		}
		own.Requeue(Step{At: resend.Received, Kind: StepRevival})
		own.Retry = fresh.Retry
		for _, step := range fresh.History {
			step.Attempt = own.Attempts + 1
			e.RecordAttempt(own, step, step.Reply != 0)
		}
		if taken {
			own.Conclude(Delivered, "", fresh.Finished)
		}
		targets = append(targets, fresh.Target)
	}
	if targets != nil && moved {
		e.History.Add(resend.History[0])
	}
	return targets
}
