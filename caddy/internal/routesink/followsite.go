package routesink

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/endpoint"
)

// followSite returns a stored request as the route of origin would give it to the target's
// upstream, and the proxy at the end of that route. If there is no such route, it returns fallback.
func (s *Sink) followSite(
	w http.ResponseWriter, stored *http.Request, origin *site.Site, fallback *http.Request,
) (*http.Request, *reverseproxy.Handler) {
	changed, _ := origin.PrepareRequest(w, stored.Clone(stored.Context()), true)
	// A matcher may read the body.
	changed.Body, _ = stored.GetBody()
	proxy := origin.FollowRoute(changed, s.upstreams)
	if proxy == nil {
		return fallback, nil
	}
	changed.Body = stored.Body
	// A site may delete Postern-* headers so that its visitors cannot forge them.
	endpoint.CopyOwnHeaders(changed.Header, stored.Header)
	return changed, proxy
}

// areRoutesEquivalent reports whether all of sites would give the app the same request.
// Otherwise a guess could deliver an event with another site's path or tenant header.
func (s *Sink) areRoutesEquivalent(stored *http.Request, sites []*site.Site) bool {
	describeRequest := func(origin *site.Site) string {
		r, proxy := s.followSite(site.DiscardWriter{}, stored, origin, stored)
		if proxy != nil && proxy.Rewrite != nil {
			proxy.Rewrite.Rewrite(r, site.GetReplacer(r))
		}
		if proxy != nil && site.ChangesRequest(proxy.Headers) {
			proxy.Headers.Request.ApplyToRequest(r)
		}
		return fmt.Sprintf("%q %q %q %q", r.Method, r.Host, r.URL.RequestURI(), r.Header)
	}
	return !slices.ContainsFunc(sites[1:], func(other *site.Site) bool {
		return describeRequest(other) != describeRequest(sites[0])
	})
}

// withRequestChanges returns proxy with the header_up and rewrite of siteProxy. It takes nothing else, since a
// handle_response could turn the app's failure into a 200. The Postern-* headers in original are kept.
func withRequestChanges(
	proxy reverseproxy.Handler, siteProxy *reverseproxy.Handler, original http.Header,
) caddyhttp.Handler {
	proxy.Rewrite = siteProxy.Rewrite
	if siteProxy.Headers != nil {
		proxy.Headers = &headers.Handler{Request: siteProxy.Headers.Request}
		proxy.Transport = ownHeadersTransport{next: proxy.Transport, original: original}
	}
	return caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		return proxy.ServeHTTP(w, r, site.NoopHandler)
	})
}

// An ownHeadersTransport restores the Postern-* headers in original, after header_up has run.
type ownHeadersTransport struct {
	next     http.RoundTripper
	original http.Header
}

// RoundTrip implements http.RoundTripper.
func (t ownHeadersTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	restored := *r
	restored.Header = r.Header.Clone()
	endpoint.CopyOwnHeaders(restored.Header, t.original)
	return t.next.RoundTrip(&restored)
}
