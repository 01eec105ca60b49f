package verifier

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/tidwall/sjson"
)

const (
	// maxJWTHeader has room for a chain of three certificates. A header is parsed before anything is verified.
	maxJWTHeader = 16 << 10
	// maxHeaderJWT bounds a whole token that is in an HTTP header. Real ones have a few kilobytes.
	maxHeaderJWT = 64 << 10
	// jwtLifetime is how long a token that Postern makes is good for.
	jwtLifetime = 5 * time.Minute
)

// A JWT says what a token's claims must be. Whatever it says, exp and nbf hold where a token has them.
type JWT struct {
	// Issuers and Audiences, if set, list what iss and aud may be.
	Issuers, Audiences []string
	// BodyClaim, if set, holds the body's SHA-256 in BodyEncoding.
	BodyClaim    string
	BodyEncoding Encoding
	// Expires requires exp.
	Expires bool
	// Leeway is how far past exp, or short of nbf, a token still passes. Zero
	// is DefaultTolerance, and Options.Tolerance replaces it.
	Leeway time.Duration
	// Sample, if set, gives the claims of a token that is made from nothing.
	Sample func(*View) []byte
}

// jwtClaim is a string, number or boolean in the request's JWT.
func jwtClaim(path string) Field {
	return Field{claim: path, text: func(v *View) string {
		if v.jwt == nil {
			return ""
		}
		return v.jwt.claims.JSON(path)
	}}
}

// issuedAt is when a JWT was made, in seconds.
var issuedAt = Field{claim: "iat", text: func(v *View) string {
	seconds, _, _ := strings.Cut(cmp.Or(jwtClaim("iat").Text(v), jwtClaim("nbf").Text(v)), ".")
	return seconds
}}

// A parsedJWT is a token that has not been verified yet.
type parsedJWT struct {
	signed *jose.JSONWebSignature
	header []byte
	claims *View
}

var registeredClaims = newLayout(JSON("iss", "aud", "exp", "nbf", "iat"))

// KeyID returns the kid of the request's JWT.
func (v *View) KeyID() string { return v.jwt.signed.Signatures[0].Header.KeyID }

func (s *Scheme) parseJWT(offered [][]byte) (*parsedJWT, *Refusal) {
	text := string(offered[0])
	if s.inHeaders() && len(text) > maxHeaderJWT {
		return nil, newRefusal(MalformedHeader, "%s is longer than %d bytes", s.describeLocation(), maxHeaderJWT)
	}
	if header, _, _ := strings.Cut(text, "."); len(offered) == 1 && len(header) <= maxJWTHeader {
		if signed, err := jose.ParseSignedCompact(text, []jose.SignatureAlgorithm{s.Algorithm.jwt}); err == nil {
			decoded, _ := Base64URL.Decode(header) // it has just been parsed
			return &parsedJWT{
				signed,
				decoded,
				&View{layout: registeredClaims, document: signed.UnsafePayloadWithoutVerification()},
			}, nil
		}
	}
	return nil, newRefusal(MalformedHeader, "%s does not hold exactly one %s JWT", s.describeLocation(),
		s.Algorithm.jwt)
}

// decodeJWTClaims returns a token's claims without verifying them, or nil.
func decodeJWTClaims(token string) []byte {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	claims, err := Base64URL.Decode(payload)
	if err != nil || len(claims) == 0 {
		return nil
	}
	return claims
}

// encodeUnsignedJWT returns a token up to where its signature would begin.
func encodeUnsignedJWT(algorithm jose.SignatureAlgorithm, claims []byte) string {
	return Base64URL.Encode(encodeJSONObject("alg", string(algorithm))) + "." + Base64URL.Encode(claims) + "."
}

// check validates the claims of a token with a valid signature against the request.
func (j *JWT) check(view *View, now time.Time, tolerance time.Duration) *Refusal {
	claims := view.jwt.claims
	audiences := []string{claims.JSON("aud")}
	for audience := range claims.Value("aud").Elements {
		audiences = append(audiences, audience.Text())
	}
	switch {
	case !claims.IsJSON():
		return newRefusal(MalformedHeader, "the token's claims are not JSON")
	case j.Issuers != nil && !slices.Contains(j.Issuers, claims.JSON("iss")):
		return newRefusal(SignatureMismatch, "the token's signature is right, but its issuer is not %s", j.Issuers[0])
	case j.Audiences != nil && !slices.ContainsFunc(audiences, func(audience string) bool {
		return slices.Contains(j.Audiences, audience)
	}):
		return newRefusal(SignatureMismatch, "the token's signature is right, but it is for another audience")
	case j.BodyClaim != "" && !j.hasHashOf(view.SignedBody(), claims):
		return newRefusal(SignatureMismatch,
			"the token's signature is right, but its claim %s is not the hash of this body", j.BodyClaim)
	case j.Expires && claims.Value("exp") == nil:
		return newRefusal(MalformedHeader, "the token has no expiry")
	}
	return checkValidity(claims, now, cmp.Or(tolerance, j.Leeway, DefaultTolerance))
}

func (j *JWT) hasHashOf(body []byte, claims *View) bool {
	claimed, err := j.BodyEncoding.Decode(claims.JSON(j.BodyClaim))
	sum := sha256.Sum256(body)
	return err == nil && bytes.Equal(claimed, sum[:])
}

func checkValidity(claims *View, now time.Time, leeway time.Duration) *Refusal {
	for _, name := range []string{"exp", "nbf"} {
		if claims.Value(name) == nil {
			continue
		}
		seconds, _, _ := strings.Cut(claims.JSON(name), ".")
		limit, err := Seconds.parse(seconds)
		if err != nil {
			return newRefusal(MalformedHeader, "the token's %s is not a time", name)
		}
		skew := Seconds.skew(now, limit)
		if (name == "exp" && skew > leeway) || (name == "nbf" && skew < -leeway) {
			refusal := newRefusal(StaleTimestamp,
				"the token's signature is right, but its %s is %s from this clock and the tolerance is %s", name,
				skew.Abs(), leeway)
			refusal.Skew = skew
			return refusal
		}
	}
	return nil
}

// renewClaims returns the claims of the request's token with their times and the body's hash renewed.
func (s *Scheme) renewClaims(view *View, now time.Time) []byte {
	j, claims := s.JWT, []byte(nil)
	if items := s.readItems(view); len(items) > 0 {
		claims = decodeJWTClaims(items[0])
	}
	if claims == nil && j.Sample != nil {
		claims = j.Sample(view)
	}
	has := func(name string) bool { return pickJSON(claims, name) != nil }
	set := func(name, value string) {
		claims, _ = sjson.SetRawBytes(claims, name, []byte(value)) // fails only for an empty name
	}
	setText := func(name, text string) { set(name, editJSON(nil, text).text) }
	if j.Issuers != nil && !has("iss") {
		setText("iss", j.Issuers[0])
	}
	if j.Audiences != nil && !has("aud") {
		setText("aud", j.Audiences[0])
	}
	if s.Time.claim != "" {
		set(s.Time.claim, s.TimeFormat.format(now))
	}
	if has("nbf") {
		set("nbf", Seconds.format(now))
	}
	if has("exp") || j.Expires {
		set("exp", Seconds.format(now.Add(jwtLifetime)))
	}
	if j.BodyClaim != "" {
		sum := sha256.Sum256(view.SignedBody())
		setText(j.BodyClaim, j.BodyEncoding.Encode(sum[:]))
	}
	return claims
}
