package catchup

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// GitHub refuses a token that was issued in its future, or that lasts more than
// 10 minutes into it. These allow for a clock that is a minute fast or five minutes slow.
const (
	githubTokenAge  = time.Minute
	githubTokenLife = 5 * time.Minute
)

var githubAppID = regexp.MustCompile(`^[\w.]+$`)

// githubAppToken returns a maker of the JSON Web Tokens that alone give access to an app's webhook.
// Key is the app's ID, a colon and its private key.
func githubAppToken(key string) (func() (string, error), error) {
	id, text, _ := strings.Cut(key, ":")
	block, _ := pem.Decode([]byte(text))
	if block == nil || !githubAppID.MatchString(id) {
		return nil, errors.New(
			"a GitHub App's webhook needs the app's ID and private key, as in 123456:{file./etc/caddy/app.pem}",
		)
	}
	private, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil {
		// GitHub gives out PKCS #1, but some secret stores convert it.
		converted, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, _ = converted.(*rsa.PrivateKey); private == nil {
			return nil, errors.New("what follows the app's ID is not an unencrypted RSA private key")
		}
	}
	signer, err := jose.NewSigner(
		jose.SigningKey{Algorithm: jose.RS256, Key: private},
		new(jose.SignerOptions).WithType("JWT"),
	)
	return func() (string, error) {
		now := time.Now()
		return jwt.Signed(signer).Claims(jwt.Claims{
			Issuer:   id,
			IssuedAt: jwt.NewNumericDate(now.Add(-githubTokenAge)),
			Expiry:   jwt.NewNumericDate(now.Add(githubTokenLife)),
		}).Serialize()
	}, err
}
