package verifier

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"hash"
	"slices"
	"sync"

	"github.com/go-jose/go-jose/v4"
)

// An Algorithm is a way to sign.
type Algorithm struct {
	kind    algorithmKind
	prepare func(material []byte, options *Options) (*signatureChecker, error)
	// jwt is set if the signature is a JWT. A token that names another algorithm is refused.
	jwt jose.SignatureAlgorithm
}

// newAsymmetricAlgorithm is an algorithm whose signatures only the provider can make.
func newAsymmetricAlgorithm(prepare func(material []byte, options *Options) (*signatureChecker, error)) Algorithm {
	return Algorithm{kind: asymmetricKind, prepare: prepare}
}

type algorithmKind int

const (
	symmetricKind algorithmKind = iota
	// A tokenKind is the secret itself, sent along.
	tokenKind
	asymmetricKind
	unsignedKind
)

// A signatureChecker is an algorithm with its key. Messages are in parts, to avoid copying a body.
type signatureChecker struct {
	// Verify reports whether any of the signatures is right.
	Verify func(v *View, message, signatures [][]byte) (bool, error)
	// Sign is nil for a public key.
	Sign func(message [][]byte) []byte
	// MAC, if set, proves in a handshake that this endpoint has the key.
	MAC func(message [][]byte) []byte
}

// hashMessage hashes the parts of a message.
func hashMessage(sum hash.Hash, message [][]byte) []byte {
	for _, part := range message {
		sum.Write(part)
	}
	return sum.Sum(nil)
}

// HMAC signs with a shared secret.
func HMAC(newHash func() hash.Hash) Algorithm {
	return Algorithm{kind: symmetricKind, prepare: func(key []byte, _ *Options) (*signatureChecker, error) {
		macs := sync.Pool{New: func() any { return hmac.New(newHash, key) }}
		sign := func(message [][]byte) []byte {
			mac := macs.Get().(hash.Hash)
			defer macs.Put(mac)
			mac.Reset()
			return hashMessage(mac, message)
		}
		c := newComparingChecker(sign)
		c.MAC = sign
		return c, nil
	}}
}

// hashWithSecret is a plain hash of the message with the secret after it.
func hashWithSecret(newHash func() hash.Hash) Algorithm {
	return Algorithm{kind: symmetricKind, prepare: func(secret []byte, _ *Options) (*signatureChecker, error) {
		return newComparingChecker(
			func(message [][]byte) []byte { return hashMessage(newHash(), slices.Concat(message, [][]byte{secret})) },
		), nil
	}}
}

// newComparingChecker verifies by making the signature again.
func newComparingChecker(sign func(message [][]byte) []byte) *signatureChecker {
	return &signatureChecker{Sign: sign, Verify: func(_ *View, message, signatures [][]byte) (bool, error) {
		expected := sign(message)
		return slices.ContainsFunc(signatures, func(offered []byte) bool { return hmac.Equal(offered, expected) }), nil
	}}
}

// noAlgorithm lets every request pass. Something else, such as an IP allowlist, must authenticate the sender.
var noAlgorithm = Algorithm{kind: unsignedKind, prepare: func(secret []byte, _ *Options) (*signatureChecker, error) {
	if secret != nil {
		return nil, errors.New("algorithm none checks no secret; remove it")
	}
	return &signatureChecker{Verify: func(*View, [][]byte, [][]byte) (bool, error) { return true, nil }}, nil
}}

// Token signs nothing: the request carries the secret itself.
var Token = Algorithm{kind: tokenKind, prepare: prepareToken}

func prepareToken(secret []byte, _ *Options) (*signatureChecker, error) {
	// Comparing hashes hides the secret's length too.
	expected := sha256.Sum256(secret)
	return &signatureChecker{
		Sign: func([][]byte) []byte { return secret },
		Verify: func(_ *View, _, offers [][]byte) (bool, error) {
			return slices.ContainsFunc(offers, func(offered []byte) bool {
				sum := sha256.Sum256(offered)
				return hmac.Equal(sum[:], expected[:])
			}), nil
		},
	}, nil
}
