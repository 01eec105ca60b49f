package endpoint

import (
	"crypto/cipher"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// credentialHeaders are the sender's own secrets, such as Basic credentials in
// the webhook URL. The app may need them, and the store must not show them.
var credentialHeaders = []string{"Authorization", "Cookie"}

// transient stands in for the cipher of an endpoint that has no secret to make one from. What it seals
// reaches the app only from this process, which is enough for a token that expires within the hour.
var transient = sync.OnceValue(func() cipher.AEAD {
	key := make([]byte, chacha20poly1305.KeySize)
	_, _ = rand.Read(key)                 // never fails
	aead, _ := chacha20poly1305.NewX(key) // fails only for another size of key
	return aead
})

func cipherOf(key *verifier.Key) cipher.AEAD {
	if own := key.Cipher(); own != nil {
		return own
	}
	return transient()
}

// sealCredentials moves the credential headers into message.Sealed.
func sealCredentials(message *event.Message, secretHeaders []string, keys []*verifier.Key) error {
	var credentials http.Header
	for _, name := range slices.Concat(credentialHeaders, secretHeaders) {
		if values, ok := message.Header[name]; ok {
			if credentials == nil {
				credentials = http.Header{}
			}
			credentials[name] = values
			delete(message.Header, name)
		}
	}
	if credentials == nil {
		return nil
	}
	plain, err := cbor.Marshal(credentials)
	if err != nil {
		return fmt.Errorf("encoding credentials: %w", err)
	}
	message.Sealed = map[string][]byte{}
	for _, key := range keys {
		aead := cipherOf(key)
		nonce := make([]byte, aead.NonceSize())
		_, _ = rand.Read(nonce) // never fails
		message.Sealed[key.Fingerprint] = aead.Seal(nonce, nonce, plain, nil)
	}
	return nil
}

// openCredentials returns the sealed headers. Complete is false if there are some and no key opens them.
func openCredentials(message *event.Message, keys []*verifier.Key) (credentials http.Header, complete bool) {
	for _, key := range keys {
		sealed := message.Sealed[key.Fingerprint]
		if sealed == nil {
			continue
		}
		aead := cipherOf(key)
		plain, err := aead.Open(nil, sealed[:aead.NonceSize()], sealed[aead.NonceSize():], nil)
		if err == nil && event.Decoding.Unmarshal(plain, &credentials) == nil {
			return credentials, true
		}
	}
	return nil, len(message.Sealed) == 0 || (len(message.Sealed) == 1 && message.Sealed[tokenOwners] != nil)
}

// removeCredentials deletes the sender's credential headers. A header with the provider's
// JWT stays, because signing replaces that token with one that has the same claims.
func removeCredentials(header http.Header, provider *verifier.Provider) {
	for _, name := range slices.Concat(credentialHeaders, provider.SecretHeaders()) {
		holdsJWT := slices.ContainsFunc(provider.Schemes, func(scheme verifier.Scheme) bool {
			return scheme.JWT != nil && len(scheme.Headers) > 0 && strings.EqualFold(scheme.Headers[0], name)
		})
		if !holdsJWT {
			delete(header, name)
		}
	}
}

// dropSecretPlaceholders returns message.Placeholders without the values that overlap a credential
// header or a query token, which must not be stored. A delivery derives those from the restored request.
func (e *Endpoint) dropSecretPlaceholders(message *event.Message, proof verifier.Proof) map[string]string {
	if len(message.Placeholders) == 0 {
		return nil
	}
	var secrets []string
	for _, name := range slices.Concat(credentialHeaders, e.Verifier.Provider().SecretHeaders()) {
		secrets = append(secrets, message.Header[name]...)
	}
	if e.Verifier.TokenParameter(proof.Variant) != "" {
		_, query, _ := strings.Cut(message.URI, "?")
		decoded, _ := url.QueryUnescape(query) // an invalid escape leaves it empty
		secrets = append(secrets, query, decoded)
	}
	placeholders := maps.Clone(message.Placeholders)
	maps.DeleteFunc(placeholders, func(_, value string) bool {
		return value != "" && slices.ContainsFunc(secrets, func(secret string) bool {
			return secret != "" && (strings.Contains(secret, value) || strings.Contains(value, secret))
		})
	})
	return placeholders
}
