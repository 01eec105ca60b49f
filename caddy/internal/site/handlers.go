package site

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/requestbody"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

type handlerPredicate func(caddyhttp.MiddlewareHandler) bool

func isAnyHandler(caddyhttp.MiddlewareHandler) bool { return true }

func isType[T caddyhttp.MiddlewareHandler](handler caddyhttp.MiddlewareHandler) bool {
	_, ok := handler.(T)
	return ok
}

func limitsBody(handler caddyhttp.MiddlewareHandler) bool {
	body, ok := handler.(*requestbody.RequestBody)
	return ok && body.MaxSize > 0
}

// setsVariables is true of root, vars and map.
func setsVariables(handler caddyhttp.MiddlewareHandler) bool {
	return isType[*caddyhttp.VarsMiddleware](handler) || isType[*maphandler.Handler](handler)
}

func setsVariablesOrRewrites(handler caddyhttp.MiddlewareHandler) bool {
	return setsVariables(handler) || isType[*rewrite.Rewrite](handler)
}

// ChangesRequest is true of rewrite, uri, handle_path, request_header, and a proxy with header_up or rewrite.
func ChangesRequest(handler caddyhttp.MiddlewareHandler) bool {
	switch handler := handler.(type) {
	case *headers.Handler:
		return handler != nil && handler.Request != nil
	case *reverseproxy.Handler:
		return handler.Rewrite != nil || ChangesRequest(handler.Headers)
	default:
		return isType[*rewrite.Rewrite](handler)
	}
}

// isForwardAuth reports whether proxy is what forward_auth makes: a GET, after which the routes continue.
func isForwardAuth(proxy *reverseproxy.Handler) bool {
	return len(proxy.HandleResponse) > 0 && proxy.Rewrite != nil && proxy.Rewrite.Method == http.MethodGet
}

// NoopHandler ends a handler chain. It writes no status, which never counts as success.
var NoopHandler = caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })

// applyHandler runs a handler that only changes r or its variables.
func applyHandler(handler caddyhttp.MiddlewareHandler, r *http.Request) {
	// Such a handler never fails. What it does to the response is discarded.
	_ = handler.ServeHTTP(DiscardWriter{}, r, NoopHandler)
}

// A DiscardWriter is an http.ResponseWriter that keeps nothing.
type DiscardWriter struct{}

// Header implements http.ResponseWriter.
func (DiscardWriter) Header() http.Header { return http.Header{} }

// Write implements http.ResponseWriter.
func (DiscardWriter) Write(data []byte) (int, error) { return len(data), nil }

// WriteHeader implements http.ResponseWriter.
func (DiscardWriter) WriteHeader(int) {}
