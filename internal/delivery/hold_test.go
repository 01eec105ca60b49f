package delivery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/internal/event"
)

func TestConsecutiveHoldsShareOneGracePeriod(t *testing.T) {
	var window holdWindow
	now := event.Now()
	holdAll := func(count int) time.Duration {
		start := now
		for range count {
			delivery := event.NewDelivery("app", 1, now, 0)
			for delivery.Queued() {
				now = max(now, delivery.Retry.Due)
				delivery.Hold("no secret", now, window.getGracePeriod(&delivery, now))
			}
		}
		return now.Sub(start)
	}
	assert.InDelta(t, maxHoldGracePeriod.Seconds(), holdAll(100).Seconds(), 10)

	now = now.Add(time.Hour)
	assert.InDelta(t, maxHoldGracePeriod.Seconds(), holdAll(1).Seconds(), 10)
}
