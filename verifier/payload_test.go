package verifier_test

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/jsonpick"
	"github.com/caddy-postern/postern/internal/testing/vectors"
	"github.com/caddy-postern/postern/verifier"
)

const pushPayload = `{"ref":"refs/heads/main","after":"abc","repository":{"id":1,"full_name":"a/b & c"}}`

func newPayloadForm(payload string) *verifier.Request {
	return post("payload="+url.QueryEscape(payload), "Content-Type", "application/x-www-form-urlencoded")
}

func newPayloadQuery(payload string) *verifier.Request {
	address := "https://shop.example/hook?payload=" + url.QueryEscape(payload)
	return &verifier.Request{Method: http.MethodGet, URL: address, Header: http.Header{}}
}

func compressRequest(t *testing.T, request *verifier.Request) *verifier.Request {
	t.Helper()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(request.Body)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	request.Body = compressed.Bytes()
	request.Header.Set("Content-Encoding", "gzip")
	return request
}

func newOrderedVerifier(t *testing.T, name string, orderBy ...string) *verifier.Verifier {
	t.Helper()
	// No test account can sign for PayPal, whose secret is any webhook ID.
	account := vectors.Account{Secret: "webhook ID"}
	if name != "paypal" {
		account = accountAt(t, name)
	}
	checker, err := verifier.New(lookup(t, name), verifier.Options{
		Secrets:  []verifier.Secret{{Value: account.Secret}},
		Settings: account.Settings,
		OrderBy:  orderBy,
	})
	require.NoError(t, err)
	return checker
}

func readEnvelope(t *testing.T, checker *verifier.Verifier, request *verifier.Request) *verifier.Envelope {
	t.Helper()
	envelope, err := checker.Envelope(request, verifier.Proof{})
	require.NoError(t, err)
	return envelope
}

func TestPayloadIsTheWrappedJSONOrTheBody(t *testing.T) {
	for _, c := range []struct {
		name, provider string
		request        *verifier.Request
		expected       string
	}{
		{"JSON", "github", post(pushPayload), pushPayload},
		{"form", "github", newPayloadForm(pushPayload), pushPayload},
		{"gzipped form", "github", compressRequest(t, newPayloadForm(pushPayload)), pushPayload},
		{"form labelled as JSON", "github", post("payload=%7B%7D", "Content-Type", "application/json"), "{}"},
		{"JSON labelled as a form", "github", postForm(`{"a":"&payload=1&"}`), `{"a":"&payload=1&"}`},
		{"JSON", "gitea", post(pushPayload), pushPayload},
		{"gzipped JSON", "gitea", compressRequest(t, post(pushPayload)), pushPayload},
		{"form", "gitea", newPayloadForm(pushPayload), pushPayload},
		{"query", "forgejo", newPayloadQuery(pushPayload), pushPayload},
		{"interaction", "slack", newPayloadForm(`{"type":"shortcut"}`), `{"type":"shortcut"}`},
		{"command", "slack", postForm("command=%2Fdeploy"), "command=%2Fdeploy"},
		{"form", "twilio", postForm("MessageStatus=sent"), "MessageStatus=sent"},
		{"form", "mandrill", postForm("mandrill_events=%5B%7B%7D%5D"), "[{}]"},
		{"form without events", "mandrill", postForm("other=1"), "other=1"},
		{"XML", "recurly", post("<paid></paid>"), `{"root":"paid"}`},
		{"object", "brevo", post(`{"event":"opened"}`), `{"event":"opened"}`},
		{"array", "azure-event-grid", post(`[{"id":"1"}]`), `[{"id":"1"}]`},
		{"JSON lines", "auth0", post("{\"a\":1}\n{\"a\":2}\n"), `[{"a":1},{"a":2}]`},
	} {
		t.Run(c.provider+"/"+c.name, func(t *testing.T) {
			payload := newOrderedVerifier(t, c.provider).Payload(c.request)
			assert.Equal(t, c.expected, string(payload))
		})
	}
}

func TestPayloadAndOrderByReadEncodedSamples(t *testing.T) {
	for provider, typePath := range map[string]string{
		"app-store":    "notificationType",
		"braintree":    "kind",
		"dropbox-sign": "event.event_type",
		"mandrill":     "0.event",
		"wix":          "eventType",
	} {
		t.Run(provider, func(t *testing.T) {
			_, sample := sampleOf(t, provider)
			checker := newOrderedVerifier(t, provider, typePath)
			expected := checker.Provider().SampleType

			var picker jsonpick.Picker
			typeSlot := picker.Add(typePath)
			values, err := picker.Pick(checker.Payload(sample))
			require.NoError(t, err)
			assert.Equal(t, expected, values[typeSlot].Text())
			assert.Equal(t, expected, readEnvelope(t, checker, sample).OrderKey)
		})
	}
}

func TestWrappedPayloadHasTheFieldsOfPlainJSON(t *testing.T) {
	for _, c := range []struct {
		provider string
		request  *verifier.Request
	}{
		{"github", newPayloadForm(pushPayload)},
		{"gitea", newPayloadForm(pushPayload)},
		{"gitea", newPayloadQuery(pushPayload)},
		{"forgejo", newPayloadForm(pushPayload)},
	} {
		t.Run(c.provider+"/"+c.request.Method, func(t *testing.T) {
			envelope := readEnvelope(t, newOrderedVerifier(t, c.provider, "ref"), c.request)

			assert.Equal(t, "abc", envelope.ObjectID)
			assert.Equal(t, []string{"a/b & c"}, envelope.Related)
			assert.Equal(t, "refs/heads/main", envelope.OrderKey)
		})
	}
}

func TestSlackInteractionHasATypeAndStaysSynchronous(t *testing.T) {
	envelope := signed(t, verifierFor(t, "slack", "key"), newPayloadForm(`{"type":"view_submission"}`))

	assert.Equal(t, "view_submission", envelope.Type)
	assert.True(t, envelope.Synchronous)
}

func TestOrderByReadsASingleEventWithOrWithoutItsIndex(t *testing.T) {
	for _, path := range []string{"email", "0.email"} {
		envelope := readEnvelope(t, newOrderedVerifier(t, "brevo", path), post(`{"email":"ann@example.com"}`))
		assert.Equal(t, "ann@example.com", envelope.OrderKey, path)
	}
}
