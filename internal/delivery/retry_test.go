package delivery

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/sink"
)

func pendingEvent() *event.Event {
	return &event.Event{Deliveries: []event.Delivery{event.NewDelivery("app", 0, 0, 0)}}
}

func failure(status int, started event.Time) *outcome {
	return &outcome{
		result:  &sink.Result{Status: status, Started: started, Header: http.Header{}},
		verdict: judgement{overtake: true},
	}
}

func TestRetriesDoubleToTenMinutesAndLastAsLongAsRetryFor(t *testing.T) {
	target, evt := &endpoint.Target{Name: "app", RetryFor: endpoint.DefaultRetryFor}, pendingEvent()
	delivery, start := &evt.Deliveries[0], event.Now()
	now := start
	for delivery.State == event.Pending {
		now = max(now, delivery.Retry.Due)
		failure(http.StatusInternalServerError, now).apply(evt, &evt.Deliveries[0], new(evt.Deliveries[0]), target, now)
		expected, ok := map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 10: 512 * time.Second, 11: 10 * time.Minute, 300: 10 * time.Minute}[delivery.Attempts]
		if ok {
			assert.InDelta(t, expected*9/10, delivery.Retry.Wait, float64(expected/10))
		}
	}
	assert.Equal(t, event.Dead, delivery.State)
	assert.InDelta(t, target.RetryFor.Seconds(), now.Sub(start).Seconds(), 1)
	assert.Len(t, delivery.History, 20)
	assert.Equal(t, []int{1, delivery.Attempts}, []int{delivery.History[0].Attempt, delivery.History[19].Attempt})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	now := event.At(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	for value, expected := range map[string]time.Duration{"120": 2 * time.Minute, "Thu, 01 Jan 2026 00:30:00 GMT": 30 * time.Minute, "4000000000": time.Hour} {
		evt, asked := pendingEvent(), failure(http.StatusConflict, now)
		asked.result.Header.Set("Retry-After", value)
		asked.apply(
			evt,
			&evt.Deliveries[0],
			new(evt.Deliveries[0]),
			&endpoint.Target{Name: "app", RetryFor: time.Hour},
			now,
		)
		assert.Equal(t, expected, evt.Deliveries[0].Retry.Due.Sub(now), value)
		assert.True(t, evt.Deliveries[0].Retry.Strict)
	}
}

func TestAResultIsAppliedOnceAndALateSuccessCounts(t *testing.T) {
	target, now, leased := &endpoint.Target{Name: "app", RetryFor: time.Hour}, event.Now(), pendingEvent()
	evt := leased.Clone()
	delivery := &evt.Deliveries[0]
	for range 2 {
		failure(http.StatusNotFound, now).apply(evt, delivery, &leased.Deliveries[0], target, now)
	}
	assert.Equal(t, 1, delivery.Retry.Failures)
	assert.Len(t, delivery.History, 1)

	newOutcome(
		&sink.Result{Status: http.StatusOK, Outcome: sink.Succeeded},
	).apply(
		evt,
		delivery,
		&leased.Deliveries[0],
		target,
		now,
	)
	assert.Equal(t, event.Delivered, delivery.State)
	assert.Equal(t, 1, delivery.Attempts)
}
