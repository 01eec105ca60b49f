// Package routesink is the sink.Sink that runs a target's Caddy handlers, from `to` or `deliver`.
package routesink

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/tracing"

	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/sink"
)

// Options configure a Sink.
type Options struct {
	// Routes are the target's, not yet provisioned.
	Routes caddyhttp.RouteList
	// Site is the one that is being provisioned.
	Site *site.Site
	// ListSites returns every site that has the endpoint. It is called once, after the config has loaded.
	ListSites func() []*site.Site
	// AllowDirect lets attempts to one plain upstream bypass the reverse_proxy handler, through sink.Direct.
	AllowDirect bool
	// Concurrency is the target's. sink.Direct keeps at least that many idle connections.
	Concurrency int
}

// A Sink runs a target's own routes on a stored request. Going back in
// through the server would send it to whatever matches after a reload.
type Sink struct {
	chain     caddyhttp.Handler
	upstreams site.Upstreams
	// toProxy is the proxy that the option `to` made, or nil for `deliver`.
	toProxy *reverseproxy.Handler
	// direct, if set, is the fast path for toProxy.
	direct *sink.Direct
	sites  func() []*site.Site
	// followsSite is whether a site may change requests on its own route to the upstream of toProxy.
	followsSite func() bool
}

// New provisions options.Routes and returns their sink.
func New(ctx caddy.Context, options Options) (*Sink, error) {
	routes := options.Routes
	// Provisioning clears the JSON that this reads.
	directAddress := findPlainUpstream(routes)
	if err := routes.Provision(ctx); err != nil {
		return nil, err
	}
	s := &Sink{
		chain:     routes.Compile(site.NoopHandler),
		upstreams: options.Site.ListUpstreams(routes),
		toProxy:   findToProxy(routes),
		sites:     sync.OnceValue(options.ListSites),
	}
	if options.AllowDirect && directAddress != "" {
		s.direct = newDirect(directAddress, s.toProxy, options.Concurrency)
	}
	s.followsSite = sync.OnceValue(func() bool {
		return s.toProxy != nil && slices.ContainsFunc(s.sites(), func(candidate *site.Site) bool {
			return candidate.MayChangeRequestsTo(s.upstreams)
		})
	})
	return s, nil
}

// Upstreams returns the addresses that the routes proxy to.
func (s *Sink) Upstreams() site.Upstreams { return s.upstreams }

// Send implements sink.Sink.
func (s *Sink) Send(ctx context.Context, message *sink.Message) *sink.Result {
	if s.canSendDirect(message.Request) && !s.followsSite() && !sink.HasForwardedHeaders(message.Request) {
		return s.direct.Send(ctx, message)
	}
	return sink.HandlerFunc(s.serveAttempt).Send(ctx, message)
}

// ServeObserved runs the routes on an observed request, which is not an attempt: it has its own span,
// and may be a stream.
func (s *Sink) ServeObserved(w http.ResponseWriter, observed *http.Request) error {
	r, _, err := s.prepareInBestSite(w, observed, false)
	if err != nil {
		return err
	}
	return TranslateError(s.chain.ServeHTTP(w, r))
}

func (s *Sink) serveAttempt(w http.ResponseWriter, stored *http.Request) error {
	isDirect := s.canSendDirect(stored)
	r, bestSites, err := s.prepareInBestSite(w, stored, s.followsSite())
	if err != nil {
		return err
	}
	chain := s.chain
	if s.followsSite() {
		if !s.areRoutesEquivalent(stored, bestSites) {
			return errAmbiguousRoute
		}
		var siteProxy *reverseproxy.Handler
		r, siteProxy = s.followSite(w, stored, bestSites[0], r)
		if siteProxy != nil && site.ChangesRequest(siteProxy) {
			chain = withRequestChanges(*s.toProxy, siteProxy, stored.Header)
			isDirect = false
		}
	}
	switch {
	case isDirect:
		isTrustedProxy, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
		return s.direct.Proxy(w, r, isTrustedProxy)
	case s.tracer() != nil:
		return TranslateError(traceAttempt(s.tracer(), w, r, chain))
	default:
		return TranslateError(chain.ServeHTTP(w, r))
	}
}

func (s *Sink) canSendDirect(r *http.Request) bool {
	if s.direct == nil || s.tracer() != nil {
		return false
	}
	_, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil
}

func (s *Sink) tracer() *tracing.Tracing { return s.sites()[0].Tracer() }

var _ sink.Sink = (*Sink)(nil)
