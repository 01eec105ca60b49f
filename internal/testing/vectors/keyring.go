package vectors

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/caddy-postern/postern/verifier"
)

// An Account is an invented one at a provider.
type Account struct {
	// Signing signs samples, and Secret is what an endpoint is given. They differ for a key pair.
	Signing, Secret string
	Settings        map[string][]string
}

// Signer returns a verifier that can sign as the provider does.
func (a Account) Signer(provider *verifier.Provider) (*verifier.Verifier, error) {
	return verifier.New(
		provider,
		verifier.Options{Secrets: []verifier.Secret{{Value: a.Signing}}, Settings: a.Settings},
	)
}

// A Keyring has a secret of each kind, in each form that a provider shows.
type Keyring []Account

// NewKeyring makes secrets that no other keyring has.
func NewKeyring() (Keyring, error) {
	b64 := base64.StdEncoding.EncodeToString
	public, private, edwardsErr := ed25519.GenerateKey(nil)
	curve, curveErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	factors, rsaErr := rsa.GenerateKey(rand.Reader, 2048)
	if err := errors.Join(edwardsErr, curveErr, rsaErr); err != nil {
		return nil, err
	}
	shared := hex.EncodeToString(public)
	keyring := Keyring{
		{Signing: "whsec_" + shared, Secret: "whsec_" + shared},
		{Signing: shared, Secret: shared},
		{Signing: "user:" + shared, Secret: "user:" + shared},
		{Signing: "whsk_" + b64(private), Secret: "whpk_" + b64(public)},
		{Signing: hex.EncodeToString(private), Secret: hex.EncodeToString(public)},
		{Signing: b64(private), Secret: b64(public)},
	}
	for _, key := range []crypto.Signer{curve, factors} {
		signing, privateErr := x509.MarshalPKCS8PrivateKey(key)
		secret, publicErr := x509.MarshalPKIXPublicKey(key.Public())
		if err := errors.Join(privateErr, publicErr); err != nil {
			return nil, err
		}
		keyring = append(keyring, Account{Signing: b64(signing), Secret: b64(secret)})
	}
	return keyring, nil
}

// At finds a secret that can sign for the provider, and fills in the settings that it requires.
func (k Keyring) At(provider *verifier.Provider) (Account, error) {
	settings := map[string][]string{}
	for _, setting := range provider.Settings {
		if setting.Required {
			settings[setting.Name] = []string{"sample"}
		}
		if setting.Required && setting.Choices != nil {
			// The last is the one for testing, which needs no further settings.
			settings[setting.Name] = setting.Choices[len(setting.Choices)-1:]
		}
	}
	for _, account := range k {
		account.Settings = settings
		signer, err := account.Signer(provider)
		if err == nil && signer.SignAsProvider(provider.Sample(verifier.SampleEvent{}), time.Now()) == nil {
			return account, nil
		}
	}
	return Account{}, fmt.Errorf("no secret can sign for %s", provider.Name)
}
