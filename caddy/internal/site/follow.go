package site

import (
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// An endpoint runs before the directives that would have taken its requests to the app. This
// file finds that route, so that the app gets the path and headers that it got without Postern.

// MayChangeRequestsTo reports whether the site both proxies to one of upstreams and changes some
// request after the endpoint.
func (s *Site) MayChangeRequestsTo(upstreams Upstreams) bool {
	handlers := s.following().listHandlers()
	return slices.ContainsFunc(handlers, ChangesRequest) && upstreams.mayOverlap(collectUpstreams(handlers...))
}

// FollowRoute takes r, which PrepareRequest has prepared, from the endpoint to the handler that would
// answer it, and changes r as the site would. It returns that handler if it is a proxy to one of upstreams, or nil.
func (s *Site) FollowRoute(r *http.Request, upstreams Upstreams) (found *reverseproxy.Handler) {
	s.following().walk(r, func(handler caddyhttp.MiddlewareHandler) (stop bool) {
		switch handler := handler.(type) {
		case *reverseproxy.Handler:
			if isForwardAuth(handler) {
				return false
			}
			if upstreams.overlaps(collectUpstreams(handler), GetReplacer(r)) {
				found = handler
			}
			return true
		case *fileserver.FileServer:
			return !handler.PassThru
		case *caddyhttp.StaticResponse, *caddyhttp.StaticError:
			return true
		case *rewrite.Rewrite:
			// try_files falls back to a page such as /index.html, whose 200 must not count as a delivery.
			if strings.Contains(handler.URI, "{http.matchers.file.") {
				return true
			}
		}
		if setsVariables(handler) || ChangesRequest(handler) {
			applyHandler(handler, r)
		}
		return false
	})
	return found
}

// RoutesTo reports whether the handlers after the endpoint would take a live request to one of upstreams.
// It does not change r.
func (s *Site) RoutesTo(r *http.Request, upstreams Upstreams) bool {
	probe := r.Clone(r.Context())
	probe.Body, probe.RequestURI = http.NoBody, OriginalURL(r).RequestURI()
	probe, _ = s.PrepareRequest(DiscardWriter{}, probe, true)
	return s.FollowRoute(probe, upstreams) != nil
}
