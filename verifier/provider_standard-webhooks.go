package verifier

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
)

const endpointIDSetting = "endpoint_id"

var (
	standardV1  = standardScheme("Webhook", "")
	standardV1a = standardKeyPair("Webhook", "v1a", Ed25519)
	standardV2a = standardKeyPair("Webhook", "v2a", endpointEd25519)
)

func init() {
	provider := standard("standard-webhooks", OfficialSDK, standardV1, standardV1a, standardV2a)
	provider.Settings = endpointID(false)
	Register(provider)
}

// standard returns a provider that follows the specification.
func standard(name string, evidence Evidence, each ...Scheme) *Provider {
	fields := withSearchFields(noID(JSON("type")), JSON("data.id"))
	// A sender's IDs may be unique only within one kind of object, which the type begins with.
	fields.Order = qualifyID(fields.Object, selectSegment(fields.Type, ".", 0))
	return &Provider{
		Name: name, Schemes: each, Fields: fields, Greet: standardChallenge, RetryWindow: 4 * day,
		SampleType: "sample.created", Handshake: "keyed challenge", Evidence: evidence,
	}
}

func endpointID(required bool) []Setting {
	return []Setting{
		{Name: endpointIDSetting, Help: "the ID that the provider gives this endpoint", Required: required},
	}
}

// standardScheme is v1 under the header names that begin with family.
func standardScheme(family, variant string) Scheme {
	id := Header(family + "-Id")
	return Scheme{
		Variant:   variant,
		Headers:   []string{family + "-Signature"},
		Separator: " ",
		Prefix:    "v1,",
		Several:   true,
		Encoding:  Base64,
		Time:      Header(family + "-Timestamp"),
		Window:    DefaultTolerance,
		ID:        id,
		Message:   []Field{id, Literal("."), Timestamp, Literal("."), Body},
		Algorithm: hmacSHA256,
		Key:       standardKey,
	}
}

// standardAsText is v1 with the secrets that fit used as they are written.
func standardAsText(fits func(string) bool) Scheme {
	return standardV1.With(func(s *Scheme) { s.Variant, s.Key = "text", restrictKeyDecoder(fits, Decoded(Text)) })
}

// Supabase shows its secrets with v1 in front.
var standardKey = restrictKeyDecoder(isSharedSecret, Decoded(Base64, "v1,", "whsec_"))

func isStandardKeyPair(secret string) bool {
	return strings.HasPrefix(secret, "whpk_") || strings.HasPrefix(secret, "whsk_")
}

func isSharedSecret(secret string) bool { return !isStandardKeyPair(secret) }

func hasStandardPrefix(secret string) bool { return strings.HasPrefix(secret, "whsec_") }

func lacksStandardPrefix(secret string) bool {
	return !hasStandardPrefix(secret) && !isStandardKeyPair(secret)
}

// standardKeyPair is an asymmetric version. The libraries check its time, which
// only the provider can sign again.
func standardKeyPair(family, version string, algorithm Algorithm) Scheme {
	return standardScheme(family, family+" "+version).With(func(s *Scheme) {
		s.Prefix, s.Algorithm, s.Perishable = version+",", algorithm, true
		s.Key = restrictKeyDecoder(isStandardKeyPair, Decoded(Base64, "whpk_", "whsk_"))
	})
}

// endpointEd25519 signs a hash that includes the endpoint's ID, since endpoints share the key.
var endpointEd25519 = newAsymmetricAlgorithm(func(key []byte, options *Options) (*signatureChecker, error) {
	ids := options.Settings[endpointIDSetting]
	if len(ids) == 0 {
		return nil, ErrOtherKind
	}
	c, err := newEd25519Checker(key, func(message [][]byte) []byte {
		return hashMessage(sha256.New(), slices.Concat([][]byte{[]byte(ids[0] + ".")}, message))
	})
	if err == nil {
		public := key[len(key)-ed25519.PublicKeySize:]
		c.MAC = func(message [][]byte) []byte {
			return hashMessage(hmac.New(sha256.New, slices.Concat(public, []byte("."+ids[0]))), message)
		}
	}
	return c, err
})

// standardChallenge needs no verifying: its key is derived for this use alone.
func standardChallenge(h *Handshake) *Reply {
	challenge := h.Header.Get("Webhook-Challenge")
	if challenge == "" || h.Method != http.MethodPost {
		return nil
	}
	keys := h.MACs("wev-v1")
	if len(keys) == 0 {
		return nil
	}
	// The specification asks for the newest key, which is taken to be the last.
	response := hashMessage(hmac.New(sha256.New, keys[len(keys)-1]), [][]byte{[]byte(challenge)})
	return &Reply{
		Status: http.StatusNoContent,
		Header: http.Header{"Webhook-Challenge-Response": {h.Scheme().Prefix + Base64.Encode(response)}},
	}
}
