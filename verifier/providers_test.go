package verifier_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"flag"
	"fmt"
	"hash"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/vectors"
	"github.com/caddy-postern/postern/verifier"
)

var b64 = base64.StdEncoding.EncodeToString

func mac(newHash func() hash.Hash, key, message string) []byte {
	sum := hmac.New(newHash, []byte(key))
	sum.Write([]byte(message))
	return sum.Sum(nil)
}

func verifierFor(t testing.TB, name, secret string, settings ...string) *verifier.Verifier {
	t.Helper()
	options := verifier.Options{Secrets: []verifier.Secret{{Value: secret}}, Settings: map[string][]string{}}
	for i := 0; i < len(settings); i += 2 {
		options.Settings[settings[i]] = []string{settings[i+1]}
	}
	checker, err := verifier.New(lookup(t, name), options)
	require.NoError(t, err)
	return checker
}

func post(body string, headers ...string) *verifier.Request {
	request := &verifier.Request{Method: http.MethodPost, URL: "https://shop.example/hook", Header: http.Header{}, Body: []byte(body)}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	return request
}

// signed returns the envelope of a request once the provider has signed it.
func signed(t *testing.T, checker *verifier.Verifier, request *verifier.Request) *verifier.Envelope {
	t.Helper()
	require.NoError(t, checker.SignAsProvider(request, time.Now()))
	envelope, _, err := judge(checker, request, time.Now())
	require.NoError(t, err)
	return envelope
}

func pkcs8[Key any](t testing.TB, key Key) string {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return b64(der)
}

func TestEverySampleVerifiesAndNoForgeryDoes(t *testing.T) {
	for _, provider := range verifier.Providers() {
		if provider.Name == "paypal" {
			continue // only PayPal can sign; see TestPayPal
		}
		t.Run(provider.Name, func(t *testing.T) {
			account := accountAt(t, provider.Name)
			checker, err := account.Signer(provider)
			require.NoError(t, err)
			provider := checker.Provider()
			sample := func(id string) *verifier.Request {
				request := provider.Sample(verifier.SampleEvent{ID: id, Created: time.Now(), Settings: account.Settings})
				request.URL = "https://shop.example/hook"
				return request
			}
			first, again, other := signed(t, checker, sample("a")), signed(t, checker, sample("a")), signed(t, checker, sample("b"))
			assert.Nil(t, first.Reply)
			assert.Contains(t, first.Type, provider.SampleType)
			assert.Equal(t, provider.Facts().Duplicates == "never", first.Keys == nil || first.Synchronous)
			if first.Keys != nil {
				assert.NotEqual(t, first.Keys, other.Keys)
			}
			assert.Equal(t, first.Keys, again.Keys)
			assert.False(t, first.MissingID)
			assert.Equal(t, provider.AlwaysSynchronous, first.Synchronous)

			forged := sample("a")
			provider.Forge(forged, time.Now())
			_, _, err = judge(checker, forged, time.Now())
			require.ErrorContains(t, err, string(verifier.SignatureMismatch))
		})
	}
}

var anotherKeysOrJWT = regexp.MustCompile(`[=,]00[, ]|Signature-2|eyJ`)

// These have no vectors, so each signature is worked out here from the provider's docs.
func TestSchemesWithoutVectors(t *testing.T) {
	const body, key, when = `{"a":1}`, "k:ey", "2026-01-01T00:00:00Z"
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	const seconds, millis, date = "1767225600", "1767225600000", "Thu, 01 Jan 2026 00:00:00 GMT"
	sum, hexOf := mac(sha256.New, key, body), hex.EncodeToString
	over := func(message string) string { return hexOf(mac(sha256.New, key, message)) }
	dotted, bodyHash := over(seconds+"."+body), sha256.Sum256([]byte(body))
	for name, headers := range map[string][]string{
		"bitbucket":         {"X-Hub-Signature", "sha256=" + hexOf(sum)},
		"calendly":          {"Calendly-Webhook-Signature", "t=1767225600,v1=" + hexOf(mac(sha256.New, key, "1767225600."+body))},
		"chargebee":         {"Authorization", "Basic " + b64([]byte(key))},
		"checkout-com":      {"Cko-Signature", hexOf(sum)},
		"docusign":          {"X-DocuSign-Signature-1", b64([]byte("another")), "X-DocuSign-Signature-2", b64(sum)},
		"forgejo":           {"X-Forgejo-Signature", hexOf(sum)},
		"gitea":             {"X-Gitea-Signature", hexOf(sum)},
		"gitlab":            {"X-Gitlab-Token", key},
		"intercom":          {"X-Hub-Signature", "sha1=" + hexOf(mac(sha1.New, key, body))},
		"lemon-squeezy":     {"X-Signature", hexOf(sum)},
		"pagerduty":         {"X-PagerDuty-Signature", "v1=00,v1=" + hexOf(sum)},
		"paystack":          {"x-paystack-signature", hexOf(mac(sha512.New, key, body))},
		"postmark":          {"Authorization", "Basic " + b64([]byte(key))},
		"quickbooks":        {"intuit-signature", b64(sum)},
		"sentry":            {"Sentry-Hook-Signature", hexOf(sum)},
		"telegram":          {"X-Telegram-Bot-Api-Secret-Token", key},
		"typeform":          {"Typeform-Signature", "sha256=" + b64(sum)},
		"vercel":            {"x-vercel-signature", hexOf(mac(sha1.New, key, body))},
		"woocommerce":       {"X-WC-Webhook-Signature", b64(sum)},
		"xero":              {"x-xero-signature", b64(sum)},
		"zendesk":           {"X-Zendesk-Webhook-Signature", b64(mac(sha256.New, key, when+body)), "X-Zendesk-Webhook-Signature-Timestamp", when},
		"airwallex":         {"x-timestamp", millis, "x-signature", over(millis + body)},
		"asana":             {"X-Hook-Signature", hexOf(sum)},
		"auth0":             {"Authorization", "Bearer " + key},
		"authorize-net":     {"X-ANET-Signature", "sha512=" + strings.ToUpper(hexOf(mac(sha512.New, key, body)))},
		"azure-event-grid":  {"Authorization", key},
		"bigcommerce":       {"webhook-id", "1", "webhook-timestamp", seconds, "webhook-signature", "v1," + b64(mac(sha256.New, key, "1."+seconds+"."+body))},
		"brevo":             {"Authorization", "Basic " + b64([]byte(key))},
		"btcpay":            {"BTCPay-Sig", "sha256=" + hexOf(sum)},
		"buildkite":         {"X-Buildkite-Signature", "timestamp=" + seconds + ",signature=" + dotted},
		"buildkite/token":   {"X-Buildkite-Token", key},
		"cal-com":           {"X-Cal-Signature-256", hexOf(sum)},
		"circleci":          {"circleci-signature", "v2=00,v1=" + hexOf(sum)},
		"clickup":           {"X-Signature", hexOf(sum)},
		"cloudflare-stream": {"Webhook-Signature", "time=" + seconds + ",sig1=" + dotted},
		"customer-io":       {"X-CIO-Timestamp", seconds, "X-CIO-Signature", over("v0:" + seconds + ":" + body)},
		"dropbox":           {"X-Dropbox-Signature", hexOf(sum)},
		"flutterwave":       {"flutterwave-signature", b64(sum)},
		"flutterwave/v3":    {"verif-hash", key},
		"ghost":             {"X-Ghost-Signature", "sha256=" + over(body+millis) + ", t=" + millis},
		"ghost/older":       {"X-Ghost-Signature", "sha256=" + hexOf(sum) + ", t=" + millis},
		"google-channel":    {"X-Goog-Channel-Token", key},
		"grafana":           {"X-Grafana-Alerting-Signature", hexOf(sum)},
		"heroku":            {"Heroku-Webhook-Hmac-SHA256", b64(sum)},
		"jira":              {"X-Hub-Signature", "sha256=" + hexOf(sum)},
		"klaviyo":           {"Klaviyo-Timestamp", date, "Klaviyo-Signature", over(body + date)},
		"launchdarkly":      {"X-LD-Signature", hexOf(sum)},
		"linkedin":          {"X-LI-Signature", over("hmacsha256=" + body)},
		"mailchimp":         {"X-Mailchimp-Signature", "t=" + seconds + ",v1=" + dotted},
		"monday":            {"Authorization", hs256(key, `{"exp":1767225900}`)},
		"netlify":           {"X-Webhook-Signature", hs256(key, `{"iss":"netlify","sha256":"`+hexOf(bodyHash[:])+`"}`)},
		"nylas":             {"X-Nylas-Signature", hexOf(sum)},
		"okta":              {"Authorization", key},
		"patreon":           {"X-Patreon-Signature", hexOf(mac(md5.New, key, body))},
		"persona":           {"Persona-Signature", "t=" + seconds + ",v1=00 t=" + seconds + ",v1=" + dotted},
		"recurly":           {"recurly-signature", millis + ",00," + over(millis+"."+body)},
		"recurly/xml":       {"Authorization", "Basic " + b64([]byte(key))},
		"revenuecat":        {"Authorization", key},
		"revenuecat/signed": {"X-RevenueCat-Webhook-Signature", "t=" + seconds + ",v1=" + dotted},
		"revolut":           {"Revolut-Request-Timestamp", millis, "Revolut-Signature", "v1=00,v1=" + over("v1."+millis+"."+body)},
		"tailscale":         {"Tailscale-Webhook-Signature", "t=" + seconds + ",v1=" + dotted},
		"tally":             {"Tally-Signature", b64(sum)},
		"tiktok":            {"TikTok-Signature", "t=" + seconds + ",s=" + dotted},
		"trello":            {"X-Trello-Webhook", b64(mac(sha1.New, key, body+"https://shop.example/hook"))},
		"x":                 {"X-Twitter-Webhooks-Signature", "sha256=" + b64(sum)},
		"x/oauth2":          {"X-Twitter-Webhooks-Signature-OAuth2", "sha256=" + b64(sum)},
		"airtable":          {"X-Airtable-Content-MAC", "hmac-sha256=" + hexOf(sum)},
		"microsoft-teams":   {"Authorization", "HMAC " + b64(sum)},
		"squarespace":       {"Squarespace-Signature", hexOf(sum)},
		"twitch": {
			"Twitch-Eventsub-Message-Signature", "sha256=" + hexOf(mac(sha256.New, key, "id"+when+body)),
			"Twitch-Eventsub-Message-Id", "id", "Twitch-Eventsub-Message-Timestamp", when,
		},
	} {
		t.Run(name, func(t *testing.T) {
			provider, _, _ := strings.Cut(name, "/")
			under := func(key string) *verifier.Verifier {
				encode := map[string]func([]byte) string{"airtable": b64, "microsoft-teams": b64, "squarespace": hexOf}[provider]
				if encode != nil {
					key = encode([]byte(key))
				}
				return verifierFor(t, provider, key)
			}
			checker, request := under(key), post(body, headers...)
			_, proof, err := judge(checker, request, now)
			require.NoError(t, err)
			_, _, err = judge(under("other:key"), request, now)
			require.ErrorContains(t, err, string(verifier.SignatureMismatch))

			// The app gets the same form, less any signatures that were another key's.
			checker.Unsign(request.Header, proof.Variant)
			checker.Sign(request, proof.Variant, proof.Keys, now)
			_, _, err = judge(checker, request, now)
			require.NoError(t, err)
			if sent := post(body, headers...).Header; !anotherKeysOrJWT.MatchString(fmt.Sprint(sent)) {
				assert.Equal(t, sent, request.Header)
			}
		})
	}
}

func TestMailgunReadsItsTokenWhereItVerifiedIt(t *testing.T) {
	checker, now := verifierFor(t, "mailgun", "key"), time.Unix(1_800_000_000, 0)
	signature := hex.EncodeToString(mac(sha256.New, "key", "1800000000token"))
	form := "timestamp=1800000000&token=token&signature=" + signature
	var parts bytes.Buffer
	writer := multipart.NewWriter(&parts)
	for name, value := range map[string]string{"timestamp": "1800000000", "token": "token", "signature": signature, "body-plain": strings.Repeat("x", 9000)} {
		require.NoError(t, writer.WriteField(name, value))
	}
	require.NoError(t, writer.Close())

	const formType = "application/x-www-form-urlencoded"
	for name, request := range map[string]*verifier.Request{
		"JSON":       post(`{"signature":{"timestamp":"1800000000","token":"token","signature":"` + signature + `"}}`),
		"subaccount": post(`{"signature":{"timestamp":"1800000000","token":"token","signature":"00","parent-signature":"` + signature + `"}}`),
		"form":       post(form, "Content-Type", formType),
		"multipart":  post(parts.String(), "Content-Type", writer.FormDataContentType()),
		"both":       post(`{"signature":{"token":"fresh","timestamp":1,"timestamp":2},"x":"&`+form+`&"}`, "Content-Type", formType),
	} {
		envelope, _, err := judge(checker, request, now)
		require.NoError(t, err, name)
		assert.Equal(t, "token", envelope.Token, name)
	}
}

func TestWhatASignatureLeavesOutIsRefused(t *testing.T) {
	const formType = "application/x-www-form-urlencoded"
	gitea, signature := verifierFor(t, "gitea", "key"), hex.EncodeToString(mac(sha256.New, "key", `{"a":1}`))
	payload := "payload=" + url.QueryEscape(`{"a":1}`)
	_, _, err := judge(gitea, post(payload, "Content-Type", formType, "X-Gitea-Signature", signature), time.Now())
	require.NoError(t, err)
	_, _, err = judge(gitea, post(`{"forged":"&`+payload+`&"}`, "Content-Type", formType, "X-Gitea-Signature", signature), time.Now())
	require.ErrorContains(t, err, "more than the one payload")

	twilio := verifierFor(t, "twilio", "key")
	ofURL := b64(mac(sha1.New, "key", "https://shop.example/hook"))
	for _, request := range []*verifier.Request{
		post(`{"forged":1}`, "X-Twilio-Signature", ofURL),
		post("forged=1;", "X-Twilio-Signature", ofURL, "Content-Type", formType),
	} {
		_, _, err = judge(twilio, request, time.Now())
		require.ErrorContains(t, err, string(verifier.SignatureMismatch))
	}

	adyen := verifierFor(t, "adyen", "abcd")
	genuine := adyen.Provider().Sample(verifier.SampleEvent{ID: "psp"})
	signed(t, adyen, genuine)
	for _, twice := range []string{`"success":"false","success"`, `"SUCCESS":"false","success"`, `"originalReference":["forged"],"success"`} {
		_, _, err = judge(adyen, post(strings.Replace(string(genuine.Body), `"success"`, twice, 1)), time.Now())
		require.Error(t, err, twice)
	}
}

func TestAnotherReadingOfASignedRequestIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		provider string
		change   func(*verifier.Request)
	}{
		"a digit moved from the time": {"cloudinary", func(r *verifier.Request) {
			at := r.Header.Get("X-Cld-Timestamp")
			r.Body, r.Header["X-Cld-Timestamp"] = append(r.Body, at[0]), []string{at[1:]}
		}},
		"the time moved to an older form's body": {"ghost", func(r *verifier.Request) {
			_, at, _ := strings.Cut(r.Header.Get("X-Ghost-Signature"), "t=")
			r.Body = append(r.Body, at...)
		}},
		"a second payload":              {"braintree", func(r *verifier.Request) { r.Body = append(r.Body, "&bt%5Fpayload=forged"...) }},
		"a second data.id":              {"mercado-pago", func(r *verifier.Request) { r.URL += "&data.id=forged" }},
		"a second data":                 {"mercado-pago", func(r *verifier.Request) { r.Body = append([]byte(`{"data":{"id":"forged"},`), r.Body[1:]...) }},
		"a query that cannot be parsed": {"plivo", func(r *verifier.Request) { r.URL += "?forged=1;" }},
		"a field that cannot be parsed": {"mandrill", func(r *verifier.Request) { r.Body = append(r.Body, "&forged=%"...) }},
		"a repeated header":             {"contentful", func(r *verifier.Request) { r.Header.Add("X-Contentful-Timestamp", "1") }},
		"a member with no token":        {"microsoft-graph", func(r *verifier.Request) { r.Body = bytes.Replace(r.Body, []byte("}]"), []byte("},{}]"), 1) }},
		"a token beside a wrong signature": {"flutterwave", func(r *verifier.Request) {
			r.Header = http.Header{"Flutterwave-Signature": {"AAAA"}, "Verif-Hash": {accountAt(t, "flutterwave").Secret}}
		}},
		"a second token in the body": {"app-store", func(r *verifier.Request) { r.Body = append([]byte(`{"SignedPayload":"forged",`), r.Body[1:]...) }},
	} {
		t.Run(name, func(t *testing.T) {
			checker, request := sampleOf(t, c.provider)
			signed(t, checker, request)
			c.change(request)
			_, _, err := judge(checker, request, time.Now())
			require.Error(t, err)
		})
	}
}

var keyring = sync.OnceValues(vectors.NewKeyring)

func accountAt(t testing.TB, name string) vectors.Account {
	t.Helper()
	keys, err := keyring()
	require.NoError(t, err)
	account, err := keys.At(lookup(t, name))
	require.NoError(t, err)
	return account
}

// sampleOf returns an unsigned sample, and a verifier that can sign it.
func sampleOf(t testing.TB, name string) (*verifier.Verifier, *verifier.Request) {
	t.Helper()
	account := accountAt(t, name)
	checker, err := account.Signer(lookup(t, name))
	require.NoError(t, err)
	request := checker.Provider().Sample(verifier.SampleEvent{ID: "1", Settings: account.Settings})
	request.URL = "https://shop.example/hook"
	return checker, request
}

func TestGrafanaSignsTheTimeOnceItHasAHeader(t *testing.T) {
	checker, now := verifierFor(t, "grafana", "key", "signature_header", "X-Sig", "timestamp_header", "X-Time"), time.Unix(1_800_000_000, 0)
	request := post("{}", "X-Time", "1800000000", "X-Sig", hex.EncodeToString(mac(sha256.New, "key", "1800000000:{}")))
	_, _, err := judge(checker, request, now)
	require.NoError(t, err)
	_, _, err = judge(checker, request, now.Add(time.Hour))
	require.ErrorContains(t, err, string(verifier.StaleTimestamp))
	assert.False(t, lookup(t, "grafana").SignsTime(), "one endpoint's settings must not change another's provider")
}

func TestMandrillSignsItsURLAndForm(t *testing.T) {
	const events = `[{"event":"send","_id":"a"},{"event":"open","_id":"b"}]`
	request := post("mandrill_events="+url.QueryEscape(events), "Content-Type", "application/x-www-form-urlencoded",
		"X-Mandrill-Signature", b64(mac(sha1.New, "key", "https://shop.example/hookmandrill_events"+events)))
	envelope, _, err := judge(verifierFor(t, "mandrill", "key"), request, time.Now())
	require.NoError(t, err)
	assert.Equal(t, []string{"send", "open"}, envelope.Types)
	assert.Equal(t, []string{"a", "b"}, envelope.Related)

	_, err = verifier.New(lookup(t, "mandrill"), verifier.Options{Secrets: []verifier.Secret{{Value: "test-webhook"}}})
	require.ErrorContains(t, err, "everyone knows")
}

func TestTheIDComesFromTheSchemeThatPassed(t *testing.T) {
	request := post(`{}`, "Webhook-Id", "real")
	signed(t, verifierFor(t, "standard-webhooks", "whsec_c2VjcmV0"), request)
	request.Header.Set("Svix-Id", "forged")
	envelope, _, err := judge(verifierFor(t, "svix", "whsec_c2VjcmV0"), request, time.Now())
	require.NoError(t, err)
	assert.Equal(t, []string{"real"}, envelope.Keys)
}

func TestEachSchemeTriesEverySpellingOfTheURL(t *testing.T) {
	twilio := verifierFor(t, "twilio", "key")
	for variant, newHash := range map[string]func() hash.Hash{"": sha1.New, "sha256": sha256.New} {
		for _, spelling := range []string{
			"https://shop.example/hook?a=b+c", "https://shop.example:443/hook?a=b+c",
			"https://shop.example/hook?a=b%20c", "https://shop.example:443/hook?a=b%20c",
		} {
			request := postForm("y=2&x=1&y=1&y=2")
			request.Header.Set("X-Twilio-Signature", b64(mac(newHash, "key", spelling+"x1y1y2")))
			proof, err := twilio.Verify(request, time.Now())
			require.NoError(t, err, spelling)
			assert.Equal(t, variant, proof.Variant)
			assert.Equal(t, spelling, proof.URL)
		}
	}
}

func TestABatchListsEachTypeOnceInOrder(t *testing.T) {
	envelope := signed(t, verifierFor(t, "line", "key"), post(`{"events":[{"type":"b"},{"type":"a"},{"type":"b"}]}`))
	assert.Equal(t, []string{"b", "a"}, envelope.Types)
}

func TestWhatIsTheSameEvent(t *testing.T) {
	for name, c := range map[string]struct {
		provider      string
		first, second *verifier.Request
		same          bool
	}{
		"a GitHub redelivery":    {"github", post("{}", "X-GitHub-Delivery", "1"), post("{}", "X-GitHub-Delivery", "1"), true},
		"an ID with a new body":  {"github", post("{}", "X-GitHub-Delivery", "1"), post("[]", "X-GitHub-Delivery", "1"), false},
		"a body with a new ID":   {"github", post("{}", "X-GitHub-Delivery", "1"), post("{}", "X-GitHub-Delivery", "2"), false},
		"a body with no ID":      {"github", post("{}"), post("{}"), false},
		"a HubSpot retry":        {"hubspot", post(`[{"eventId":1,"attemptNumber":0}]`), post(`[{"eventId":1,"attemptNumber":1}]`), true},
		"a shared HubSpot ID":    {"hubspot", post(`[{"eventId":1,"objectId":1}]`), post(`[{"eventId":1,"objectId":2}]`), false},
		"a member without an ID": {"line", post(`{"events":[{"webhookEventId":"1"},{}]}`), post(`{"events":[{"webhookEventId":"1"},{}]}`), false},
		"a byte order mark":      {"mollie", post(`{"id":"1"}`), post("\ufeff" + `{"id":"1"}`), true},
		"IDs that are not UTF-8": {"mollie", post("{\"id\":\"evt_\xff\"}"), post("{\"id\":\"evt_\xfe\"}"), false},
		"half a surrogate pair":  {"mollie", post(`{"id":"evt_\ud800"}`), post(`{"id":"evt_\ufffd"}`), false},
		"a BTCPay retry":         {"btcpay", post(`{"deliveryId":"1","originalDeliveryId":"1"}`), post(`{"deliveryId":"2","originalDeliveryId":"1"}`), true},
		"a Nylas retry":          {"nylas", post(`{"id":"1","webhook_delivery_attempt":1}`), post(`{"id":"1","webhook_delivery_attempt":2}`), true},
		"Auth0 in two layouts":   {"auth0", post(`[{"log_id":"1"},{"log_id":"2"}]`), post("{\"log_id\":\"1\"}\n{\"log_id\":\"2\"}\n"), true},
		"a shared Event Grid ID": {"azure-event-grid", post(`{"id":"1","source":"a"}`), post(`{"id":"1","source":"b"}`), false},
		"a Recurly object twice": {"recurly", post(`{"id":"1"}`), post(`{"id":"1"}`), false},
		"a Dropbox ping":         {"dropbox", post(`{"list_folder":{"accounts":["a"]}}`), post(`{"list_folder":{"accounts":["a"]}}`), false},
		"a Grafana alert":        {"grafana", post(`{"status":"firing"}`), post(`{"status":"firing"}`), false},
		"a Patreon pledge":       {"patreon", post(`{"data":{"id":"1"}}`), post(`{"data":{"id":"1"}}`), false},
		"a QStash job":           {"qstash", post(`{}`, "Upstash-Message-Id", "1"), post(`{}`, "Upstash-Message-Id", "2"), false},
		"a Meta change":          {"meta", post(`{"entry":[{"changed_fields":[]}]}`), post(`{"entry":[{"changed_fields":[]}]}`), false},
	} {
		checker := verifierFor(t, c.provider, "key")
		first, second := signed(t, checker, c.first), signed(t, checker, c.second)
		assert.Equal(t, c.same, first.Keys != nil && assert.ObjectsAreEqual(first.Keys, second.Keys), name)
	}
}

func TestRequestsThatNeedTheAppsAnswer(t *testing.T) {
	const formType = "application/x-www-form-urlencoded"
	for _, c := range []struct {
		provider string
		request  *verifier.Request
		want     bool
	}{
		{"slack", post("command=%2Flookup"), true},
		{"slack", post(`{"event_id":"1"}`, "Content-Type", formType), false},
		{"twilio", post("CallSid=1&CallStatus=ringing", "Content-Type", formType), true},
		{"twilio", post("Body=hi&SmsStatus=received", "Content-Type", formType), true},
		{"twilio", post("MessageStatus=sent", "Content-Type", formType), false},
		{"twilio", post("CallbackSource=call-progress-events", "Content-Type", formType), false},
		{"adyen-platform", post(`{"type":"balancePlatform.authorisation.relayed"}`), true},
		{"adyen-platform", post(`{"paymentInstrumentId":"PI1","purchase":{}}`), true},
		{"adyen-platform", post(`{"type":"balancePlatform.transfer.created"}`), false},
		{"shopify", post(`{"rate":{}}`), true},
		{"shopify", post(`{}`, "X-Shopify-Topic", "orders/create"), false},
		{"whatsapp", post(`{"encrypted_flow_data":"AAAA"}`), true},
		{"whatsapp", post(`{"object":"whatsapp_business_account"}`), false},
		{"hubspot", post(`{"callbackId":"1"}`), true},
		{"hubspot", post(` [{"eventId":1}]`), false},
		{"anthropic", post(`{"type":"prompt","request_id":"1"}`), true},
		{"anthropic", post(`{"type":"event","data":{"type":"session.idled"}}`), false},
		{"lithic", post(`{"event_type":"card_authorization.approval_request"}`), true},
		{"okta", post(`{"eventType":"com.okta.oauth2.tokens.transform","data":{"context":{}}}`), true},
		{"stream", post(`{"message":{"text":"before it is sent"}}`), true},
		{"monday", post(`{"payload":{"inputFields":{}}}`), true},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2"}`), true},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"completed"}`), false},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"ringing"}`), false},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"unanswered"}`), true},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"busy"}`), true},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"timeout"}`), true},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"failed"}`), true},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"rejected"}`), true},
		{"vonage", post(`{"uuid":"1","conversation_uuid":"2","status":"machine"}`), true},
		{"vonage", post(`{"message_uuid":"1","status":"rejected"}`), false},
		{"paystack", post(`{"event":"transferrequest.approval-required","data":{"transfers":[]}}`), true},
		{"paystack", post(`{"reference":"1","amount":100}`), true},
		{"paystack", post(`{"event":"transfer.success"}`), false},
		{"plivo", post("CallUUID=1&CallStatus=ringing&Event=StartApp", "Content-Type", formType), true},
		{"plivo", post("MessageUUID=1&Text=hi", "Content-Type", formType), true},
		{"plivo", post("CallUUID=1&Event=Hangup", "Content-Type", formType), false},
		{"qstash", post(`{}`, "Upstash-Workflow-RunId", "wfr_1"), true},
		{"workos", post(`{"id":"1","object":"authentication_action_context"}`), true},
	} {
		assert.Equal(t, c.want, signed(t, verifierFor(t, c.provider, "abcd"), c.request).Synchronous, "%s %s", c.provider, c.request.Body)
	}
}

func TestUnsignedHandshakes(t *testing.T) {
	meta := verifierFor(t, "meta", "key", "verify_token", "token")
	subscribe := func(token string) *verifier.Request {
		return &verifier.Request{Method: http.MethodGet, URL: "https://shop.example/?hub.mode=subscribe&hub.challenge=42&hub.verify_token=" + token}
	}
	assert.Equal(t, "42", meta.Greet(subscribe("token")).Body)
	assert.Equal(t, http.StatusForbidden, meta.Greet(subscribe("wrong")).Status)
	assert.Equal(t, http.StatusForbidden, verifierFor(t, "meta", "key").Greet(subscribe("")).Status)

	assert.NotNil(t, verifierFor(t, "woocommerce", "key").Greet(post("webhook_id=7")))
	assert.Nil(t, verifierFor(t, "woocommerce", "key").Greet(post("webhook_id=7&more")))
	assert.Equal(t, "secret_offered", verifierFor(t, "notion", "key").Greet(post(`{"verification_token":"secret_offered"}`)).Offer)

	challenge := post("{}", "Webhook-Challenge", "abc=")
	answer := func(key string) string { return b64(mac(sha256.New, string(mac(sha256.New, key, "wev-v1")), "abc=")) }
	reply := verifierFor(t, "standard-webhooks", "whsec_"+b64([]byte("key"))).Greet(challenge)
	assert.Equal(t, "v1,"+answer("key"), reply.Header.Get("Webhook-Challenge-Response"))
	public := strings.Repeat("k", ed25519.PublicKeySize)
	reply = verifierFor(t, "standard-webhooks", "whpk_"+b64([]byte(public)), "endpoint_id", "ep_1").Greet(challenge)
	assert.Equal(t, "v2a,"+answer(public+".ep_1"), reply.Header.Get("Webhook-Challenge-Response"))
}

func TestCompanionSignaturesFollowARotation(t *testing.T) {
	request := post("{}", "X-Hub-Signature", "sha1=old")
	checker := verifierFor(t, "github", "new")
	checker.Sign(request, "", checker.Keys(), time.Now())
	assert.Equal(t, "sha1="+hex.EncodeToString(mac(sha1.New, "new", "{}")), request.Header.Get("X-Hub-Signature"))
}

func TestEachProviderIsInTheFileOfItsName(t *testing.T) {
	for _, provider := range verifier.Providers() {
		source, err := os.ReadFile("provider_" + provider.Name + ".go")
		require.NoError(t, err)
		assert.Contains(t, string(source), `"`+provider.Name+`"`)
	}
}

var update = flag.Bool("update", false, "rewrite the table in docs/providers.md")

func TestTheDocsTableIsCurrent(t *testing.T) {
	const page, heading = "../docs/providers.md", "| Provider | Time | Duplicates by | Handshake | The app gets | Evidence |\n"
	table := heading + "|---|---|---|---|---|---|\n"
	for _, provider := range verifier.Providers() {
		f := provider.Facts()
		table += fmt.Sprintf("| `%s` | %s | %s | %s | %s | %s |\n", f.Name, f.Time, f.Duplicates, f.Handshake, f.Delivery, f.Evidence)
	}
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	written := regexp.MustCompile(regexp.QuoteMeta(heading) + `(\|.*\n)*`)
	if *update {
		require.NoError(t, os.WriteFile(page, written.ReplaceAllLiteral(text, []byte(table)), 0o644))
		return
	}
	assert.Equal(t, table, string(written.Find(text)), "run go test ./verifier -update")
}
