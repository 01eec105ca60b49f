package verifier_test

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/sjson"

	"github.com/caddy-postern/postern/internal/testing/load"
	"github.com/caddy-postern/postern/verifier"
)

const (
	usualBody = 3 << 10
	// largeBody leaves room under 1 MB for headers and a wrapper.
	largeBody = 980_000
	// cpuCeiling is the most that any request under 1 MB may cost, with up to mostSecrets.
	cpuCeiling  = 100 * time.Millisecond
	mostSecrets = 4

	// Just inside the limits of net/url and of the JSON decoder, past which a request is refused cheaply.
	mostFields = 9_990
	mostDepth  = 9_990
	// Likewise for a URL that is signed, or a JWT in a header.
	longText = 65_000
)

// A subject is one provider's verifier under measurement.
type subject struct {
	*testing.B
	checker *verifier.Verifier
}

func newSubject(b *testing.B, provider, secret string, settings ...string) subject {
	return subject{b, verifierFor(b, provider, secret, settings...)}
}

// rotating has four secrets, against each of which a forgery is tried.
func rotating(b *testing.B, provider string, secret func(seed []byte) string) subject {
	var options verifier.Options
	for i := range byte(mostSecrets) {
		options.Secrets = append(options.Secrets, verifier.Secret{Value: secret(bytes.Repeat([]byte{i}, ed25519.SeedSize))})
	}
	checker, err := verifier.New(lookup(b, provider), options)
	require.NoError(b, err)
	return subject{b, checker}
}

func (s subject) sign(request *verifier.Request) *verifier.Request {
	require.NoError(s, s.checker.SignAsProvider(request, time.Now()))
	return request
}

// genuine measures a request that passes.
func (s subject) genuine(name string, request *verifier.Request) {
	s.measure(name, s.sign(request), "")
}

// forged measures a request that gets as far as its signature, and fails there.
func (s subject) forged(name string, request *verifier.Request) {
	s.measure(name, request, string(verifier.SignatureMismatch))
}

func (s subject) measure(name string, request *verifier.Request, refusal string) {
	now := time.Now()
	s.Run(s.checker.Provider().Name+"/"+name, func(b *testing.B) {
		require.Less(b, len(request.Body)+len(request.URL), 1_000_000)
		if _, _, err := judge(s.checker, request, now); refusal == "" {
			require.NoError(b, err)
		} else {
			require.ErrorContains(b, err, refusal)
		}

		b.ReportAllocs()
		b.SetBytes(int64(len(request.Body)))
		before, unknown := load.CPUTime(os.Getpid())
		for b.Loop() {
			receive(s.checker, request, now)
		}
		// Unlike the clock, this counts the collector and not the machine's other work.
		if after, err := load.CPUTime(os.Getpid()); unknown == nil && err == nil {
			each := (after - before) / time.Duration(b.N)
			b.ReportMetric(each.Seconds()*1000, "cpu-ms/op")
			if each > cpuCeiling {
				b.Errorf("one request took %s of CPU; the most allowed is %s", each, cpuCeiling)
			}
		}
	})
}

// receive does all that intake asks of a verifier.
func receive(checker *verifier.Verifier, request *verifier.Request, now time.Time) {
	if unfit := checker.CheckHeader(request.Header); checker.Greet(request) != nil || unfit != nil {
		return
	}
	if proof, err := checker.Verify(request, now); err == nil {
		_, _ = checker.Envelope(request, proof) // only the time matters
		proof.Conceal(request)
	}
}

func (s subject) bothSizes(build func(size int) *verifier.Request) {
	s.genuine("3KB", build(usualBody))
	s.genuine("1MB", build(largeBody))
}

// awkwardJSON measures the shapes that cost a parser most, each as members of an object.
func (s subject) awkwardJSON(wrap func(members string) *verifier.Request) {
	nest := strings.Repeat("[", mostDepth) + strings.Repeat("]", mostDepth)
	s.genuine("deep-nesting", wrap(series(largeBody/(len(nest)+10), ",", `"%d":`+nest)))
	s.genuine("many-keys", wrap(series(largeBody/11, ",", `"%06d":0`)))
	s.genuine("escaped-keys", wrap(series(largeBody/17, ",", `"\u0061%06d":0`)))
}

// series joins count items, each of which is format applied to its number.
func series(count int, separator, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, separator)
}

func filler(size int) string { return strings.Repeat("x", size) }

func (s subject) invoice(size int) string {
	events, err := load.NewEvents(size)
	require.NoError(s, err)
	return string(events.Body(0))
}

func (s subject) postInvoice(size int) *verifier.Request { return post(s.invoice(size)) }

// overAnotherBody gives a request as many signatures as are allowed. Each is well
// formed, so that none is dismissed before the body is hashed.
func (s subject) overAnotherBody(body, header, separator string) *verifier.Request {
	request := s.sign(post("{}"))
	request.Body = []byte(body)
	signature := request.Header.Get(header)
	if separator != "" {
		signature = signature[strings.LastIndex(signature, separator)+1:]
	}
	for range verifier.MaxSignatures - 1 {
		request.Header.Add(header, signature)
	}
	return request
}

func BenchmarkPlainHMAC(b *testing.B) {
	s := newSubject(b, "github", "secret")
	s.bothSizes(func(size int) *verifier.Request { return post(s.invoice(size), "X-GitHub-Delivery", "1") })
	s.forged("16-wrong", s.overAnotherBody(s.invoice(largeBody), "X-Hub-Signature-256", ""))

	s = newSubject(b, "xero", "secret")
	// Long types that differ only at their ends are the slowest to tell apart.
	s.genuine("5000-types", post(`{"events":[`+series(verifier.MaxMembers, ",", `{"eventCategory":"`+filler(165)+`%04d"}`)+`]}`))
}

func BenchmarkTimedHMAC(b *testing.B) {
	s := newSubject(b, "stripe", "whsec_secret")
	s.bothSizes(s.postInvoice)
	s.forged("16-wrong", s.overAnotherBody(s.invoice(largeBody), "Stripe-Signature", ","))
	s.awkwardJSON(func(members string) *verifier.Request {
		return post(`{"id":"evt_1","type":"invoice.paid","data":{"object":{` + members + `}}}`)
	})
}

func postForm(body string) *verifier.Request {
	request := post(body, "Content-Type", "application/x-www-form-urlencoded")
	// This has four spellings, each of which a forgery is tried against.
	request.URL += "?a=b+c"
	return request
}

func (s subject) forgedForm(body string) *verifier.Request {
	const header = "X-Twilio-Signature"
	request := postForm(body)
	request.Header[header] = s.overAnotherBody(body, header, "").Header[header]
	return request
}

func BenchmarkURLAndForm(b *testing.B) {
	s := newSubject(b, "twilio", "secret")
	s.bothSizes(func(size int) *verifier.Request { return postForm(series(20, "&", "Field%02d="+filler(size/20-9))) })
	const each = largeBody/mostFields - 7
	four := rotating(b, "twilio", hex.EncodeToString)
	for _, shape := range []struct{ name, body string }{
		{"many-fields", series(mostFields, "&", filler(each)+"%04d=1")},
		{"escaped-fields", series(mostFields, "&", strings.Repeat("%%78", each/3)+"%04d=1")},
		{"many-values", series(mostFields, "&", "a="+filler(each)+"%04d")},
		// The name is signed again before each of its values.
		{"long-names", series(100, "&", filler(largeBody/100-5)+"=%03d")},
	} {
		s.genuine(shape.name, postForm(shape.body))
		four.forged(shape.name+"-16-wrong-4-secrets", s.forgedForm(shape.body))
	}
	for _, shape := range []struct{ name, query string }{
		{"long-query", series(longText/100, "", "&"+strings.Repeat("+", 93)+"%04d=1")},
		{"empty-pairs", strings.Repeat("&", longText)},
		{"bad-escapes", strings.Repeat("&%", longText/2)},
	} {
		request := s.forgedForm("")
		request.Method, request.URL = http.MethodGet, request.URL+shape.query
		four.forged(shape.name+"-16-wrong-4-secrets", request)
	}
	typeParameters := "application/x-www-form-urlencoded" + series(largeBody/8, "", ";%05x=1")
	request := s.forgedForm("a=1")
	request.Header.Set("Content-Type", typeParameters)
	four.forged("many-type-parameters-4-secrets", request)

	// Mailgun's signature is in the form, so anyone can have that parsed.
	s = rotating(b, "mailgun", hex.EncodeToString)
	s.measure("many-type-parameters-4-secrets", post("timestamp=1&token=1&signature=00", "Content-Type", typeParameters), string(verifier.MissingHeader))
	part := func(name, headers, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n" + headers + "\r\n" + value + "\r\n"
	}
	claim := part("timestamp", "", "1") + part("token", "", "1") + part("signature", "", "00")
	for _, shape := range []struct{ name, parts string }{
		{"many-part-headers", strings.Repeat(part("a", series(120, "", "%03x:1\r\n"), ""), 990)},
		{"many-part-parameters", part("a"+series(largeBody/8, "", ";%05x=1"), "", "")},
	} {
		s.forged(shape.name+"-4-secrets", post(claim+shape.parts+"--b--", "Content-Type", "multipart/form-data; boundary=b"))
	}
}

// adyenItems are signed here, since signing each in a whole body would take minutes.
func adyenItems(count int) string {
	items := make([]string, count)
	for i := range items {
		code := fmt.Sprintf("%s%04d", filler(30), i)
		signature := b64(mac(sha256.New, "key", fmt.Sprintf("%d::::::%s:", i, code)))
		items[i] = fmt.Sprintf(`{"NotificationRequestItem":{"pspReference":"%d","eventCode":%q,"additionalData":{"hmacSignature":%q}}}`, i, code, signature)
	}
	return strings.Join(items, ",")
}

func BenchmarkPerMemberJSON(b *testing.B) {
	s := newSubject(b, "adyen", hex.EncodeToString([]byte("key")))
	batch := func(items string) *verifier.Request { return post(`{"notificationItems":[` + items + `]}`) }
	s.measure("3KB", batch(adyenItems(16)), "")
	s.measure("1MB-5000-members", batch(adyenItems(verifier.MaxMembers)), "")
	s.forged("5000-members-last-wrong", batch(adyenItems(verifier.MaxMembers-1)+
		`,{"NotificationRequestItem":{"pspReference":"1","additionalData":{"hmacSignature":"AAAA"}}}`))
	s.awkwardJSON(func(members string) *verifier.Request {
		return batch(`{"NotificationRequestItem":{"pspReference":"1",` + members + `}}`)
	})
}

func BenchmarkToken(b *testing.B) {
	s := newSubject(b, "gitlab", "secret")
	s.bothSizes(func(size int) *verifier.Request { return post(s.invoice(size), "Idempotency-Key", "1") })
	request := post(s.invoice(largeBody))
	for range verifier.MaxSignatures {
		request.Header.Add("X-Gitlab-Token", "guess")
	}
	s.forged("16-wrong", request)

	s = newSubject(b, "telegram", "secret")
	s.awkwardJSON(func(members string) *verifier.Request { return post(`{"update_id":1,"message":{},` + members + `}`) })
	s.genuine("many-objects", post(`{"update_id":1,`+series(largeBody/11, ",", `"%05x":{}`)+`}`))
}

func BenchmarkEd25519(b *testing.B) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	s := newSubject(b, "discord", hex.EncodeToString(key))
	s.bothSizes(s.postInvoice)
	// The signature is hashed in with the body, so each costs a pass of its own.
	s.forged("16-wrong", s.overAnotherBody(s.invoice(largeBody), "X-Signature-Ed25519", ""))

	request := newSubject(b, "svix", "whsk_"+b64(key)).overAnotherBody(s.invoice(largeBody), "Svix-Signature", "")
	for _, name := range []string{"-Id", "-Timestamp", "-Signature"} {
		request.Header["Webhook"+name] = request.Header["Svix"+name]
	}
	s = rotating(b, "svix", func(seed []byte) string { return "whsk_" + b64(ed25519.NewKeyFromSeed(seed)) })
	s.forged("16-wrong-in-both-headers-4-secrets", request)
	// This is the largest body of which every signature is tried.
	request.Body = request.Body[:195_000]
	s.forged("195KB-16-wrong-in-both-headers-4-secrets", request)
}

func BenchmarkECDSA(b *testing.B) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(b, err)
	s := newSubject(b, "sendgrid", pkcs8(b, key))
	member := `{"sg_event_id":"%04d","event":"delivered","email":"` + filler(130) + `"}`
	batch := func(size int) string { return "[" + series(size/len(member), ",", member) + "]" }
	s.bothSizes(func(size int) *verifier.Request { return post(batch(size)) })
	s.forged("16-wrong", s.overAnotherBody(batch(largeBody), "X-Twilio-Email-Event-Webhook-Signature", ""))
	s.genuine("5000-types", post("["+series(verifier.MaxMembers, ",", `{"event":"`+filler(175)+`%04d"}`)+"]"))
	s.awkwardJSON(func(members string) *verifier.Request { return post(`[{"sg_event_id":"1",` + members + `}]`) })
}

// The key is pinned, so nothing is fetched.
func BenchmarkRSA(b *testing.B) {
	s := newSubject(b, "aws-sns", pkcs8(b, rsaKey()), "topics", "topic")
	notification := func(members string) *verifier.Request {
		return post(`{"Type":"Notification","MessageId":"1","TopicArn":"topic","SignatureVersion":"2",` +
			`"SigningCertURL":"https://sns.us-east-1.amazonaws.com/SimpleNotificationService-0.pem",` + members + `}`)
	}
	s.bothSizes(func(size int) *verifier.Request { return notification(`"Message":"` + filler(size) + `"`) })
	s.forged("escaped-message-wrong", notification(`"Signature":"`+b64([]byte(filler(rsaKey().Size())))+`","Message":"`+strings.Repeat(`\n`, largeBody/2)+`"`))
	s.awkwardJSON(notification)
}

// sampled measures a provider's own sample in both sizes, and then the large one under four secrets that did not sign it.
func sampled(b *testing.B, name string) {
	checker, _ := sampleOf(b, name)
	s, account := subject{b, checker}, accountAt(b, name)
	build := func(size int) *verifier.Request {
		provider := *checker.Provider()
		// Where the JSON is wrapped, base64 and escaping make it larger.
		if provider.Wrapping.Close != nil {
			size = size * 7 / 10
		}
		provider.SampleBody, _ = sjson.Set(cmp.Or(provider.SampleBody, "{}"), "filler", filler(size))
		request := provider.Sample(verifier.SampleEvent{ID: "1", Settings: account.Settings})
		request.URL = "https://shop.example/hook"
		return request
	}
	s.bothSizes(build)
	subject{b, strangerTo(b, name)}.forged("1MB-wrong-4-secrets", s.sign(build(largeBody)))
}

func BenchmarkSharedSecretJWT(b *testing.B) { sampled(b, "qstash") }

// The keys are pinned, so nothing is fetched.
func BenchmarkPublicKeyJWT(b *testing.B) {
	sampled(b, "google-pubsub")
	sampled(b, "plaid")
}

func BenchmarkJWTAsTheBody(b *testing.B) {
	checker, _ := sampleOf(b, "wix")
	s := subject{b, checker}
	build := func(size int) *verifier.Request {
		return post("e30." + b64url([]byte(`{"data":"{\"eventType\":\"a\",\"data\":\"{\\\"id\\\":\\\"1\\\",\\\"a\\\":\\\"`+filler(size*7/10)+`\\\"}\"}"}`)) + ".")
	}
	s.bothSizes(build)
	subject{b, strangerTo(b, "wix")}.forged("1MB-wrong-4-secrets", s.sign(build(largeBody)))
}

func BenchmarkCertificateChain(b *testing.B) {
	sampled(b, "app-store")
	// Anyone can copy a real chain, and so have claims of their own parsed.
	checker, request := sampleOf(b, "app-store")
	s := subject{b, checker}
	parts := strings.Split(string(s.sign(request).Body), ".")
	claims := `{"data":{"bundleId":"sample","environment":"Sandbox"},` + series(largeBody*7/170, ",", `"\u0061%06d":0`) + fmt.Sprintf(`,"signedDate":%d}`, time.Now().UnixMilli())
	s.forged("real-chain-escaped-keys", post(parts[0]+"."+b64url([]byte(claims))+"."+parts[2]))
}

func BenchmarkRSAOfTheBody(b *testing.B) { sampled(b, "wise") }

func BenchmarkOtherHashes(b *testing.B) {
	sampled(b, "patreon")
	sampled(b, "cloudinary")
}

func BenchmarkCanonicalRequest(b *testing.B) {
	sampled(b, "contentful")
	sampled(b, "mercado-pago")

	s := newSubject(b, "plivo", "secret")
	s.bothSizes(func(size int) *verifier.Request { return postForm(series(20, "&", "Field%02d="+filler(size/20-9))) })
}

func BenchmarkWrappedBody(b *testing.B) {
	sampled(b, "dropbox-sign")

	s := newSubject(b, "braintree", "secret", "public_key", "public")
	s.bothSizes(func(size int) *verifier.Request {
		document := "<notification><kind>check</kind>" + strings.Repeat("<a>1</a>", size/13) + "</notification>"
		return postForm("bt_signature=&bt_payload=" + url.QueryEscape(b64([]byte(document))))
	})
}

func BenchmarkTokenInTheBody(b *testing.B) {
	sampled(b, "figma")

	s := newSubject(b, "microsoft-graph", "secret")
	member := `{"clientState":"secret","changeType":"updated","resourceData":{"id":"` + filler(110) + `%04d"}}`
	s.measure("1MB-5000-members", post(`{"value":[`+series(verifier.MaxMembers, ",", member)+`]}`), "")
	s.awkwardJSON(func(members string) *verifier.Request { return post(`{"value":[{` + members + `}]}`) })
}

func BenchmarkTokenInTheQuery(b *testing.B) {
	s := newSubject(b, "mailchimp", "secret", "token_query", "key")
	s.bothSizes(func(size int) *verifier.Request { return postForm("type=subscribe&a=" + filler(size)) })
	request := postForm("type=subscribe")
	request.URL += strings.Repeat("&%6B%", largeBody/5) + "&key=guess"
	s.forged("long-query", request)
}
