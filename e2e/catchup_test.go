package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
)

const (
	apiKey       = "rk_test_" + secretMark
	chargeEvents = "events charge.*"
	testScope    = "backfill_scope test_account"
)

func startStripeAPI(t *testing.T) *apitest.Stripe { return apitest.StartStripe(t, apiKey) }

// formatStripeOptions returns the lines that point an endpoint at api.
func formatStripeOptions(api *apitest.Stripe, label string) string {
	return lines("api_key "+apiKey+" "+label, "api_url "+api.URL)
}

// expectBackfilled does not compare bytes, since the API lays an event out in its own way.
func (a *app) expectBackfilled(e event) *delivery {
	a.t.Helper()
	d := a.next()
	require.Equal(a.t, e.id, d.id)
	require.JSONEq(a.t, string(e.body()), string(d.body))
	require.NoError(a.t, d.verify(mainSecret.value()))
	require.Equal(a.t, "true", d.Header.Get("Postern-Backfilled"))
	return d
}

func TestBackfillDeliversWhatNeverCameOnce(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	s, app := startQueue(t, formatStripeOptions(api, ""), chargeEvents)
	var missing []event
	for i := range 250 {
		e := newEvent(fmt.Sprint("evt_", i))
		api.AddBody(string(e.body()))
		if i%6 != 0 || i >= 240 {
			missing = append(missing, e)
			continue
		}
		e.apiVersion = "2020-08-27" // the endpoint's version is not the account's
		s.expect(accepted, e.request().at(hookPath+"?shop=1"))
		app.expect(e)
	}
	require.Len(t, missing, 210)
	api.AddBody(string(newEvent("evt_unsubscribed").ofType("invoice.paid").body()))

	assert.Contains(
		t,
		s.postern("backfill", "stripe", "--since", "1h", "--dry-run"),
		"Would backfill 210 events, of 251",
	)
	api.Answer(
		apitest.Reply{}, apitest.Reply{Status: http.StatusTooManyRequests},
		apitest.Reply{}, apitest.Reply{Status: http.StatusBadGateway},
	)
	output := s.postern("backfill", "stripe", "--since", "1h")
	assert.Contains(t, output, "Backfilled 210 events")
	assert.Contains(t, output, "Skipped 40: seen already")
	for _, e := range missing {
		assert.Equal(t, hookPath+"?shop=1", app.expectBackfilled(e).RequestURI)
	}
	assert.Contains(t, s.postern("show", missing[0].id), "backfilled from")

	assert.Contains(t, s.postern("backfill", "stripe", "--since", "90d"), "Backfilled 0 events")
	late := missing[0]
	late.apiVersion = "2020-08-27"
	s.expect(duplicate, late.request())
	s.expectNothingMore(app)
}

func TestBackfillSkipsEventsFromBeforePostern(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	earlier := newEvent("evt_earlier")
	earlier.created = time.Now().Add(-time.Hour)
	api.AddBody(string(earlier.body()))
	s, app := startQueue(t, formatStripeOptions(api, ""), chargeEvents, testScope)

	assert.Contains(t, s.postern("backfill", "stripe", "--since", "1d"), "Skipped 1: from before Postern")
	_, err := s.Postern(newTimeoutContext(t), "backfill", "stripe", "--since", "1d", "--include-earlier")
	require.ErrorContains(t, err, "set public_url")

	s.reload(
		endpoint(
			app.target(),
			formatStripeOptions(api, ""),
			chargeEvents,
			testScope,
			"public_url https://shop.example",
		),
	)
	s.postern("backfill", "stripe", "--since", "1d", "--include-earlier")
	d := app.expectBackfilled(earlier)
	assert.Equal(t, "https://shop.example"+hookPath, d.Header.Get("X-Forwarded-Proto")+"://"+d.Host+d.RequestURI)
}

func TestBackfillSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	s, app := startQueue(t)
	fails := func(cause string, args ...string) {
		t.Helper()
		_, err := s.Postern(newTimeoutContext(t), append([]string{"backfill", "stripe"}, args...)...)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), secretMark)
	}
	fails("no api_key", "--since", "1h")
	s.reload(endpoint(app.target(), formatStripeOptions(api, "")))
	fails("no events option", "--since", "1h")
	s.reload(endpoint(app.target(), formatStripeOptions(api, ""), chargeEvents, testScope))
	fails("how far back")
	api.SetKey("another")
	fails("Stripe refused api_key", "--since", "1h")
	assert.Len(t, api.Requests(http.MethodGet), 1, "a refused key is not tried again")
}

func TestPeriodicBackfillSignsWithTheKeysLabel(t *testing.T) {
	t.Parallel()
	api, app := startStripeAPI(t), startApp(t)
	s := startServer(t, endpointAt(hookPath, otherSecret.labelled("test"), mainSecret.labelled("live"),
		app.target(), formatStripeOptions(api, "live"), chargeEvents, testScope,
		"backfill_every 1s", "public_url https://shop.example"))
	missed := newEvent("evt_missed")
	api.AddBody(string(missed.body()))

	require.Error(t, app.expectBackfilled(missed).verify(otherSecret.value()))
	s.expectNothingMore(app)
}

func subscriptionEvent(id, kind, objectID, status string) request {
	return signedRequest(
		fmt.Appendf(nil, `{"id": %q, "object": "event", "api_version": "2020-08-27", "account": "acct_1", "type": %q,
		"data": {"object": {"id": %q, "object": "subscription", "status": %q}}}`, id, "customer.subscription."+kind, objectID, status),
	)
}

func statusIn(t *testing.T, d *delivery) string {
	t.Helper()
	require.NoError(t, d.verify(mainSecret.value()))
	return gjson.GetBytes(d.body, "data.object.status").String()
}

func TestFailingBackfillIsAProblem(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	api.SetKey("another")
	s, _ := startQueue(t, formatStripeOptions(api, ""), chargeEvents, testScope, "backfill_every 1s")
	s.awaitProblem("backfill_failing")
	api.SetKey(apiKey)
	s.awaitNoProblem("backfill_failing")
}

func TestRefreshKeepsALateEventFromRollingBack(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	api.SetObject("/v1/subscriptions/sub_1", `{"id": "sub_1", "object": "subscription", "status": "active"}`)
	s, app := startQueue(t, formatStripeOptions(api, ""), "refresh customer.subscription.*")

	late := subscriptionEvent("evt_created", "created", "sub_1", "incomplete")
	for i, r := range []request{subscriptionEvent("evt_updated", "updated", "sub_1", "active"), late} {
		s.expect(accepted, r)
		d := app.next()
		assert.Equal(t, "active", statusIn(t, d))
		assert.Equal(t, "true", d.Header.Get("Postern-Refreshed"))
		asked := api.Requests(http.MethodGet)[i]
		assert.Equal(
			t,
			[]string{"2020-08-27", "acct_1"},
			[]string{asked.Header.Get("Stripe-Version"), asked.Header.Get("Stripe-Account")},
		)
	}
	assert.Equal(t, string(late.body), s.postern("show", "evt_created", "--body"))
}

func TestWhatCannotBeRefreshedGoesOutAsItCame(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	api.SetObject("/v1/subscriptions/sub_deleted", `{"id": "sub_deleted", "deleted": true}`)
	s, app := startQueue(t, formatStripeOptions(api, ""), "refresh customer.* balance.*")

	for _, r := range []request{
		subscriptionEvent("evt_1", "deleted", "sub_deleted", "canceled"),
		subscriptionEvent("evt_2", "updated", "../../v1/x?y#z", "active"),
		subscriptionEvent("evt_3", "updated", "..", "active"),
		signedRequest([]byte(`{"id": "evt_4", "type": "balance.available", "data": {"object": {"object": "balance"}}}`)),
		newEvent("evt_not_listed").request(),
	} {
		s.expect(accepted, r)
		d := app.next()
		assert.Equal(t, string(r.body), string(d.body))
		assert.Empty(t, d.Header.Get("Postern-Refreshed"))
	}
	require.Len(t, api.Requests(http.MethodGet), 2)
	assert.Equal(t, "/v1/subscriptions/..%2F..%2Fv1%2Fx%3Fy%23z", api.Requests(http.MethodGet)[1].URI)
}

func TestRefreshWaitsOutARefusedKeyWithOneError(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	api.SetObject("/v1/subscriptions/sub_1", `{"id": "sub_1", "status": "active"}`)
	api.SetKey("another")
	s, app := startQueue(t, formatStripeOptions(api, ""), "refresh *", "retry_for 1ms")
	s.expect(accepted, subscriptionEvent("evt_1", "created", "sub_1", "incomplete"))
	_, err := s.Log.WaitNth(newTimeoutContext(t), match{"msg": "delivery postponed"}, 2)
	require.NoError(t, err)

	api.Answer(apitest.Reply{Status: http.StatusInternalServerError})
	api.SetKey(apiKey)
	d := app.next()
	assert.Equal(t, "active", statusIn(t, d))
	assert.Equal(t, "1", d.Header.Get("Postern-Attempt"))
	assert.Len(t, s.Log.Find(match{"msg": "api_key was refused"}), 1)
}

func TestRefreshSkipsTheOtherModeAndPermanentErrors(t *testing.T) {
	t.Parallel()
	api := startStripeAPI(t)
	api.SetObject("/v1/charges/ch_evt_live", `{"id": "ch_evt_live", "object": "charge", "livemode": false}`)
	api.Answer(apitest.Reply{Status: http.StatusBadRequest})
	s, app := startQueue(t, formatStripeOptions(api, ""), "refresh *")
	live, refused := newEvent("evt_live"), newEvent("evt_refused")
	live.livemode = true

	s.accept(live, refused)

	app.expect(live)
	app.expect(refused)
	assert.Len(t, api.Requests(http.MethodGet), 1, "a test key is not asked about a live object")
}

func TestBackfillKeepsNoQueryOrClientAfterADiscard(t *testing.T) {
	t.Parallel()
	const token = "qu3ryT0ken"
	api := startStripeAPI(t)
	s, app := startQueue(t, "keep 4s")
	e := newEvent("evt_1")
	s.expect(accepted, e.request().at(hookPath+"?token="+token).withHeader("X-Forwarded-For", "203.0.113.77"))
	app.expect(e)
	require.Eventually(
		t,
		func() bool { return s.show(e).Body == "expired" && !segmentsHold(s, token) },
		waitTimeout,
		100*time.Millisecond,
	)
	assert.NotContains(t, s.postern("backup"), token)
	s.stop()
	require.NoError(t, filepath.WalkDir(s.storeDir(), func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		if bytes.Contains(content, []byte(token)) || bytes.Contains(content, []byte("203.0.113.77")) {
			t.Errorf("%s holds part of the request", path)
		}
		return err
	}))

	// Without its query, the URL could be another page's.
	missed := newEvent("evt_missed")
	api.AddBody(string(missed.body()))
	s.start(endpoint(app.target(), formatStripeOptions(api, ""), chargeEvents))
	assert.Contains(t, s.posternFails("backfill", "stripe", "--since", "1h").Stderr, "set public_url")
	s.reload(endpoint(app.target(), formatStripeOptions(api, ""), chargeEvents,
		"public_url https://shop.example/hook?token=new"))
	s.postern("backfill", "stripe", "--since", "1h")
	assert.Equal(t, hookPath+"?token=new", app.expectBackfilled(missed).RequestURI)
}
