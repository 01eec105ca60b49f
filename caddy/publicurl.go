package posterncaddy

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// parsePublicURL gives nil for no text.
func parsePublicURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	parsed, err := url.Parse(text)
	if err != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") || parsed.Host == "" || parsed.User != nil {
		return nil, errors.New(
			"write it as the provider has it, such as https://shop.example.com/hook, without credentials",
		)
	}
	return parsed, nil
}

// seenURL returns the URL that the sender called as far as Caddy can tell, before any rewrite.
func seenURL(r *http.Request) string {
	target := r.RequestURI
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		// The request line's own text keeps the sender's escapes.
		if target = original.RequestURI; !strings.HasPrefix(target, "/") {
			target = original.URL.RequestURI()
		}
	}
	scheme, host := "http", r.Host
	if r.TLS != nil {
		scheme = "https"
	}
	if trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool); trusted {
		scheme, host = cmp.Or(forwarded(r, "X-Forwarded-Proto"), scheme), cmp.Or(forwarded(r, "X-Forwarded-Host"), host)
	}
	return scheme + "://" + host + target
}

// calledURL lets public_url replace as much of a seen URL as it has: the origin, the path, and a query that the request lacks.
func (h *Handler) calledURL(seen string) string {
	public := h.publicURL
	if public == nil {
		return seen
	}
	_, rest, _ := strings.Cut(seen, "://")
	_, target, _ := strings.Cut(rest, "/")
	path, query, hasQuery := strings.Cut("/"+target, "?")
	if public.Path != "" && public.Path != "/" {
		path = public.EscapedPath()
	}
	// A request's own query is never replaced, or it would reach the app unsigned.
	if query = cmp.Or(query, public.RawQuery); hasQuery || query != "" {
		path += "?" + query
	}
	return public.Scheme + "://" + public.Host + path
}

// forwarded returns the value that the outermost proxy gave.
func forwarded(r *http.Request, name string) string {
	first, _, _ := strings.Cut(r.Header.Get(name), ",")
	if strings.ContainsAny(first, "/?#") {
		return "" // it would pass for part of the path
	}
	return strings.TrimSpace(first)
}
