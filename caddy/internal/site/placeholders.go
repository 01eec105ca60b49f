package site

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddy-postern/postern/internal/endpoint"
)

// arrivalPlaceholder matches the placeholders whose values a stored request cannot
// reproduce: those that a matcher or a handler set, and those about the connection.
var arrivalPlaceholder = regexp.MustCompile(
	`\{(http\.(?:regexp|matchers|url_pattern|auth|request\.(?:tls|uuid|proto|local))[^{}"]*)\}`)

// findArrivalPlaceholders returns the names of those that a JSON config uses.
func findArrivalPlaceholders(config []byte) (names []string) {
	for _, match := range arrivalPlaceholder.FindAllSubmatch(config, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

// listArrivalPlaceholders adds to names those in the site's handlers that a delivery can run.
// The server's routes must be complete.
func (s *Site) listArrivalPlaceholders(names []string) []string {
	for _, handler := range slices.Concat(s.preceding().listHandlers(), s.following().listHandlers()) {
		if setsVariables(handler) || ChangesRequest(handler) {
			encoded, _ := json.Marshal(handler) // a handler came from JSON
			names = append(names, findArrivalPlaceholders(encoded)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// GetReplacer returns the replacer of a request that Caddy has prepared.
func GetReplacer(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

// CapturePlaceholders returns the values that the site's arrival placeholders have in r, or nil if none has one.
func (s *Site) CapturePlaceholders(r *http.Request) (values map[string]string) {
	for _, name := range s.arrivalPlaceholders() {
		if value, known := GetReplacer(r).GetString(name); known {
			if values == nil {
				values = map[string]string{}
			}
			values[name] = value
		}
	}
	return values
}

// restorePlaceholders gives a stored request's placeholders their values on arrival.
// Caddy does not expand a value again.
func restorePlaceholders(r *http.Request) {
	if message := endpoint.GetMessage(r); message != nil {
		for name, value := range message.Placeholders {
			GetReplacer(r).Set(name, value)
		}
	}
}
