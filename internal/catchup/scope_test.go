package catchup

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

const (
	liveKey          = "rk_live_k3yM4rk"
	liveFields       = `"livemode":true`
	testFields       = `"livemode":false`
	connectFields    = `"livemode":false,"account":"acct_1"`
	unknownScopeText = "set `backfill_scope live_account` or `backfill_scope test_account`"
)

// formatStripeEvent returns a snapshot event from an hour ago, with additional top-level fields.
func formatStripeEvent(id, fields string) string {
	const format = `{"id":%[1]q,"type":"charge.succeeded","created":%[2]d,%[3]s,"data":{"object":{"id":"ch_%[1]s"}}}`
	return fmt.Sprintf(format, id, ago(time.Hour).Unix(), fields)
}

// setAPIKey reloads the rig with key and without backfill_scope.
func (r *rig) setAPIKey(api *apitest.Stripe, key string) {
	api.SetKey(key)
	r.options.Key = key
	r.reload()
	r.DeclaredScope = 0
}

func TestSelectScope(t *testing.T) {
	const live, test = store.LiveAccount, store.TestAccount
	for name, testCase := range map[string]struct {
		verified, declared, expected store.EventScope
		expectedError                string
	}{
		"unknown":                  {expectedError: unknownScopeText},
		"declared":                 {declared: live, expected: live},
		"verified test":            {verified: test, expected: test},
		"live precedes test":       {verified: live | test, expected: live},
		"declared among verified":  {verified: live | test, declared: test, expected: test},
		"account and Connect":      {verified: live | store.LiveConnect | store.TestConnect, expected: live},
		"test declared for live":   {verified: live, declared: test, expectedError: "has verified live events"},
		"live declared for test":   {verified: test, declared: live, expectedError: "has verified test events"},
		"Connect":                  {verified: store.TestConnect, expectedError: "Connect endpoint"},
		"Connect, declared":        {verified: store.LiveConnect, declared: live, expectedError: "Connect endpoint"},
		"Connect with a test file": {verified: store.LiveConnect | test, expectedError: "Connect endpoint"},
	} {
		t.Run(name, func(t *testing.T) {
			scope, err := selectScope(testCase.verified, testCase.declared)
			assert.Equal(t, testCase.expected, scope)
			if testCase.expectedError == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorIs(t, err, ErrScope)
			assert.ErrorContains(t, err, testCase.expectedError)
		})
	}
}

func TestScopeFromStoredWebhooksOutlastsTheirBodies(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.setAPIKey(api, apiKey)
		r.receive(nil, formatStripeEvent("evt_live", liveFields))
		assert.Contains(t, r.backfillFails(), "api_key lists test events, but the endpoint's secret is for live events")
		assert.Empty(t, api.Requests(http.MethodGet))

		events, err := r.Fixture.Store.List(r.Ctx, store.Filter{}, 1)
		require.NoError(t, err)
		require.NoError(t, r.Fixture.Store.Update(r.Ctx, []uint64{events[0].Seq}, func(evt *event.Event) bool {
			evt.HasBody = false
			return true
		}))
		r.setAPIKey(api, liveKey)
		api.AddBody(formatStripeEvent("evt_missed", liveFields))
		assert.Equal(t, Outcome{Listed: 1, Admitted: 1}, r.backfill(lastDay()))
	})
}

func TestOnlyTheSecretsOwnSnapshotWebhooksAreEvidence(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		api.Add("evt_backfilled", "charge.succeeded", ago(time.Hour))
		assert.Equal(t, 1, r.backfill(lastDay()).Admitted)
		sample := r.Endpoint.Verifier.Provider().Sample(verifier.SampleEvent{ID: "evt_sample", Created: time.Now()})
		r.receive(nil, string(sample.Body))
		r.receive(nil, `{"id":"evt_thin","type":"v1.billing.meter.no_meter_found","livemode":false}`)
		r.configure(func(settings *store.Settings) { settings.AddSecretScope("other secret", store.TestAccount) })

		r.setAPIKey(api, apiKey)
		assert.Contains(t, r.backfillFails(), unknownScopeText)
	})
}

func TestEachListedEventIsCheckedForItsScope(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.setAPIKey(api, "sk_withoutMode")
		r.receive(nil, formatStripeEvent("evt_seen", liveFields))
		expected := formatStripeEvent("evt_live", liveFields)
		api.AddBody(expected)
		api.AddBody(formatStripeEvent("evt_connected", connectFields))
		api.AddBody(formatStripeEvent("evt_no_mode", `"livemode":null`))
		outcome := r.backfill(lastDay())
		assert.Equal(t, []int{1, 1, 1}, []int{outcome.Admitted, outcome.Foreign, outcome.Missing})

		// A key of the other mode is refused even if its events are all filtered.
		r.Endpoint.Livemode = new(true)
		api.AddBody(formatStripeEvent("evt_test", testFields))
		assert.Contains(t, r.backfillFails(), "api_key lists test events")
		assert.Equal(t, []string{expected}, r.backfilledBodies())
	})
}

func TestRefusedPeriodicBackfillSkipsNoPeriod(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.setAPIKey(api, apiKey)
		missed := api.Add("evt_missed", "charge.succeeded", ago(time.Hour))
		r.startPeriodic()
		pass(3 * every)
		require.NotNil(t, r.Failure())
		require.ErrorIs(t, r.Failure().Err, ErrScope)

		r.receive(nil, formatStripeEvent("evt_test", testFields))
		pass(every)
		assert.Nil(t, r.Failure())
		assert.Equal(t, []string{missed}, r.backfilledBodies())
	})
}

func TestRefreshWarnsOnceOfATestKeyForLiveEvents(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		body := strings.Replace(api.Add("1", "charge.updated", time.Now()), testFields, liveFields, 1)
		for range 2 {
			refreshed, err := r.Source.(Refresher).Refresh(r.Ctx, new(event.Event), []byte(body))
			require.NoError(t, err)
			assert.Nil(t, refreshed)
		}
		assert.Equal(t, 1, r.timesLogged("live events are not refreshed, because api_key is a test key"))
	})
}
