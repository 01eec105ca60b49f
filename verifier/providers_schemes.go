package verifier

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"net/http"
	"time"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

const day = 24 * time.Hour

var (
	hmacSHA1   = HMAC(sha1.New)
	hmacSHA256 = HMAC(sha256.New)
	hmacSHA512 = HMAC(sha512.New)
)

// anyMethod is for a provider whose users choose the method.
var anyMethod = []string{http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodGet}

func schemes(each ...Scheme) []Scheme { return each }

// bodyHMAC is HMAC-SHA256 of the body alone.
func bodyHMAC(header, prefix string, encoding Encoding) Scheme {
	return Scheme{
		Headers:   []string{header},
		Prefix:    prefix,
		Encoding:  encoding,
		Message:   []Field{Body},
		Algorithm: hmacSHA256,
	}
}

// timedItems is "t=<time>,v1=<hex>", over the time, a dot and the body.
func timedItems(header string, format TimeFormat, window time.Duration) Scheme {
	return Scheme{
		Headers: []string{header}, Separator: ",", Prefix: "v1=", Encoding: Hex,
		Time: Item("t="), TimeFormat: format, Window: window,
		Message: []Field{Timestamp, Literal("."), Body}, Algorithm: hmacSHA256,
	}
}

// newSlackV0Scheme is Slack's scheme, which other providers also use.
func newSlackV0Scheme(header, timeHeader string, window time.Duration) Scheme {
	return Scheme{
		Headers: []string{header}, Prefix: "v0=", Encoding: Hex, Time: Header(timeHeader), Window: window,
		Message: []Field{Literal("v0:"), Timestamp, Literal(":"), Body}, Algorithm: hmacSHA256,
	}
}

var (
	hubSHA256 = bodyHMAC("X-Hub-Signature-256", "sha256=", Hex)
	hubSHA1   = bodyHMAC("X-Hub-Signature", "sha1=", Hex).With(func(s *Scheme) { s.Algorithm = hmacSHA1 })
	// hubSignature is GitHub's scheme, which Meta shares.
	hubSignature = hubSHA256.With(func(s *Scheme) { s.Companions = schemes(hubSHA1) })
)

// withVariant returns a provider's further scheme under the name that is stored with its events.
func withVariant(name string, scheme Scheme) Scheme {
	scheme.Variant = name
	return scheme
}

// eitherHeader is for a provider that signs with two keys, each in its own header.
func eitherHeader(scheme Scheme, name, other string) []Scheme {
	return schemes(scheme, scheme.With(func(s *Scheme) { s.Variant, s.Headers = name, []string{other} }))
}

// restrictKeyDecoder leaves other secrets to the provider's other schemes.
func restrictKeyDecoder(fits func(secret string) bool, decode KeyDecoder) KeyDecoder {
	return func(secret string) ([]byte, error) {
		if !fits(secret) {
			return nil, ErrOtherKind
		}
		return decode(secret)
	}
}

// requireJSONObject is a Screen for a key that also signs other things, or a message whose parts have nothing
// between them, so that digits could be moved from the time to the body.
func requireJSONObject(v *View) *Refusal {
	body := bytes.TrimSpace(jsonpick.TrimBOM(v.SignedBody()))
	if !bytes.HasPrefix(body, []byte("{")) || !bytes.HasSuffix(body, []byte("}")) {
		return newRefusal(SignatureMismatch, "the body is not a JSON object")
	}
	return nil
}
