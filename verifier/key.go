package verifier

import (
	"cmp"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/crypto/chacha20poly1305"
)

// A Secret is a signing secret, or a public key, as the provider shows it.
type Secret struct {
	// Value is trimmed of surrounding whitespace before use.
	Value string
	// Label is optional. A secret may sign the events of another with the same label, as
	// the old and the new one do in a rotation.
	Label string
}

// A Key is a secret made ready for use.
type Key struct {
	// Name tells the key from the verifier's others in logs: its label, followed
	// by its position ("live#2", "#1") where the label is absent or shared.
	Name  string
	Label string
	// Fingerprint recognises the same secret later without revealing it.
	Fingerprint string

	// checkers has one for each scheme, and companion, that the secret is for.
	checkers  map[*Scheme]*signatureChecker
	getCipher func() cipher.AEAD
}

// fingerprintRounds slows down guessing a weak secret from a stored
// fingerprint. Stores hold fingerprints, so it can never change.
const fingerprintRounds = 4096

func newKey(provider *Provider, secret Secret, options *Options) (*Key, error) {
	value := strings.TrimSpace(strings.TrimPrefix(secret.Value, "\ufeff"))
	switch {
	case value == "":
		return nil, errors.New("the secret is empty")
	case strings.HasPrefix(value, "-----BEGIN "):
		// Its line ends must not make it another key.
		value = strings.ReplaceAll(value, "\r\n", "\n")
	case strings.ContainsAny(value, "\r\n"):
		return nil, errors.New("the secret has several lines; give each secret by itself")
	}
	key, err := prepareKey(provider, value, options)
	if err != nil {
		return nil, err
	}
	key.Label = secret.Label
	key.Fingerprint = hex.EncodeToString(deriveKeyBlock(value, fingerprintBlock)[:fingerprintSize])
	key.getCipher = sync.OnceValue(func() cipher.AEAD {
		aead, _ := chacha20poly1305.NewX(deriveKeyBlock(value, cipherBlock)) // a block has the size of a key
		return aead
	})
	return key, nil
}

// A secret's PBKDF2 output has the cipher's key in its first block, and the fingerprint at the start of its second.
const (
	cipherBlock      = 1
	fingerprintBlock = 2
	fingerprintSize  = 6
	derivationSalt   = "postern key"
)

// deriveKeyBlock returns one block of PBKDF2-HMAC-SHA256 (RFC 8018, section 5.2). crypto/pbkdf2 would compute the
// earlier block too, which few keys need, and which would double the time to load thousands of secrets.
func deriveKeyBlock(secret string, blockIndex uint32) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	digest := binary.BigEndian.AppendUint32([]byte(derivationSalt), blockIndex)
	block := make([]byte, sha256.Size)
	for range fingerprintRounds {
		mac.Reset()
		mac.Write(digest)
		digest = mac.Sum(digest[:0])
		subtle.XORBytes(block, block, digest)
	}
	return block
}

// prepareKey fails only if the secret is for none of the provider's schemes.
func prepareKey(provider *Provider, secret string, options *Options) (*Key, error) {
	key := &Key{checkers: map[*Scheme]*signatureChecker{}}
	var firstErr error
	for i := range provider.Schemes {
		scheme := &provider.Schemes[i]
		material, err := []byte(secret), error(nil)
		if scheme.Key != nil {
			material, err = scheme.Key(secret)
		}
		if err == nil {
			err = key.prepare(scheme, material, options)
		}
		if !errors.Is(err, ErrOtherKind) {
			firstErr = cmp.Or(firstErr, err)
		}
	}
	if len(key.checkers) == 0 {
		return nil, cmp.Or(firstErr, ErrOtherKind)
	}
	return key, nil
}

func (k *Key) prepare(scheme *Scheme, material []byte, options *Options) error {
	prepared, err := scheme.Algorithm.prepare(material, options)
	if err != nil {
		return err
	}
	k.checkers[scheme] = prepared
	for i := range scheme.Companions {
		err = cmp.Or(err, k.prepare(&scheme.Companions[i], material, options))
	}
	return err
}

// Cipher returns a cipher that only a holder of the same secret can make again.
// It is nil for the key of a provider that was given no secret.
func (k *Key) Cipher() cipher.AEAD {
	if k.getCipher == nil {
		return nil
	}
	return k.getCipher()
}

// String gives the name alone, so that printing a key reveals nothing.
func (k *Key) String() string { return k.Name }

func nameKeys(keys []*Key) {
	uses := map[string]int{}
	for _, key := range keys {
		uses[key.Label]++
	}
	for i, key := range keys {
		key.Name = key.Label
		if key.Label == "" || uses[key.Label] > 1 {
			key.Name += "#" + strconv.Itoa(i+1)
		}
	}
}

// A SecretError says which of the given secrets is unusable.
type SecretError struct {
	// Index is the position in Options.Secrets, from 0.
	Index int
	Err   error
}

func (e *SecretError) Error() string { return fmt.Sprintf("secret %d: %v", e.Index+1, e.Err) }
func (e *SecretError) Unwrap() error { return e.Err }
