package verifier

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// A token is the secret itself, sent along. One in a header is removed by Unsign. One in the
// body or the query is overwritten where it stands, and Sign writes it there again.

// redactedToken stands where a token was.
const redactedToken = "REDACTED"

// tokenInHeader is the secret as a header's whole value.
func tokenInHeader(name string) Scheme {
	return Scheme{Headers: []string{name}, Encoding: Text, Algorithm: Token}
}

// tokenInBody is the secret as a value in the body.
func tokenInBody(location Field) Scheme {
	return Scheme{InBody: []Field{location}, Encoding: Text, Algorithm: Token}
}

// tokenInQuery is the secret as a query parameter.
func tokenInQuery(name string) Scheme { return Scheme{InQuery: name, Encoding: Text, Algorithm: Token} }

// basicCredentials takes a secret of the form user:password.
var basicCredentials = Scheme{
	Headers: []string{"Authorization"}, Prefix: "Basic ", Encoding: Base64, Algorithm: Token,
	Key: func(secret string) ([]byte, error) {
		if !strings.Contains(secret, ":") {
			return nil, errors.New("write Basic credentials as user:password")
		}
		return []byte(secret), nil
	},
}

func (s *Scheme) tokenInBody() bool { return s.Algorithm.kind == tokenKind && len(s.InBody) > 0 }

// Conceal returns a request's body with REDACTED in place of any token, given
// the Proof that Verify gave for it. For a token in the URL, see HideParameters.
// If only the plain bytes of a gzipped body are signed, they are compressed again,
// because an app that does not inflate could read unsigned text in gzip's header.
func (p *Proof) Conceal(request *Request) []byte {
	if p.concealed == nil && !strings.HasSuffix(p.Variant, inflatedSuffix) {
		return request.Body
	}
	concealed := *request
	plain := concealed.Plain()
	if p.concealed != nil {
		plain = p.concealed
	}
	concealed.setPlain(plain)
	return concealed.Body
}

// TokenParameter returns the query parameter that Sign puts a token in under a variant, or "".
func (v *Verifier) TokenParameter(variant string) string { return v.findScheme(variant).InQuery }

func (v *Verifier) putToken(request *Request, scheme *Scheme, text string) {
	if scheme.InQuery != "" {
		request.URL = replaceParameter(request.URL, scheme.InQuery, text)
	} else if scheme.tokenInBody() {
		whole := v.newView(request.withBody(request.Plain()), v.signed)
		request.setPlain(scheme.withBodyToken(whole, v.listSignedViews(scheme, whole), text))
	}
}

// withBodyToken returns the body with text in place of the token in each of the views.
func (s *Scheme) withBodyToken(whole *View, views []*View, text string) []byte {
	location := s.InBody[0]
	if location.edit == nil {
		return whole.Body
	}
	var edits []edit
	for _, view := range views {
		edits = append(edits, location.edit(view, text))
	}
	if body := whole.splice(edits...); body != nil {
		return body
	}
	return whole.Body
}

// isParameter reports whether a name, as it is written in a query, is this one.
func isParameter(written, name string) bool {
	if !strings.ContainsAny(written, "%+") {
		return written == name
	}
	// An escape takes three bytes, so a longer name need not be decoded.
	if len(written) < len(name) || len(written) > 3*len(name) {
		return false
	}
	decoded, _ := url.QueryUnescape(written) // a bad escape leaves it empty
	return decoded == name
}

// readQueryTokens returns a parameter's first value. People paste tokens into URLs
// unescaped, so it is read with a plus as itself too.
func readQueryTokens(rawURL, name string) []string {
	_, query, _ := strings.Cut(rawURL, "?")
	for pair := range strings.SplitSeq(query, "&") {
		written, value, _ := strings.Cut(pair, "=")
		if isParameter(written, name) {
			decoded, _ := url.QueryUnescape(value) // a bad escape leaves it empty
			return slices.Compact([]string{decoded, value})
		}
	}
	return nil
}

// replaceParameter gives a parameter a new value wherever it occurs, and changes nothing else in a URL.
func replaceParameter(rawURL, name, value string) string {
	path, query, hasQuery := strings.Cut(rawURL, "?")
	if !hasQuery {
		return rawURL
	}
	replaced, separator := append(make([]byte, 0, len(rawURL)), path...), byte('?')
	for pair := range strings.SplitSeq(query, "&") {
		if written, _, _ := strings.Cut(pair, "="); isParameter(written, name) {
			pair = written + "=" + url.QueryEscape(value)
		}
		replaced, separator = append(append(replaced, separator), pair...), '&'
	}
	return string(replaced)
}

// withParameter returns a URL in which a parameter has this value, whether it was there or not.
func withParameter(rawURL, name, value string) string {
	if readQueryTokens(rawURL, name) != nil {
		return replaceParameter(rawURL, name, value)
	}
	separator := "?"
	if strings.Contains(rawURL, "?") {
		separator = "&"
	}
	return rawURL + separator + url.QueryEscape(name) + "=" + url.QueryEscape(value)
}

// HideParameters returns a URL, a path and query, or "?" and a query, with REDACTED as the value of
// each of the named parameters.
func HideParameters(rawURL string, names []string) string {
	for _, name := range names {
		rawURL = replaceParameter(rawURL, name, redactedToken)
	}
	return rawURL
}
