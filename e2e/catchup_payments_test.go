package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
)

func paddleSignature(secretValue, timestamp, body string) string {
	return "ts=" + timestamp + ";h1=" + hexMACBy(secretValue, timestamp+":"+body)
}

func paddleWebhook(body string) request {
	return postJSON(
		body,
	).withHeader(
		"Paddle-Signature",
		paddleSignature(mainSecret.value(), unixText(time.Now()), body),
	)
}

// nextFromPaddle returns the body of the next request, which must be signed with the secret.
func (a *app) nextFromPaddle(signedBy secret) string {
	a.t.Helper()
	d := a.next()
	signature := d.Header.Get("Paddle-Signature")
	timestamp, _, _ := strings.Cut(strings.TrimPrefix(signature, "ts="), ";")
	require.Equal(a.t, paddleSignature(signedBy.value(), timestamp, string(d.body)), signature)
	return string(d.body)
}

func TestPaddleBackfillReachesEachTargetOnce(t *testing.T) {
	t.Parallel()
	api, books := apitest.StartPaddle(t, providerKey, otherSecret.value(), mainSecret.value()), startApp(t)
	s, app := startProvider(t, "paddle", apiOptions(api.URL), "events transaction.* subscription.*",
		block("target books", books.target(), "events subscription.*", "sign_with {env."+string(thirdSecret)+"}"))
	add := func(id, kind string) string { return api.Add(mainSecret.value(), id, kind, time.Now()) }
	s.expect(accepted, paddleWebhook(add("evt_seen", "transaction.paid")))
	app.next()
	missing := []string{add("evt_subscription", "subscription.created")}
	for i := range 205 {
		missing = append(missing, add(fmt.Sprint("evt_", i), "transaction.completed"))
	}
	add("evt_unwanted", "payout.paid")
	api.Add(otherSecret.value(), "evt_elsewhere", "transaction.completed", time.Now())
	api.Answer(
		apitest.Reply{},
		apitest.Reply{},
		apitest.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}},
	)

	assert.Contains(t, s.postern("backfill", "paddle", "--since", "1h"), "Backfilled 206 events, of 208")

	var arrived []string
	for range missing {
		arrived = append(arrived, app.nextFromPaddle(mainSecret))
	}
	assert.ElementsMatch(t, missing, arrived)
	assert.Equal(t, missing[0], books.nextFromPaddle(thirdSecret))
	s.expect(duplicate, paddleWebhook(missing[1]))
	assert.Contains(t, s.postern("backfill", "paddle", "--since", "1h"), "Backfilled 0 events")
	assert.Empty(t, books.arrivals)

	api.SetKey("another")
	assert.Contains(t, s.posternFails("backfill", "paddle", "--since", "1h").Stderr, "Paddle refused api_key")
}

func goCardlessBatch(ids ...string) apitest.Batch {
	return apitest.Batch{Secret: mainSecret.value(), At: time.Now(), IDs: ids}
}

func goCardlessWebhook(ids ...string) request {
	body := goCardlessBatch(ids...).Body()
	return postJSON(body).withHeader("Webhook-Signature", hexMAC(body))
}

// expectBatch requires that the next request is a signed batch of these events.
func (a *app) expectBatch(ids ...string) *delivery {
	a.t.Helper()
	d := a.expectBody(goCardlessWebhook(ids...))
	require.Equal(a.t, hexMAC(string(d.body)), d.Header.Get("Webhook-Signature"))
	return d
}

func TestGoCardlessBackfillLosesNoMemberOfABatch(t *testing.T) {
	t.Parallel()
	api := apitest.StartGoCardless(t, providerKey)
	s, app := startProvider(t, "gocardless", apiOptions(api.URL), "backfill_every 1s")
	s.expect(accepted, goCardlessWebhook("EV1"))
	app.expectBatch("EV1")

	api.Answer(apitest.Reply{Status: http.StatusInternalServerError})
	api.Limit(0, time.Now().Add(time.Second))
	api.Add(apitest.Batch{Secret: otherSecret.value(), At: time.Now(), IDs: []string{"EVelsewhere"}, Successful: true})
	api.Add(goCardlessBatch("EV1", "EV2", "EV3"))
	d := app.expectBatch("EV2", "EV3")
	assert.Equal(t, "true", d.Header.Get("Postern-Backfilled"))
	assert.Equal(t, "https://api.gocardless.com", d.Header.Get("Origin"))

	assert.Equal(t, duplicate, s.send(goCardlessWebhook("EV1", "EV2", "EV3")).outcome(), "the provider's own retry")
	assert.Equal(
		t,
		accepted,
		s.send(goCardlessWebhook("EV2", "EV4")).outcome(),
		"it begins with a backfilled event, but has a new one",
	)
	app.expectBatch("EV2", "EV4")
}
