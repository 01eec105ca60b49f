package site

import (
	"net/http"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// NeedsReplay reports whether a delivery depends on the routes before the endpoint.
func (s *Site) NeedsReplay() bool { return s.needsReplay() }

// PrepareRequest returns a stored request with the context that Caddy's handlers expect.
//
// With replayRoutes set, it also has the variables that a live request would have on reaching the endpoint.
// They come from the current config and not the event's, so that fixing a wrong root fixes the pending events.
// The endpoint's enclosing blocks run even if they no longer match; mismatchCount counts those that do not.
func (s *Site) PrepareRequest(
	w http.ResponseWriter, stored *http.Request, replayRoutes bool,
) (r *http.Request, mismatchCount int) {
	original := *stored
	original.URL, _ = url.ParseRequestURI(stored.RequestURI)
	if original.URL == nil {
		original.URL = new(*stored.URL)
	}
	r = caddyhttp.PrepareRequest(&original, caddy.NewReplacer(), w, s.server)
	if replayRoutes {
		// Variables may be made from the values, and a matcher that is run again may overwrite them.
		restorePlaceholders(r)
		mismatchCount = s.preceding().replay(r)
		restorePlaceholders(r)
	}
	r.Method, r.URL, r.RequestURI = stored.Method, stored.URL, stored.URL.RequestURI()
	return r, mismatchCount
}
