package posterncaddy

import (
	"context"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddy-postern/postern/caddy/internal/accesslog"
	"github.com/caddy-postern/postern/caddy/internal/pathguard"
	"github.com/caddy-postern/postern/caddy/internal/routesink"
	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/intake"
)

func init() {
	caddy.RegisterModule(new(Handler))
	httpcaddyfile.RegisterDirective("postern", parseDirective)
	// Any later, and a rewrite, try_files or handle beside it could route around it,
	// and request_body's own refusal could reach the app through handle_errors.
	httpcaddyfile.RegisterDirectiveOrder("postern", httpcaddyfile.Before, "request_body")
}

// Handler guards a webhook URL. It verifies each request, stores the event
// once, acknowledges it, and delivers it to the app with retries.
type Handler struct {
	Config

	// Resolved secrets stay unexported: trace logging writes out a handler's exported fields.
	intake *intake.Intake
	// identity is equal for handlers that are the same endpoint, wherever each was written.
	identity [sha256.Size]byte
	// defaultSink is the default target's, or nil if that stands for the next handler.
	defaultSink *routesink.Sink
	guard       *pathguard.Guard
	site        *site.Site
	placement   site.Placement
	accessLog   *accesslog.Logger
	publicURL   *url.URL
}

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.postern", New: func() caddy.Module { return new(Handler) }}
}

// verifiedKey marks the context of an inline request on its way to the app, so
// that a broader endpoint further on does not judge it by another secret.
type verifiedKey struct{}

// observerKey holds the *Handler that has observed a request, so that it does not observe it again further on.
type observerKey struct{}

// ServeHTTP returns no error for a request that it enforces on: handle_errors could forward
// it to the app, or answer 200 for an event that was not stored.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	score := h.guard.Match(r)
	if score == pathguard.NoMatch || r.Context().Value(verifiedKey{}) != nil {
		return next.ServeHTTP(w, r)
	}
	chosen := h
	if score < pathguard.ExactMatch {
		chosen = h.selectEndpoint(r, score)
	}
	if r.Context().Value(observerKey{}) == chosen {
		return next.ServeHTTP(w, r)
	}

	address, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	clientIP, _ := netip.ParseAddr(address) // none on a Unix socket
	call := intake.Call{
		Writer: w, Request: r, SeenURL: seenURL(r), ClientIP: clientIP, BodyLimit: chosen.site.BodyLimit(r),
		Placeholders: chosen.site.CapturePlaceholders(r),
		Next: func(w http.ResponseWriter, r *http.Request) error {
			verified := r.WithContext(context.WithValue(r.Context(), verifiedKey{}, true))
			return routesink.TranslateError(next.ServeHTTP(w, verified))
		},
	}
	call.URL = chosen.calledURL(call.SeenURL)
	call.Destination, call.OriginalURI = chosen.destination(r, call.URL)
	var err error
	if chosen.Observe {
		call.PassOn = func(w http.ResponseWriter, r *http.Request) int {
			recorder := caddyhttp.NewResponseRecorder(w, nil, nil)
			err = chosen.passOn(recorder, r, next)
			return recorder.Status()
		}
	}
	chosen.accessLog.Serve(chosen.intake, call)
	return err
}

// selectEndpoint returns the endpoint whose path matches r most closely, whatever order
// they were written in. score is that of h.
func (h *Handler) selectEndpoint(r *http.Request, score pathguard.Score) *Handler {
	best, bestScore := h, score
	h.site.WalkEndpoints(r, func(handler caddyhttp.MiddlewareHandler) bool {
		if other := handler.(*Handler); other.guard != nil {
			if otherScore := other.guard.Match(r); otherScore > bestScore {
				best, bestScore = other, otherScore
			}
		}
		return bestScore == pathguard.ExactMatch
	})
	return best
}

// passOn gives an observed request to the next handler, as if the endpoint were not there. Only if the site
// would not take it to the default target's app does it go to that target. It is not marked as verified,
// so another endpoint further on still checks it.
func (h *Handler) passOn(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if h.defaultSink == nil || h.site.RoutesTo(r, h.defaultSink.Upstreams()) {
		return next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), observerKey{}, h)))
	}
	r.RequestURI = site.OriginalURL(r).RequestURI()
	h.intake.AddLoopMarker(r.Header)
	if err := h.defaultSink.ServeObserved(w, r); err != nil {
		return caddyhttp.Error(http.StatusBadGateway, err)
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
