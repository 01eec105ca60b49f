package e2e

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v87/webhook"
)

// signedByStripeGo has the SDK write the whole header.
func signedByStripeGo(e event, scheme string) request {
	signed := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{
		Payload: e.body(), Secret: mainSecret.value(), Scheme: scheme,
	})
	return e.request().withHeader(signatureHeader, signed.Header)
}

func TestEventSignedByStripeGoIsDelivered(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	e := newEvent("evt_1")

	a := s.expect(accepted, signedByStripeGo(e, "v1"))

	app.expect(e)
	s.logged(match{
		"msg": "event received", "outcome": "accepted",
		"endpoint": "stripe", "event_id": e.id, "request_id": a.reply.RequestID,
	})
	s.logged(match{"msg": "event delivered", "endpoint": "stripe", "event_id": e.id})
}

func TestForgeriesAreRefusedAndAGoodCopyStillArrives(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t,
		endpoint(app.target()),
		endpointAt("/other", "name other", otherSecret.option(), app.target()))
	e := newEvent("evt_1")
	changed := e.request()
	changed.body = bytes.Replace(changed.body, []byte(`"amount_refunded": 0`), []byte(`"amount_refunded": 1`), 1)

	for _, forgery := range []struct {
		name, reason string
		request      request
	}{
		{"one changed byte", "signature_mismatch", changed},
		{"another endpoint's secret", "signature_mismatch", e.request().signedBy(otherSecret)},
		{"v0 only", "malformed_header", signedByStripeGo(e, "v0")},
		{"310 s old", "stale_timestamp", e.request().signedAt(time.Now().Add(-310*time.Second), mainSecret)},
		{"310 s ahead", "stale_timestamp", e.request().signedAt(time.Now().Add(310*time.Second), mainSecret)},
		{"old and wrong", "signature_mismatch", e.request().signedAt(time.Now().Add(-time.Hour), otherSecret)},
	} {
		a := s.send(forgery.request)
		require.Equal(t, "401 "+forgery.reason, a.outcome(), forgery.name)
		s.logged(
			match{
				"msg":        "request refused",
				"endpoint":   "stripe",
				"reason":     forgery.reason,
				"request_id": a.reply.RequestID,
			},
		)
	}

	s.accept(e)
	app.expect(e)
	s.expectNothingMore(app)
}

func TestStaleRefusalLogsTheClockDifference(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t, "tolerance 1m")
	r := newEvent("evt_1").request()

	var skews []float64
	for _, offset := range []time.Duration{-200 * time.Second, 200 * time.Second} {
		a := s.expect("401 stale_timestamp", r.signedAt(time.Now().Add(offset), mainSecret))
		line := s.logged(match{"request_id": a.reply.RequestID, "signature_valid": "true"})
		skew, err := strconv.ParseFloat(line.Field("skew_seconds"), 64)
		require.NoError(t, err)
		assert.InDelta(t, 200, max(skew, -skew), waitTimeout.Seconds())
		assert.NotContains(t, a.body, "skew", "the diagnosis is for the log alone")
		skews = append(skews, skew)
	}
	assert.Negative(t, skews[0]*skews[1], "the sign tells old from ahead")
}
