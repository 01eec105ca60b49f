package e2e

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/vectors"
	"github.com/caddy-postern/postern/verifier"
)

var keyring = sync.OnceValues(vectors.NewKeyring)

func accountAt(t *testing.T, name string) vectors.Account {
	t.Helper()
	provider, err := verifier.Lookup(name)
	require.NoError(t, err)
	keys, err := keyring()
	require.NoError(t, err)
	account, err := keys.At(provider)
	require.NoError(t, err)
	return account
}

func asSent(t *testing.T, signed *verifier.Request) request {
	t.Helper()
	called, err := url.Parse(signed.URL)
	require.NoError(t, err)
	return request{method: signed.Method, path: called.RequestURI(), header: signed.Header, body: signed.Body}
}

// withOtherEvent returns a signed request's signature on another event, or nil if
// the provider's signature does not cover what tells the two apart.
func withOtherEvent(signed, other *verifier.Request, scheme verifier.Scheme) *verifier.Request {
	changed := *signed
	switch {
	case scheme.OpenBody || len(scheme.Message) == 0 && scheme.JWT == nil:
		return nil
	case len(scheme.Headers) > 0:
		changed.Body = append(slices.Clone(other.Body), ' ')
	case scheme.JWT != nil:
		cut := func(body []byte) int { return bytes.LastIndexByte(body, '.') }
		changed.Body = slices.Concat(other.Body[:cut(other.Body)], signed.Body[cut(signed.Body):])
	default:
		// Braintree has its event in base64, which a line break leaves the same but its signature does not.
		changed.Body = []byte(
			strings.NewReplacer("evt_1", "evt_2", "bt_payload=", "bt_payload=%0A").Replace(string(signed.Body)),
		)
	}
	return &changed
}

// The samples are signed by the product's own code. The vectors, and the formulas
// in the verifier's tests, show that this is how the providers sign.
func TestEveryProviderDeliversItsSampleAndRefusesTheRest(t *testing.T) {
	t.Parallel()
	// Only PayPal can sign, so it has a test of its own.
	providers := slices.DeleteFunc(verifier.Providers(), func(p *verifier.Provider) bool { return p.Name == "paypal" })
	app, dir := startApp(t), t.TempDir()
	var directives []string
	for _, provider := range providers {
		account := accountAt(t, provider.Name)
		options := []string{"secret {file." + writeFile(t, dir, provider.Name, account.Secret) + "}", app.target()}
		for name, values := range account.Settings {
			options = append(options, name+" "+strings.Join(values, " "))
		}
		directives = append(directives, block("postern /"+provider.Name+" "+provider.Name, options...))
	}
	s := startServer(t, directives...)

	for _, declared := range providers {
		t.Run(declared.Name, func(t *testing.T) {
			account := accountAt(t, declared.Name)
			signer, err := account.Signer(declared)
			require.NoError(t, err)
			provider := signer.Provider()
			sample := func(id string) *verifier.Request {
				r := provider.Sample(verifier.SampleEvent{ID: id, Created: time.Now(), Settings: account.Settings})
				r.URL = s.URL("/" + provider.Name)
				return r
			}
			unsigned, forged, signed := sample("evt_1"), sample("evt_1"), sample("evt_1")
			provider.Forge(forged, time.Now())
			require.NoError(t, signer.SignAsProvider(signed, time.Now()))

			for name, r := range map[string]*verifier.Request{"unsigned": unsigned, "forged": forged, "changed": withOtherEvent(signed, sample("evt_2"), provider.Schemes[0])} {
				if r != nil {
					a := s.send(asSent(t, r))
					require.Equal(t, http.StatusUnauthorized, a.code, "%s: %s", name, a.outcome())
				}
			}
			a := s.send(asSent(t, signed))
			require.Equal(t, 2, a.code/100, a.outcome())

			d := receive(t, app.arrivals, "the sample")
			assert.Equal(t, provider.Name, d.Header.Get("Postern-Endpoint"))
			assert.Equal(t, string(signed.Body), string(d.body))
			_, err = signer.Verify(
				&verifier.Request{
					Method: d.Method,
					URL:    "http://" + d.Host + d.RequestURI,
					Header: d.Header,
					Body:   d.body,
				},
				time.Now(),
			)
			assert.NoError(t, err)
		})
	}
	assert.Empty(t, app.arrivals)
}

func TestListFindsEventsByTheirProvidersIDs(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, endpoint(app.target()),
		block("postern /shopify shopify", mainSecret.option(), app.target()),
		block("postern /gocardless gocardless", mainSecret.option(), app.target()))
	const refund, batch = `{"id":2,"order_id":1}`, `{"events":[{"id":"EV1","links":{"payment":"PM1"}},{"id":"EV2","links":{"mandate":"MD1"}}]}`

	s.expect(accepted, signedRequest([]byte(
		`{"id":"evt_1","type":"payment_method.detached","data":{"object":{"id":"pm_1","customer":null},"previous_attributes":{"customer":"cus_1"}}}`,
	)))
	s.expect(
		accepted,
		postJSON(
			refund,
		).at(
			"/shopify",
		).withHeader(
			"X-Shopify-Topic",
			"refunds/create",
		).withHeader(
			"X-Shopify-Hmac-Sha256",
			base64MAC(refund),
		),
	)
	s.expect(accepted, postJSON(batch).at("/gocardless").withHeader("Webhook-Signature", hexMAC(batch)))

	for id, name := range map[string]string{"cus_1": "stripe", "1": "shopify", "2": "shopify", "MD1": "gocardless"} {
		found := s.list("--object", id).Events
		require.Len(t, found, 1, id)
		assert.Equal(t, name, found[0].Endpoint)
	}
}

func TestEventsOfOneShopifyOrderTakeTurns(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "shopify")
	app.hold()
	send := func(body string) request {
		r := postJSON(body).withHeader("X-Shopify-Topic", "any").withHeader("X-Shopify-Hmac-Sha256", base64MAC(body))
		s.expect(accepted, r)
		return r
	}

	order := app.expectBody(send(`{"id":1}`))
	refund := send(`{"id":2,"order_id":1}`)
	app.expectBody(send(`{"id":3}`)).finish()
	order.finish()
	app.expectBody(refund).finish()
}
