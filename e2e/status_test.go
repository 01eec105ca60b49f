package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatusShowsWhatWaitsAndWhy(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpoint(app.target(), "events charge.*"))
	e := newEvent("evt_1")
	s.accept(e)
	s.expect(filtered, newEvent("evt_2").ofType("payout.paid").request())
	s.expect("401 signature_mismatch", e.request().signedBy(otherSecret))
	s.expect("401 missing_header", e.request().unsigned())
	s.logged(match{"msg": "app is unreachable"})

	status := s.statusOf("stripe")
	assert.Equal(
		t,
		map[string]int{"pending": 1, "filtered": 1, "delivered": 0, "dead": 0, "duplicate": 0, "discarded": 0},
		status.Counts,
	)
	assert.Positive(t, status.OldestPendingSeconds)
	assert.Equal(t, "down", status.App)
	assert.Contains(t, status.LastError.Text, "connection refused")
	assert.Equal(t, map[string]int{"signature_mismatch": 1, "missing_header": 1}, status.Refusals)
	text := s.postern("status")
	for _, fact := range []string{"app is DOWN", "1 pending", "oldest pending", "connection refused", "1 signature_mismatch"} {
		assert.Contains(t, text, fact)
	}

	app.start()
	s.awaitDelivered(e)
	status = s.statusOf("stripe")
	assert.Equal(t, "up", status.App)
	assert.Equal(t, 1, status.Counts["delivered"])
	assert.Zero(t, status.OldestPendingSeconds)
}

func TestSecretsLastUseSurvivesARestart(t *testing.T) {
	t.Parallel()
	s := startServer(
		t,
		endpointAt(hookPath, startApp(t).target(), mainSecret.labelled("live"), otherSecret.labelled("live")),
	)
	s.expect(accepted, newEvent("evt_1").request().signedBy(otherSecret))
	before := s.statusOf("stripe").Secrets
	require.Len(t, before, 2)
	require.WithinDuration(t, time.Now(), before[1].LastUsed, waitTimeout)

	s.Kill()
	s.restart()

	after := s.statusOf("stripe").Secrets
	require.Len(t, after, 2)
	assert.Zero(t, after[0].LastUsed, "sharing a label is not a use")
	assert.Equal(t, "live#2", after[1].Name)
	assert.WithinDuration(t, before[1].LastUsed, after[1].LastUsed, time.Millisecond)
}

func TestPauseSurvivesARestartAndEndsWaits(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, longWait)
	app.hold()
	busy, behind, later := newEvent(
		"evt_1",
	), newEvent(
		"evt_2",
	).ofType(
		checkoutCompleted,
	), newEvent(
		"evt_3",
	).ofType(
		checkoutCompleted,
	)
	s.accept(busy)
	underWay := app.expect(busy)
	answered := s.sendAsync(behind.request())
	s.expectMetrics(samples{`events{endpoint="stripe",state="pending"}`: 2})

	s.postern("pause", "stripe")
	assert.Equal(t, accepted, receive(t, answered, "the waiting sender's answer").outcome())
	underWay.finish()
	s.awaitDelivered(busy)

	s.Kill()
	s.restart()
	s.accept(later)
	status := s.statusOf("stripe")
	assert.True(t, status.Paused)
	assert.Equal(t, 2, status.Counts["pending"])
	require.Empty(t, app.arrivals)

	s.postern("resume", "stripe")
	app.expect(behind).finish()
	app.expect(later).finish()
}
