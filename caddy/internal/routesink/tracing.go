package routesink

import (
	"context"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/tracing"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// spanAttributes gives the header that each of an attempt's attributes is read from.
var spanAttributes = map[string]string{
	"postern.endpoint": "Postern-Endpoint", "postern.target": "Postern-Target", "postern.attempt": "Postern-Attempt",
	"postern.event.id": "Postern-Event-Id", "postern.event.type": "Postern-Event-Type",
}

// traceAttempt has Caddy's own tracing make a span for an attempt. That directive wrote the request's
// span into the headers, which were stored, so the link to it holds across a restart. The attempt
// begins a trace of its own, since it may come days later.
func traceAttempt(tracer *tracing.Tracing, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	var format propagation.TraceContext
	link := trace.LinkFromContext(format.Extract(context.Background(), propagation.HeaderCarrier(r.Header)))
	for _, name := range format.Fields() {
		r.Header.Del(name)
	}
	return tracer.ServeHTTP(w, r, caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		span := trace.SpanFromContext(r.Context())
		span.SetName("postern attempt")
		span.AddLink(link)
		for name, header := range spanAttributes {
			span.SetAttributes(attribute.String(name, r.Header.Get(header)))
		}
		err := next.ServeHTTP(w, r)
		if err != nil {
			span.SetStatus(codes.Error, TranslateError(err).Error())
		}
		return err
	}))
}
