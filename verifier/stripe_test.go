package verifier_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v87/webhook"

	"github.com/caddy-postern/postern/verifier"
)

func newStripe(t testing.TB, options verifier.Options) (*verifier.Verifier, error) {
	t.Helper()
	provider, err := verifier.Lookup("Stripe")
	require.NoError(t, err)
	return verifier.New(provider, options)
}

func stripeWith(t testing.TB, secrets ...verifier.Secret) *verifier.Verifier {
	t.Helper()
	checker, err := newStripe(t, verifier.Options{Secrets: secrets})
	require.NoError(t, err)
	return checker
}

func TestStripeSignaturesPassTheSDK(t *testing.T) {
	signer := stripeWith(t, verifier.Secret{Value: "whsec_old"}, verifier.Secret{Value: " whsec_new\r\n"})
	request := signer.Provider().Sample(verifier.SampleEvent{ID: "evt_1", Created: time.Now()})
	request.Header.Set("Stripe-Signature", "t=1,v1=00,v0=00")
	signer.Sign(request, "", signer.Keys(), time.Now())

	header := request.Header.Get("Stripe-Signature")
	assert.Regexp(t, `^t=\d+(,v1=[0-9a-f]{64}){2}$`, header, "WooCommerce accepts only this form")
	require.NoError(t, webhook.ValidatePayload(request.Body, header, "whsec_old"))
	require.NoError(t, webhook.ValidatePayload(request.Body, header, "whsec_new"))
}

func TestStripeRefusals(t *testing.T) {
	checker := stripeWith(t, verifier.Secret{Value: "whsec_a"})
	now, body := time.Unix(1_800_000_000, 900_000_000), []byte(`{"id":"evt_1","type":"a"}`)
	signed := func(age time.Duration, secret string) string {
		return webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: body, Secret: secret, Timestamp: now.Add(-age)}).Header
	}
	for name, c := range map[string]struct {
		header string
		reason verifier.Reason
		skew   time.Duration
	}{
		"absent":              {"", verifier.MissingHeader, 0},
		"v0 alone":            {strings.Replace(signed(0, "whsec_a"), "v1", "v0", 1), verifier.MalformedHeader, 0},
		"two times":           {signed(0, "whsec_a") + ",t=1", verifier.MalformedHeader, 0},
		"too many signatures": {signed(0, "whsec_a") + strings.Repeat(",v1=00", verifier.MaxSignatures), verifier.MalformedHeader, 0},
		"old and forged":      {signed(time.Hour, "whsec_b"), verifier.SignatureMismatch, 0},
		"old":                 {signed(301*time.Second, "whsec_a"), verifier.StaleTimestamp, 301 * time.Second},
		"ahead":               {signed(-301*time.Second, "whsec_a"), verifier.StaleTimestamp, -301 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := checker.Verify(&verifier.Request{Header: http.Header{"Stripe-Signature": {c.header}}, Body: body}, now)
			var refusal *verifier.Refusal
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, c.reason, refusal.Reason)
			assert.Equal(t, c.skew, refusal.Skew)
		})
	}
}

func TestStripeSecretMistakes(t *testing.T) {
	for value, cause := range map[string]string{
		" \n":                    "empty",
		"sk_live_private":        "API key",
		`"whsec_private"`:        "no quotes",
		"whsec_private\nwhsec_b": "several lines",
		"whsec_private live":     "space",
	} {
		_, err := newStripe(t, verifier.Options{Secrets: []verifier.Secret{{Value: value}}})
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "private")
	}
	_, err := newStripe(t, verifier.Options{Secrets: []verifier.Secret{{Value: "whsec_a", Label: "live"}, {Value: "whsec_a", Label: "test"}}})
	require.ErrorContains(t, err, "same value")
}

func TestKeysPrintOnlyTheirNames(t *testing.T) {
	checker := stripeWith(t, verifier.Secret{Value: "whsec_a", Label: "live"}, verifier.Secret{Value: "whsec_b", Label: "live"},
		verifier.Secret{Value: "whsec_c", Label: "test"}, verifier.Secret{Value: "whsec_d"})
	assert.Equal(t, "[live#1 live#2 test #4]", fmt.Sprintf("%+v", checker.Keys()))
}

func TestStripeOrderKey(t *testing.T) {
	checker := stripeWith(t, verifier.Secret{Value: "whsec_a"})
	for rest, expected := range map[string]string{
		`"data":{"object":{"id":"pi_1","customer":"cus_1"}}`:        "cus_1",
		`"data":{"object":{"id":"pi_1","customer":{"id":"cus_1"}}}`: "cus_1",
		`"data":{"object":{"id":"pi_1","customer":null}}`:           "pi_1",
		`"related_object":{"id":"mtr_1"}`:                           "mtr_1",
		`"data":{"object":{}}`:                                      "",
	} {
		envelope, err := checker.Envelope(&verifier.Request{Body: []byte(`{"id":"evt_1","type":"a",` + rest + `}`)}, verifier.Proof{})
		require.NoError(t, err)
		assert.Equal(t, expected, envelope.OrderKey, rest)
	}
}

func TestStripeEnvelopeRefusals(t *testing.T) {
	checker := stripeWith(t, verifier.Secret{Value: "whsec_a"})
	long := strings.Repeat("x", verifier.MaxIDLength+1)
	for _, body := range []string{"order 1", `[]`, `{"type":"a"}`, `{"id":"evt_1"}`, `{"id":"` + long + `","type":"a"}`} {
		_, err := checker.Envelope(&verifier.Request{Body: []byte(body)}, verifier.Proof{})
		require.ErrorContains(t, err, string(verifier.MalformedEnvelope), body)
	}
}
