package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDeadEventsShowEverywhereUntilReplayedOrResent(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "retry_for 2s")
	replayed, resent := newEvent("evt_1"), newEvent("evt_2")
	s.acceptUntilDead(app, replayed, resent)

	assert.Equal(t, strings.Fields("evt_2 evt_1"), s.list("--state", "dead").ids())
	shown := s.show(replayed)
	assert.Equal(t, "dead", shown.State)
	last := shown.Timeline[len(shown.Timeline)-1]
	assert.Equal(t, http.StatusInternalServerError, last.Status)
	assert.Equal(t, appBody, last.Reply)
	s.expectMetrics(
		samples{
			`events{endpoint="stripe",state="dead"}`:                            2,
			`attempts_total{endpoint="stripe",outcome="dead",target="default"}`: 2,
		},
	)

	// With the old budget, this failure would be the last.
	app.hold()
	s.postern("replay", replayed.id)
	app.expect(replayed).answer(http.StatusInternalServerError)
	app.expect(replayed).finish()
	s.accept(resent)
	app.expect(resent).finish()
	s.expectMetrics(
		samples{`events{endpoint="stripe",state="dead"}`: 0, `events{endpoint="stripe",state="delivered"}`: 2},
	)
}

func TestBulkChangeNeedsConsent(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, shortRetry)
	paid, failed := newEvent("evt_1").ofType("invoice.paid"), newEvent("evt_2").ofType("invoice.payment_failed")
	junk, moreJunk := newEvent("evt_3"), newEvent("evt_4")
	s.acceptUntilDead(app, paid, failed, junk, moreJunk)

	for _, verb := range []string{"replay", "discard"} {
		trial := posternJSON[changeOutcome](s, verb, "--state", "dead", "--dry-run")
		assert.Equal(t, changeOutcome{DryRun: true, Changed: 4}, trial, verb)
		assert.Contains(t, s.posternFails(verb, "--state", "dead").Stderr, "--yes")
		assert.Contains(t, s.posternFails(verb, "--yes").Stderr, "at least one filter")
		assert.Contains(t, s.posternFails(verb, "--state", "dead", "--object", "", "--yes").Stderr, "object is empty")
		assert.Contains(t, s.posternFails(verb, paid.id, "evt_unknown").Stderr, "never seen")
	}
	require.Len(t, s.list("--state", "dead").Events, 4)
	require.Empty(t, app.arrivals)

	assert.Contains(t, s.postern("discard", "--type", "charge.*", "--yes"), "Discarded 2 events")
	assert.Contains(t, s.postern("replay", "--state", "dead", "--yes"), "Replayed 2 events")
	app.expect(paid)
	app.expect(failed)
	assert.Equal(t, strings.Fields("evt_4 evt_3"), s.list("--state", "discarded").ids())
	s.expectNothingMore(app)
}

func TestDiscardDropsTheBodyAndKeepsTheID(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	e := newEvent("evt_1")
	s.postern("pause", "stripe")
	s.accept(e)
	require.NotEmpty(t, filesContaining(t, s.DataDir(), payloadMark))

	s.postern("discard", e.id)

	assert.Empty(t, filesContaining(t, s.DataDir(), payloadMark))
	s.expect(duplicate, e.request())
	assert.Contains(t, s.posternFails("replay", e.id).Stdout, "body is discarded")
	s.postern("resume", "stripe")
	s.expectNothingMore(app)
}

func TestReplayWarnsOfANewerEventForTheObject(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	older, newer := newEvent("evt_1"), newEvent("evt_2").ofType("charge.refunded")
	newer.objectID = older.objectID
	s.accept(older, newer)
	app.expectAll(older, newer)
	s.awaitDelivered(older, newer)

	assert.Empty(t, posternJSON[changeOutcome](s, "replay", newer.id, "--dry-run").Warnings)
	assert.Regexp(t, "Warning: .*newer event evt_2 was already delivered", s.postern("replay", older.id))
	app.expect(older)
}

func TestReplayReleasesAHeldEvent(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpointAt(hookPath, app.target(), mainSecret.labelled("leaked")))
	e := newEvent("evt_1")
	s.accept(e)
	s.reload(endpointAt(hookPath, app.target(), otherSecret.labelled("live"), thirdSecret.labelled("test")))
	app.start()
	s.logged(match{"msg": "event is held", "event_id": e.id})
	assert.True(t, s.show(e).Held)

	assert.Contains(t, s.posternFails("replay", e.id).Stdout, "--sign-with")
	assert.Contains(t, s.postern("replay", e.id, "--sign-with", "live"), "Warning")

	assert.Equal(t, []secret{otherSecret}, signers(t, app.expectSignedBy(otherSecret, e)))
}

func TestReplayMovesEventsFromAnEndpointThatLeft(t *testing.T) {
	t.Parallel()
	s := startServer(t, endpoint("name old", newApp(t).target()))
	first, second := newEvent("evt_1"), newEvent("evt_2")
	s.accept(first, second)
	app := startApp(t)
	s.reload(endpoint("name new", app.target()))
	assert.Equal(t, "not_configured", s.statusOf("old").App)

	assert.Contains(t, s.posternFails("replay", first.id).Stdout, "--to")
	assert.Contains(t, s.posternFails("replay", first.id, "--to", "typo").Stderr, `"typo"`)
	s.postern("replay", "--endpoint", "old", "--to", "new", "--yes")

	assert.Equal(t, "new", app.expect(first).Header.Get("Postern-Endpoint"))
	app.expect(second)
	assert.Zero(t, s.statusOf("old").Counts["pending"])
	s.expect(duplicate, first.request())
	s.expectNothingMore(app)
}
