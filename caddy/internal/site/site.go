// Package site inspects the Caddy routes around an endpoint without serving a request.
package site

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/requestbody"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/tracing"
)

// A Site is a server's routes as seen from one endpoint in them.
type Site struct {
	server *caddyhttp.Server

	// The server's routes are complete only after provisioning, so the other fields are lazy.
	endpoints, bodyLimits func() routeTree
	// preceding has the handlers before the endpoint that set variables or rewrite.
	preceding func() routeTree
	// following has all the handlers after the endpoint.
	following func() routeTree
	// arrivalPlaceholders names the placeholders whose values are stored with each event.
	arrivalPlaceholders func() []string
	needsReplay         func() bool
	tracer              func() *tracing.Tracing
}

// New returns the site of endpoint, and takes every handler of the type E for an endpoint.
// config is the endpoint's JSON from before its routes were loaded, since loading clears theirs.
func New[E caddyhttp.MiddlewareHandler](server *caddyhttp.Server, endpoint E, config []byte) *Site {
	s := &Site{server: server}
	self := caddyhttp.MiddlewareHandler(endpoint)
	filterRoutes := func(include handlerPredicate) routeTree {
		return s.buildTree(server.Routes, nil, func(h caddyhttp.MiddlewareHandler) bool {
			return h == self || include(h)
		})
	}
	s.endpoints = sync.OnceValue(func() routeTree { return filterRoutes(isType[E]) })
	s.bodyLimits = sync.OnceValue(func() routeTree { return filterRoutes(limitsBody).selectSiblings(self) })
	s.preceding = sync.OnceValue(func() routeTree { return filterRoutes(setsVariablesOrRewrites).selectBefore(self) })
	s.following = sync.OnceValue(func() routeTree { return filterRoutes(isAnyHandler).selectAfter(self) })
	s.tracer = sync.OnceValue(func() *tracing.Tracing {
		tracers := filterRoutes(isType[*tracing.Tracing]).selectBefore(self).listHandlers()
		if len(tracers) == 0 {
			return nil
		}
		return tracers[0].(*tracing.Tracing)
	})
	configured := findArrivalPlaceholders(config)
	s.arrivalPlaceholders = sync.OnceValue(func() []string { return s.listArrivalPlaceholders(configured) })
	s.needsReplay = sync.OnceValue(func() bool {
		return slices.ContainsFunc(s.preceding().listHandlers(), setsVariables) || len(s.arrivalPlaceholders()) > 0
	})
	return s
}

// Server returns the server that the endpoint is in.
func (s *Site) Server() *caddyhttp.Server { return s.server }

// Tracer returns the tracing directive before the endpoint, or nil.
func (s *Site) Tracer() *tracing.Tracing { return s.tracer() }

// BodyLimit returns the limit for r of a request_body directive in the endpoint's
// block, or zero. The endpoint runs first and so applies it itself.
func (s *Site) BodyLimit(r *http.Request) (limit int64) {
	s.bodyLimits().walk(r, func(handler caddyhttp.MiddlewareHandler) bool {
		size := handler.(*requestbody.RequestBody).MaxSize
		limit = min(cmp.Or(limit, size), size)
		return false
	})
	return limit
}

// WalkEndpoints visits the server's endpoints whose routes match r, until visit returns true.
func (s *Site) WalkEndpoints(r *http.Request, visit func(caddyhttp.MiddlewareHandler) (stop bool)) {
	s.endpoints().walk(r, visit)
}

// StrippedPrefix returns the path prefix that rewrites remove before the endpoint.
func (s *Site) StrippedPrefix() (prefix string) {
	for _, handler := range s.preceding().listHandlers() {
		if rewriter, ok := handler.(*rewrite.Rewrite); ok {
			prefix += rewriter.StripPathPrefix
		}
	}
	return prefix
}

// ListensOn reports whether the server listens on port. Zero is unknown, and matches any server.
func (s *Site) ListensOn(port int) bool {
	return port == 0 || slices.ContainsFunc(s.server.Listen, func(listen string) bool {
		address, err := caddy.ParseNetworkAddress(listen)
		return err == nil && address.StartPort <= uint(port) && uint(port) <= address.EndPort
	})
}

// OriginalURL returns the URL of r before any rewrite.
func OriginalURL(r *http.Request) *url.URL {
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		return original.URL
	}
	return r.URL
}
