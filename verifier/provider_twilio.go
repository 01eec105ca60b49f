package verifier

import (
	"crypto/sha256"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var twilioScheme = Scheme{
	Headers: []string{"X-Twilio-Signature"}, Encoding: Base64,
	Message: []Field{URL, sortedFormField(true)}, Screen: screenTwilio, URLs: twilioURLs, Algorithm: hmacSHA1,
}

func init() {
	Register(&Provider{
		Name: "twilio",
		Schemes: schemes(
			twilioScheme,
			twilioScheme.With(func(s *Scheme) { s.Variant, s.Algorithm = "sha256", hmacSHA256 }),
		),
		Methods: []string{http.MethodGet},
		// Its IDs repeat across statuses, and identical requests can be real.
		Fields: orderedBy(withSearchFields(
			noID(First(formOrQueryField("MessageStatus"), formOrQueryField("CallStatus"))),
			First(formOrQueryField("MessageSid"), formOrQueryField("CallSid")),
		)),
		// Only a request that is plainly a status callback can do without the app's TwiML.
		Inspect: func(h *Handshake, envelope *Envelope) {
			status := formOrQueryField("MessageStatus").Text(h.View)
			isCallback := (status != "" && !strings.HasPrefix(status, "receiv")) ||
				formOrQueryField("CallbackSource").Text(h.View) != ""
			envelope.Synchronous = !isCallback
		},
		Acknowledgement: newReply("text/xml", "<Response/>"),
		SampleBody:      "MessageStatus=delivered&MessageSid=",
		Evidence:        OfficialSDK,
	})
}

// screenTwilio requires that the signature covers the body: as a form, or by its hash in the URL.
func screenTwilio(v *View) *Refusal {
	sum := sha256.Sum256(v.SignedBody())
	switch declared := v.Query()["bodySHA256"]; {
	case len(declared) > 0 && !strings.EqualFold(declared[0], Hex.Encode(sum[:])):
		return newRefusal(SignatureMismatch, "the body does not have the hash in bodySHA256")
	case len(declared) > 0 || len(v.Body) == 0:
		return nil
	case !v.IsForm():
		return newRefusal(SignatureMismatch, "the body is not a form, and the URL has no bodySHA256")
	}
	return requireForm(v)
}

// twilioURLs follows the SDK: with and without a port, and then with the query encoded again.
func twilioURLs(called string) []string {
	urls := []string{called}
	parsed, err := url.Parse(called)
	if err != nil {
		return urls
	}
	host, port := parsed.Hostname(), parsed.Port()
	if port == "" {
		port = map[string]string{"https": "443", "http": "80"}[parsed.Scheme]
	}
	withPort := net.JoinHostPort(host, port)
	queries := []string{parsed.RawQuery}
	if parsed.RawQuery != "" {
		queries = append(queries, reencodeQuery(parsed.RawQuery))
	}
	for _, parsed.RawQuery = range queries {
		for _, parsed.Host = range []string{strings.TrimSuffix(withPort, ":"+port), withPort} {
			if spelling := parsed.String(); !slices.Contains(urls, spelling) {
				urls = append(urls, spelling)
			}
		}
	}
	return urls
}

// reencodeQuery gives every pair an equals sign, and encodes its two sides again.
func reencodeQuery(query string) string {
	encoded := make([]byte, 0, len(query))
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		encoded = append(appendReencoded(encoded, name), '=')
		encoded = append(appendReencoded(encoded, value), '&')
	}
	return string(encoded[:len(encoded)-1])
}

// appendReencoded leaves text that cannot be decoded as it is.
func appendReencoded(encoded []byte, text string) []byte {
	decoded, err := url.QueryUnescape(text)
	if err != nil {
		return append(encoded, text...)
	}
	return appendEscaped(encoded, decoded, "")
}
