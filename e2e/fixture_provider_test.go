package e2e

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The requests here are signed from each provider's documentation, and share no
// code with the product.

const (
	outcomeHeader = "Postern-Outcome"
	formType      = "application/x-www-form-urlencoded"
	// trustLoopback is the global option that makes the test a trusted proxy.
	trustLoopback = "servers {\ntrusted_proxies static 127.0.0.1/32\n}"
)

// standardSecret is a Standard Webhooks secret, whose key is mainSecret's value.
var standardSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(mainSecret.value()))

var discordKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func discordPublicKey() string { return hex.EncodeToString(discordKey[ed25519.SeedSize:]) }

// startProvider runs an app, and a provider's endpoint at hookPath that has
// mainSecret and delivers to it.
func startProvider(t *testing.T, provider string, options ...string) (*server, *app) {
	t.Helper()
	return startProviderWith(t, provider, mainSecret.value(), options...)
}

// startProviderWith is like startProvider for a secret of another form.
func startProviderWith(t *testing.T, provider, secretValue string, options ...string) (*server, *app) {
	t.Helper()
	app := startApp(t)
	return startServer(t, providerEndpoint(t, provider, secretValue, app.target(), lines(options...))), app
}

func providerEndpoint(t *testing.T, provider, secretValue string, options ...string) string {
	t.Helper()
	file := writeFile(t, t.TempDir(), "secret", secretValue)
	return block("postern "+hookPath+" "+provider, "secret {file."+file+"}", lines(options...))
}

// savePublished gives the server a list of Stripe's addresses. Call it before the
// start: a fresh list is what keeps the server from fetching one.
func (s *server) savePublished(addresses ...string) {
	s.t.Helper()
	dir := filepath.Join(s.DataDir(), "caddy", "postern-addresses")
	require.NoError(s.t, os.MkdirAll(dir, 0o700))
	list, err := json.Marshal(addresses)
	require.NoError(s.t, err)
	writeFile(s.t, dir, "stripe.json", string(list))
}

// expectBody requires that the next request has the body of r.
func (a *app) expectBody(r request) *delivery {
	a.t.Helper()
	d := a.next()
	require.Equal(a.t, string(r.body), string(d.body))
	return d
}

// expectNoEvents requires that nothing was stored, or given to the app inline.
func (s *server) expectNoEvents(app *app) {
	s.t.Helper()
	require.Empty(s.t, s.list().Events)
	require.Empty(s.t, app.arrivals)
}

func mac(algorithm func() hash.Hash, key, message string) []byte {
	h := hmac.New(algorithm, []byte(key))
	h.Write([]byte(message))
	return h.Sum(nil)
}

func hexMACBy(key, message string) string { return hex.EncodeToString(mac(sha256.New, key, message)) }

// hexMAC and base64MAC are HMAC-SHA256 under mainSecret.
func hexMAC(message string) string { return hexMACBy(mainSecret.value(), message) }

func base64MAC(message string) string {
	return base64.StdEncoding.EncodeToString(mac(sha256.New, mainSecret.value(), message))
}

func unixText(at time.Time) string { return strconv.FormatInt(at.Unix(), 10) }

func postJSON(body string) request {
	return request{
		method: http.MethodPost,
		path:   hookPath,
		header: http.Header{"Content-Type": {"application/json"}},
		body:   []byte(body),
	}
}

func postForm(body string) request { return postJSON(body).withHeader("Content-Type", formType) }

func fromGitHub(deliveryID, body string) request {
	return postJSON(body).
		withHeader("X-Hub-Signature-256", "sha256="+hexMAC(body)).
		withHeader("X-GitHub-Delivery", deliveryID).
		withHeader("X-GitHub-Event", "push")
}

func fromSlack(r request, at time.Time) request {
	return r.withHeader("X-Slack-Request-Timestamp", unixText(at)).
		withHeader("X-Slack-Signature", "v0="+hexMAC("v0:"+unixText(at)+":"+string(r.body)))
}

func fromStandardWebhooks(id, body string, at time.Time) request {
	return postJSON(body).
		withHeader("Webhook-Id", id).
		withHeader("Webhook-Timestamp", unixText(at)).
		withHeader("Webhook-Signature", "v1,"+base64MAC(id+"."+unixText(at)+"."+body))
}

func fromDiscord(body string) request {
	now := unixText(time.Now())
	return postJSON(body).
		withHeader("X-Signature-Timestamp", now).
		withHeader("X-Signature-Ed25519", hex.EncodeToString(ed25519.Sign(discordKey, []byte(now+body))))
}

func fromXero(body string) request {
	return postJSON(body).withHeader("X-Xero-Signature", base64MAC(body))
}

func fromMailgun(token, eventID string, at time.Time) request {
	return postJSON(
		fmt.Sprintf(
			`{"signature":{"timestamp":%q,"token":%q,"signature":%q},"event-data":{"id":%q,"event":"delivered"}}`,
			unixText(at),
			token,
			hexMAC(unixText(at)+token),
			eventID,
		),
	)
}

func twilioSignature(calledURL string, form url.Values) string {
	message := calledURL
	for _, name := range slices.Sorted(maps.Keys(form)) {
		message += name + form.Get(name)
	}
	return base64.StdEncoding.EncodeToString(mac(sha1.New, mainSecret.value(), message))
}

func fromTwilio(calledURL string, form url.Values) request {
	return postForm(form.Encode()).withHeader("X-Twilio-Signature", twilioSignature(calledURL, form))
}

func messageStatus(status string) url.Values {
	return url.Values{"MessageSid": {"SM1"}, "MessageStatus": {status}}
}

// jwtFor is an HS256 token under mainSecret that has the body's hash in a claim.
func jwtFor(body, claim string) string {
	encode := base64.RawURLEncoding.EncodeToString
	input := encode(
		[]byte(`{"alg":"HS256"}`),
	) + "." + encode(
		fmt.Appendf(nil, `{"iss":"acme","sub":"kept",%q:"%x"}`, claim, sha256.Sum256([]byte(body))),
	)
	return input + "." + encode(mac(sha256.New, mainSecret.value(), input))
}

// claimsUnder requires that the secret signed an HS256 token, and returns its claims.
func claimsUnder(t *testing.T, s secret, token string) string {
	t.Helper()
	parts := strings.Split(token, ".")
	require.Len(t, parts, 3)
	require.Equal(t, base64.RawURLEncoding.EncodeToString(mac(sha256.New, s.value(), parts[0]+"."+parts[1])), parts[2])
	claims, err := base64.RawURLEncoding.DecodeString(parts[1])
	require.NoError(t, err)
	return string(claims)
}
