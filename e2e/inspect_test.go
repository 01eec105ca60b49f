package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListFiltersAndPages(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(
		t,
		endpointAt(
			hookPath,
			app.target(),
			mainSecret.labelled("live"),
			otherSecret.labelled("test"),
			"events charge.* invoice.*",
		),
		endpointAt("/connect", app.target(), "name connect", thirdSecret.option()),
	)
	s.accept(newEvent("evt_1"), newEvent("evt_2").ofType("invoice.paid").forCustomer("cus_other"))
	s.expect(accepted, newEvent("evt_3").request().signedBy(otherSecret))
	s.expect(filtered, newEvent("evt_4").ofType("payout.paid").request())
	s.expect(accepted, newEvent("evt_5").request().at("/connect").signedBy(thirdSecret))
	third := s.show(newEvent("evt_3")).Received.Format(time.RFC3339Nano)

	for flags, expected := range map[string]string{
		"--endpoint connect":                   "evt_5",
		"--state filtered":                     "evt_4",
		"--type invoice.paid":                  "evt_2",
		"--type *.paid":                        "evt_4 evt_2",
		"--since " + third:                     "evt_5 evt_4 evt_3",
		"--until " + third:                     "evt_2 evt_1",
		"--since 1h":                           "evt_5 evt_4 evt_3 evt_2 evt_1",
		"--secret test":                        "evt_3",
		"--object cus_other":                   "evt_2",
		"--object ch_evt_1":                    "evt_1",
		"--endpoint stripe --object cus_usual": "evt_4 evt_3 evt_1",
	} {
		assert.Equal(t, strings.Fields(expected), s.list(strings.Fields(flags)...).ids(), flags)
	}
	assert.Contains(t, s.postern("list", "--until", "1h"), "No events match")
	assert.Contains(t, s.posternFails("list", "--state", "failed").Stderr, "dead")

	// An arrival between two pages neither repeats nor hides an event.
	page := s.list("--limit", "3")
	assert.Equal(t, strings.Fields("evt_5 evt_4 evt_3"), page.ids())
	next := strconv.FormatUint(page.Next, 10)
	assert.Contains(t, s.postern("list", "--limit", "3"), "--before "+next)
	s.accept(newEvent("evt_6"))
	page = s.list("--limit", "3", "--before", next)
	assert.Equal(t, strings.Fields("evt_2 evt_1"), page.ids())
	assert.Zero(t, page.Next)
}

func TestShowTellsAnEventsStory(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	app.hold()
	s := startServer(t, endpointAt(hookPath, app.target(), mainSecret.labelled("live")))
	e := newEvent("evt_1")
	s.accept(e)
	app.expect(
		e,
	).answerWith(
		reply{status: http.StatusConflict, header: http.Header{"Retry-After": {"300"}}, body: "slow down"},
	)
	s.logged(match{"msg": "delivery failed"})
	s.expect(duplicate, e.request())

	shown := s.show(e)
	assert.Equal(t, "pending", shown.State)
	assert.Equal(t, []string{"live"}, shown.Secrets)
	assert.Equal(t, 1, shown.Duplicates)
	assert.WithinDuration(t, time.Now().Add(300*time.Second), shown.NextRetry, time.Minute)
	require.Len(t, shown.Timeline, 3)
	took := shown.Timeline[1].DurationSeconds
	assert.Positive(t, took)
	assert.Equal(t, []timelineStep{
		{Kind: "received"},
		{Kind: "attempt", Status: http.StatusConflict, Reply: "slow down", DurationSeconds: took},
		{Kind: "duplicate"},
	}, shown.Timeline)

	assert.Regexp(
		t,
		`(?s)verified by +live.*next retry.*attempt 1 +409 after \S+: slow down.*duplicate`,
		s.postern("show", e.id),
	)
	assert.Equal(t, string(e.body()), s.postern("show", e.id, "--body"))
}

func TestNeverSeenExpiredAndDiscardedAreDifferentAnswers(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t, "keep 1s")
	expired, discarded := newEvent("evt_1"), newEvent("evt_2")
	s.accept(expired)
	s.awaitDelivered(expired)
	s.postern("pause", "stripe")
	s.accept(discarded)
	s.postern("discard", discarded.id)

	assert.Contains(t, s.posternFails("show", "evt_unknown", "--body").Stderr, "never seen")
	assert.Contains(t, s.posternFails("show", discarded.id, "--body").Stderr, "body was discarded")
	assert.Equal(t, "discarded", s.show(discarded).Body)

	// Expiry logs nothing, so there is no line to wait for.
	for deadline := time.Now().Add(waitTimeout); s.show(expired).Body != "expired"; time.Sleep(250 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the body did not expire")
	}
	assert.Contains(t, s.posternFails("show", expired.id, "--body").Stderr, "body has expired")
	assert.Contains(t, s.posternFails("replay", expired.id).Stdout, "body is expired")
}

func TestTailFollowsAcrossAReload(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	site := lines(endpoint(app.target()), endpointAt("/connect", "name connect", otherSecret.option()))
	s := startServer(t, site)
	s.expect("405 method_not_allowed", get(hookPath)) // too early to be shown
	output := s.tail("--json", "--endpoint", "stripe")
	before, after := newEvent("evt_1"), newEvent("evt_2")

	s.accept(before)
	s.awaitDelivered(before)
	s.reload(site, "respond changed")
	s.awaitListener(get("/connect")) // another endpoint's, and so not shown
	s.accept(after)
	s.awaitDelivered(after)
	s.expect("401 missing_header", after.request().unsigned())

	var seen []string
	for n := range 5 {
		line := nthLine(t, output, 2+n)
		seen = append(seen, line.Field("outcome")+" "+line.Field("event_id"))
	}
	assert.ElementsMatch(
		t,
		[]string{"accepted evt_1", "delivered evt_1", "accepted evt_2", "delivered evt_2", "missing_header "},
		seen,
	)
	s.stop() // a follower must not hold up the shutdown
}
