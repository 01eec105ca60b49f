package cli

import (
	"cmp"
	"errors"
	"net/url"
	"time"

	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/verifier"
)

// aimAndSign readies a captured request for target, and signs it with the local secret.
// A signature that only the provider can make stays as it is.
func (f secretFlags) aimAndSign(request *verifier.Request, target *url.URL) error {
	address := *target
	if original, err := url.Parse(request.URL); err == nil && address.Path == "" {
		address.Path, address.RawPath, address.RawQuery = original.Path, original.RawPath, cmp.Or(
			address.RawQuery,
			original.RawQuery,
		)
	}
	f.name = cmp.Or(request.Header.Get(operate.ProviderHeader), f.name) // an exported request names its provider
	variant := request.Header.Get(operate.VariantHeader)
	request.URL = address.String()
	for _, name := range []string{"Host", "Content-Length", "Transfer-Encoding", operate.ProviderHeader, operate.VariantHeader} {
		request.Header.Del(name)
	}
	provider, options, err := f.options()
	if errors.Is(err, errNoSecret) && provider.SecretOptional {
		return nil
	} else if err != nil {
		return err
	}
	signer, err := verifier.New(provider, options)
	if err != nil {
		return err
	}
	if signer.CanSign() {
		signer.Sign(request, variant, signer.Keys(), time.Now())
	} else {
		_ = signer.SignAsProvider(request, time.Now()) // it fails only with a public key
	}
	return nil
}
