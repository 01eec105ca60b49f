package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
)

const (
	unknownScopeText = "set `backfill_scope live_account` or `backfill_scope test_account`"
	testKeyText      = "api_key lists test events, but the endpoint's secret is for live events"
)

func newLiveEvent(id string) event {
	e := newEvent(id)
	e.livemode = true
	return e
}

// expectBackfillRefused requires that the command, its dry run and the admin API all fail with expectedText.
func (s *server) expectBackfillRefused(expectedText string) {
	s.t.Helper()
	assert.Contains(s.t, s.posternFails("backfill", "stripe", "--since", "1h").Stderr, expectedText)
	assert.Contains(s.t, s.posternFails("backfill", "stripe", "--since", "1h", "--dry-run").Stderr, expectedText)
	response := s.postToAdmin("/postern/backfill?endpoint=stripe&since=1h", "")
	assert.Equal(s.t, http.StatusConflict, response.code)
	assert.Contains(s.t, response.body, expectedText)
}

func TestTestKeyCannotBackfillALiveEndpoint(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		testAPI, app := startStripeAPI(t), startApp(t)
		s.start(endpoint(app.target(), "keep 1s"))
		testAPI.AddBody(string(newEvent("evt_test").body()))
		live := newLiveEvent("evt_live")
		s.accept(live)
		app.expect(live)
		s.waitUntil("the body expires", func() bool { return s.show(live).Body == "expired" })
		s.stop()

		const publicURL = "public_url https://shop.example"
		testOptions := lines(app.target(), formatStripeOptions(testAPI, ""), chargeEvents, publicURL)
		s.start(endpoint(testOptions))
		s.awaitStored(1)
		s.expectBackfillRefused(testKeyText)
		s.reload(endpoint(testOptions, testScope))
		s.expectBackfillRefused("backfill_scope is test_account, but the endpoint's secret has verified live events")
		s.reload(endpoint(testOptions, "backfill_every 1s"))
		s.awaitProblem("backfill_failing")

		const liveKey = "rk_live_" + secretMark
		liveAPI, missed := apitest.StartStripe(t, liveKey), newLiveEvent("evt_missed")
		liveAPI.AddBody(string(missed.body()))
		liveOptions := lines(app.target(), "api_key "+liveKey, "api_url "+liveAPI.URL, chargeEvents, publicURL)
		s.reload(endpoint(liveOptions, "backfill_every 1s"))
		app.expectBackfilled(missed)
		s.awaitNoProblem("backfill_failing")
		s.expectNothingMore(app)
	})
}

func TestConnectEndpointGetsNoPlatformEvents(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	s, app := startQueue(t, formatStripeOptions(api, ""), chargeEvents, testScope)
	connected := newEvent("evt_connected")
	connected.account = "acct_1"
	s.accept(connected)
	app.expect(connected)
	api.AddBody(string(newEvent("evt_platform").body()))

	s.expectBackfillRefused("a Connect endpoint cannot be backfilled")
	s.expectNothingMore(app)
}

func TestUnknownScopeNamesTheOptionThatSettlesIt(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	options := lines(formatStripeOptions(api, ""), chargeEvents)
	s, app := startQueue(t, options)
	s.postern("send", s.URL(hookPath), "--secret-env", string(mainSecret), "--type", "charge.succeeded")
	app.next()
	missed := newEvent("evt_missed")
	api.AddBody(string(missed.body()))
	s.expectBackfillRefused(unknownScopeText)

	s.reload(endpoint(app.target(), options, "backfill_scope live_account"))
	s.expectBackfillRefused(testKeyText)
	s.reload(endpoint(app.target(), options, testScope))
	s.postern("backfill", "stripe", "--since", "1h")
	app.expectBackfilled(missed)

	// A new secret does not inherit the scope of the one that it replaces.
	s.expectNothingMore(app)
	s.reload(endpointAt(hookPath, otherSecret.option(), app.target(), options))
	s.expectBackfillRefused(unknownScopeText)

	require.ErrorContains(t, s.validate(endpoint(options, "backfill_scope live")), "live_account or test_account")
	require.ErrorContains(t, s.validate(endpoint(testScope)), "needs api_key")
	paddle := block("postern "+hookPath+" paddle", mainSecret.option(), apiOptions(api.URL), testScope)
	require.ErrorContains(t, s.validate(paddle), "only stripe")
}

func TestScopeIsReadFromAStoreOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	api, s, app := startStripeAPI(t), newServer(t), startApp(t)
	s.useFirstReleaseStore()
	s.start(endpointAt(hookPath, "secret whsec_fixture live", app.target(), "keep 36500d", "remember 36500d",
		formatStripeOptions(api, "live"), chargeEvents))
	app.next()
	api.Add("evt_test", "charge.succeeded", time.Now())

	s.expectBackfillRefused(testKeyText)
}

func TestSampleDoesNotReleaseTestEventsToANewSecret(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	s.postern("pause", "stripe")
	waiting := newEvent("evt_waiting")
	s.accept(waiting)
	s.reload(endpointAt(hookPath, otherSecret.option(), app.target()))
	s.postern("resume", "stripe")
	s.waitUntil("the event is held", func() bool { return len(s.list("--state", "held").Events) == 1 })

	s.postern("send", s.URL(hookPath), "--secret-env", string(otherSecret), "--id", "evt_sample")
	assert.Equal(t, "evt_sample", app.next().id)
	assert.Equal(t, []string{waiting.id}, s.list("--state", "held").ids())

	s.expect(accepted, newEvent("evt_test").request().signedBy(otherSecret))
	assert.Equal(t, waiting.id, app.next().id)
}
