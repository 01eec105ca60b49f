package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fromLinear(at time.Time) request {
	body := fmt.Sprintf(`{"type": "Issue", "webhookTimestamp": %d, "action": "create"}`, at.UnixMilli())
	return postJSON(body).withHeader("Linear-Signature", hexMAC(body)).withHeader("Linear-Delivery", "delivery-1")
}

func TestLinearRetryIsTakenOnceAndGetsThePresentTime(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "linear")

	s.expect(accepted, fromLinear(time.Now().Add(-7*time.Hour)))
	s.expect(duplicate, fromLinear(time.Now()))

	d := app.next()
	signedAt := time.UnixMilli(decodeJSON[struct{ WebhookTimestamp int64 }](t, string(d.body)).WebhookTimestamp)
	assert.WithinDuration(t, time.Now(), signedAt, waitTimeout)
	assert.Equal(t, string(fromLinear(signedAt).body), string(d.body))
	assert.Equal(t, hexMAC(string(d.body)), d.Header.Get("Linear-Signature"))
}

func TestMailgunEventGetsThePresentTime(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "mailgun")

	s.expect(accepted, fromMailgun("token", "id", time.Now().Add(-time.Hour)))

	d := app.next()
	signedAt := time.Unix(decodeJSON[struct {
		Signature struct {
			Timestamp int64 `json:",string"`
		}
	}](t, string(d.body)).Signature.Timestamp, 0)
	assert.WithinDuration(t, time.Now(), signedAt, waitTimeout)
	assert.Equal(t, string(fromMailgun("token", "id", signedAt).body), string(d.body))
}

func TestSendGridIsInlineUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	require.NoError(t, err)
	const body = `[{"sg_event_id":"1","event":"delivered"}]`
	sum := sha256.Sum256([]byte("1800000000" + body))
	signature, err := ecdsa.SignASN1(rand.Reader, key, sum[:])
	require.NoError(t, err)
	r := postJSON(body).withHeader("X-Twilio-Email-Event-Webhook-Timestamp", "1800000000").
		withHeader("X-Twilio-Email-Event-Webhook-Signature", base64.StdEncoding.EncodeToString(signature))

	for option, outcome := range map[string]string{"": fromApp, "inline off": accepted} {
		s, _ := startProviderWith(t, "sendgrid", base64.StdEncoding.EncodeToString(public), option)
		s.expect(outcome, r)
	}
}

func TestZoomRetryMayKeepItsFirstTime(t *testing.T) {
	t.Parallel()
	s, _ := startProvider(t, "zoom")
	sentAgo := func(age time.Duration) request {
		const body = `{"event":"meeting.started"}`
		at := unixText(time.Now().Add(-age))
		return postJSON(
			body,
		).withHeader(
			"X-Zm-Request-Timestamp",
			at,
		).withHeader(
			"X-Zm-Signature",
			"v0="+hexMAC("v0:"+at+":"+body),
		)
	}
	s.expect(accepted, sentAgo(86*time.Minute))
	s.expect("401 stale_timestamp", sentAgo(3*time.Hour))
}
