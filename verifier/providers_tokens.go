package verifier

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var basicFallback = withVariant("basic", basicCredentials).With(func(s *Scheme) {
	s.Key = restrictKeyDecoder(func(secret string) bool { return strings.Contains(secret, ":") }, basicCredentials.Key)
})

// authorization is an Authorization header that users write themselves.
var authorization = schemes(
	tokenInHeader("Authorization"),
	tokenInHeader("Authorization").With(func(s *Scheme) { s.Variant, s.Prefix = "bearer", "Bearer " }),
	basicFallback,
)

// newTokenFallback is a token that a provider sends in place of a signature. It is refused if the request
// has signatureHeader.
func newTokenFallback(header, signatureHeader string) Scheme {
	return tokenInHeader(header).With(func(s *Scheme) {
		s.Variant = "token"
		s.Screen = func(v *View) *Refusal {
			if v.Header.Get(signatureHeader) != "" {
				return newRefusal(SignatureMismatch, "the request is signed, so its token does not count")
			}
			return nil
		}
	})
}

var (
	tokenHeader = Setting{Name: "token_header", Help: "the header in which you have the provider send the secret"}
	tokenQuery  = Setting{Name: "token_query", Help: "the parameter of the URL in which you put the secret"}
)

// configureTokenLocation configures a provider that has tokenHeader or tokenQuery.
func configureTokenLocation(p *Provider, settings map[string][]string) error {
	header, err := readNameSetting(settings, tokenHeader.Name)
	parameter, parameterErr := readNameSetting(settings, tokenQuery.Name)
	switch {
	case header != "" && parameter != "":
		return errors.New("give either token_header or token_query, not both")
	case header != "":
		p.Schemes = schemes(withVariant("header", tokenInHeader(header)))
	case parameter != "":
		p.Schemes = schemes(withVariant("query", tokenInQuery(parameter)))
	}
	return cmp.Or(err, parameterErr)
}

// readNameSetting returns the header or parameter that a setting names, or "".
func readNameSetting(settings map[string][]string, setting string) (string, error) {
	if len(settings[setting]) == 0 {
		return "", nil
	}
	name := settings[setting][0]
	if !httpguts.ValidHeaderFieldName(name) {
		return "", fmt.Errorf("%s takes a plain name; the secret itself goes under secret", setting)
	}
	return name, nil
}
