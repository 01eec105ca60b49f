// Package pathguard matches a request against an endpoint's path, and against the aliases
// of that path that servers and frameworks route to the same code.
package pathguard

import (
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// A Score says how closely a request matches a Guard; the greater wins. The
// length of the guard's pattern is added to a wildcard or alias match.
type Score int

// The scores, from lowest to highest.
const (
	NoMatch       Score = 0
	wildcardMatch Score = 1
	aliasMatch    Score = 1 << 20
	ExactMatch    Score = math.MaxInt32
)

// A Guard recognises one path and its aliases.
// Guarding too much costs a 401; too little lets a forgery in.
type Guard struct {
	pattern string
	// Either normalized is the path in normal form, or wildcard is set.
	normalized string
	wildcard   caddyhttp.MatchPath
}

// New returns nil, which matches everything exactly, for an empty pattern.
func New(ctx caddy.Context, pattern string) (*Guard, error) {
	if pattern == "" {
		return nil, nil
	}
	guard := &Guard{pattern: pattern}
	if strings.Contains(pattern, "*") {
		guard.wildcard = caddyhttp.MatchPath{pattern}
		return guard, guard.wildcard.Provision(ctx)
	}
	if decoded, err := url.PathUnescape(pattern); err == nil {
		guard.pattern = decoded
	}
	guard.normalized = trimFrontController(guard.pattern)
	return guard, nil
}

// Match scores the path of r.
func (g *Guard) Match(r *http.Request) Score {
	if g == nil || r.URL.Path == g.pattern {
		return ExactMatch
	}
	if g.wildcard == nil {
		if g.MatchesLiteral(r.URL.Path) {
			return aliasMatch + Score(len(g.pattern))
		}
		return NoMatch
	}
	matches := func(r *http.Request) bool {
		matched, err := g.wildcard.MatchWithError(r)
		return matched || err != nil
	}
	matchesCandidate := func(candidate string) bool {
		probe := r.WithContext(r.Context())
		variants := []string{candidate, candidate + "/", trimFormatSuffix(candidate)}
		return slices.ContainsFunc(variants, func(path string) bool {
			probe.URL = &url.URL{Path: path}
			return matches(probe)
		})
	}
	if matches(r) || slices.ContainsFunc(listInterpretations(r.URL.Path), matchesCandidate) {
		return wildcardMatch + Score(len(g.pattern))
	}
	return NoMatch
}

// IsLiteral reports whether g guards one path, with no wildcard. It is false for a nil Guard.
func (g *Guard) IsLiteral() bool { return g != nil && g.wildcard == nil }

// Path returns a literal guard's path as configured, but unescaped.
func (g *Guard) Path() string { return g.pattern }

// NormalizedPath returns a literal guard's path in normal form.
func (g *Guard) NormalizedPath() string { return g.normalized }

// MatchesLiteral reports whether requestPath, which is unescaped, is an alias of a literal guard's path.
func (g *Guard) MatchesLiteral(requestPath string) bool {
	return slices.ContainsFunc(listInterpretations(requestPath), g.isAlias)
}

func (g *Guard) isAlias(candidate string) bool {
	// For the root, a format would take in /favicon.ico and its like.
	return candidate == g.normalized || (g.normalized != "/" && trimFormatSuffix(candidate) == g.normalized)
}
