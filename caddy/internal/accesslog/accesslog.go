// Package accesslog adds Postern's fields to Caddy's access log, and keeps a provider's secrets out of it.
package accesslog

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/verifier"
)

// A Logger logs one endpoint's requests. Caddy copies a request for the log before any handler
// runs, so the only way to redact one is to skip Caddy's entry and write an equivalent.
type Logger struct {
	config *caddyhttp.ServerLogConfig // nil if access logs are off
	logger *zap.Logger
	// headers and parameters are those that can hold a secret.
	headers, parameters []string
}

// New returns the logger for an endpoint of provider in server.
func New(ctx caddy.Context, server *caddyhttp.Server, provider *verifier.Provider) *Logger {
	log := &Logger{
		config:     server.Logs,
		logger:     ctx.Logger(new(caddyhttp.App)).Named("log.access"),
		parameters: provider.SecretParameters(),
	}
	for _, header := range provider.SecretHeaders() {
		// Caddy hides this one itself, unless told not to.
		if header != "Authorization" || (server.Logs != nil && server.Logs.ShouldLogCredentials) {
			log.headers = append(log.headers, header)
		}
	}
	return log
}

// Serve has endpoint answer call, and logs the request.
func (l *Logger) Serve(endpoint *intake.Intake, call intake.Call) {
	if l.config == nil {
		endpoint.Serve(call)
		return
	}
	ctx := call.Request.Context()
	redacted := l.redactRequest(call.Request)
	recorder := caddyhttp.NewResponseRecorder(call.Writer, nil, nil)
	started := time.Now()
	if redacted != nil {
		call.Writer = recorder
	}
	receipt := endpoint.Serve(call)
	fields := []zap.Field{
		zap.String("postern_endpoint", endpoint.Name), zap.String("postern_outcome", receipt.Outcome),
		zap.String("postern_event_id", receipt.EventID), zap.String("postern_request_id", receipt.RequestID),
	}
	skipped, _ := caddyhttp.GetVar(ctx, caddyhttp.LogSkipVar).(bool)
	if redacted == nil || skipped {
		if extra, ok := ctx.Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
			for _, field := range fields {
				extra.Add(field)
			}
		}
		return
	}
	caddyhttp.SetVar(ctx, caddyhttp.LogSkipVar, true)
	level := zap.InfoLevel
	if recorder.Status() >= http.StatusInternalServerError {
		level = zap.ErrorLevel
	}
	logCredentials := l.config.ShouldLogCredentials
	responseHeader := l.redactHeader(recorder.Header())
	entry := append([]zap.Field{
		zap.Object("request", caddyhttp.LoggableHTTPRequest{Request: redacted, ShouldLogCredentials: logCredentials}),
		zap.Int("bytes_read", receipt.BytesRead),
		zap.String("user_id", ""),
		zap.Duration("duration", time.Since(started)),
		zap.Int("size", recorder.Size()),
		zap.Int("status", recorder.Status()),
		zap.Object("resp_headers", caddyhttp.LoggableHTTPHeader{
			Header: responseHeader, ShouldLogCredentials: logCredentials,
		}),
	}, fields...)
	for _, name := range l.listLoggerNames(redacted) {
		l.logger.Named(name).Log(level, "handled request", entry...)
	}
}

// redactRequest returns a copy of the request without its secrets, or nil if it has none.
func (l *Logger) redactRequest(r *http.Request) *http.Request {
	if len(l.headers)+len(l.parameters) == 0 {
		return nil
	}
	originalURI := site.OriginalURL(r).RequestURI()
	redactedURI := verifier.HideParameters(originalURI, l.parameters)
	hasSecretHeader := slices.ContainsFunc(l.headers, func(name string) bool { return r.Header[name] != nil })
	if redactedURI == originalURI && !hasSecretHeader {
		return nil
	}
	redacted := r.WithContext(r.Context())
	redacted.RequestURI, redacted.Header = redactedURI, l.redactHeader(r.Header)
	return redacted
}

// redactHeader returns a copy of header without its secrets, which a response may echo from the request.
func (l *Logger) redactHeader(header http.Header) http.Header {
	header = header.Clone()
	// A proxy in front may have copied the URL into a header.
	for _, values := range header {
		for i, value := range values {
			values[i] = verifier.HideParameters(value, l.parameters)
		}
	}
	for _, name := range l.headers {
		if header[name] != nil {
			header[name] = []string{"REDACTED"}
		}
	}
	return header
}

// listLoggerNames returns the loggers that Caddy would write the entry for r to.
func (l *Logger) listLoggerNames(r *http.Request) (names []string) {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	isHost := func(pattern string) bool { return certmagic.MatchWildcard(host, pattern) }
	names, mapped := l.config.LoggerNames[host]
	for pattern, loggers := range l.config.LoggerNames {
		if !mapped && isHost(pattern) {
			names, mapped = loggers, true
		}
	}
	if !mapped {
		if l.config.SkipUnmappedHosts || slices.ContainsFunc(l.config.SkipHosts, isHost) {
			return nil
		}
		names = []string{l.config.DefaultLoggerName}
	}
	// The log_name directive overrides the site's.
	if chosen, ok := caddyhttp.GetVar(r.Context(), caddyhttp.AccessLoggerNameVarKey).([]any); ok {
		names = nil
		for _, name := range chosen {
			names = append(names, fmt.Sprint(name))
		}
	}
	return names
}
