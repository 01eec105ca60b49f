package delivery

import (
	"cmp"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// maxHoldGracePeriod is how long held deliveries keep their positions if another node may be able to send them.
const maxHoldGracePeriod = 10 * time.Minute

// A holdWindow gives consecutive holds one grace period together. With
// one each, a partition would wait for as many as it has held deliveries.
type holdWindow struct{ end, lastHold event.Time }

// getGracePeriod notes a hold of the delivery, and returns the gracePeriod for event.Delivery.Hold.
func (w *holdWindow) getGracePeriod(delivery *event.Delivery, now event.Time) time.Duration {
	if w.lastHold == 0 || now.Sub(w.lastHold) > maxHoldGracePeriod {
		w.end = now.Add(maxHoldGracePeriod)
	}
	w.lastHold = now
	return min(w.end.Sub(cmp.Or(delivery.Retry.HeldSince, now)), maxHoldGracePeriod)
}
