package verifier

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

// A jwtKey is what tokens are checked with.
type jwtKey struct {
	// Find returns the key for a request's token. Its error is a *Refusal.
	Find func(*View) (crypto.PublicKey, error)
	// private is nil unless it can sign. chain is then the x5c of its tokens, if they have one.
	private crypto.PrivateKey
	chain   []string
}

// HS256 is a JWT under a shared secret. Its scheme needs a JWT.
var HS256 = jwtAlgorithm(symmetricKind, jose.HS256, prepareHS256)

func prepareHS256(secret []byte, _ *Options) (*jwtKey, error) {
	// go-jose refuses a short secret, but providers allow one. HMAC pads its key with zeros, so this is the same key.
	padded := slices.Concat(secret, make([]byte, max(0, sha256.Size-len(secret))))
	return &jwtKey{private: padded, Find: func(*View) (crypto.PublicKey, error) { return padded, nil }}, nil
}

// newPublicJWTAlgorithm is a JWT that the provider signs with a private key.
func newPublicJWTAlgorithm(
	name jose.SignatureAlgorithm,
	prepare func(material []byte, options *Options) (*jwtKey, error),
) Algorithm {
	return jwtAlgorithm(asymmetricKind, name, prepare)
}

func jwtAlgorithm(
	kind algorithmKind,
	name jose.SignatureAlgorithm,
	prepare func([]byte, *Options) (*jwtKey, error),
) Algorithm {
	return Algorithm{
		kind: kind,
		jwt:  name,
		prepare: func(material []byte, options *Options) (*signatureChecker, error) {
			key, err := prepare(material, options)
			if err != nil {
				return nil, err
			}
			c := &signatureChecker{Verify: func(v *View, _, _ [][]byte) (bool, error) {
				found, err := key.Find(v)
				if err != nil {
					return false, err
				}
				_, mismatch := v.jwt.signed.Verify(found)
				return mismatch == nil, nil
			}}
			if key.private != nil {
				c.Sign, err = key.newSigner(name)
			}
			return c, err
		},
	}
}

// newSigner returns a signatureChecker.Sign, whose message is the claims.
func (k *jwtKey) newSigner(name jose.SignatureAlgorithm) (func(message [][]byte) []byte, error) {
	headers := new(jose.SignerOptions).WithType("JWT")
	if k.chain != nil {
		headers = headers.WithHeader("x5c", k.chain)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: name, Key: k.private}, headers)
	if err != nil {
		return nil, fmt.Errorf("this key cannot sign with %s", name)
	}
	return func(message [][]byte) []byte {
		signed, err := signer.Sign(message[0])
		if err != nil {
			return nil
		}
		token, _ := signed.CompactSerialize() // it has one signature
		return []byte(token)
	}, nil
}

// newPinnedJWTKey is a key for RS256 or ES256, in a form that parseKey takes.
func newPinnedJWTKey(name jose.SignatureAlgorithm, der []byte) (*jwtKey, error) {
	public, private := parseKey(der)
	_, isRSA := public.(*rsa.PublicKey)
	if (name == jose.RS256 && !isRSA) || (name == jose.ES256 && !isP256(public)) {
		return nil, fmt.Errorf("this is not a public key for %s", name)
	}
	return &jwtKey{private: private, Find: func(*View) (crypto.PublicKey, error) { return public, nil }}, nil
}

func isP256(public crypto.PublicKey) bool {
	key, ok := public.(*ecdsa.PublicKey)
	return ok && key.Curve == elliptic.P256()
}
