package posterncaddy

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/caddy-postern/postern/caddy/internal/pathguard"
	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/dedupe"
)

// destination returns where a request was sent, given the URL that was called.
// It also returns the request's URI before a rewrite, if there was one.
func (h *Handler) destination(r *http.Request, called string) (to dedupe.Destination, originalURI string) {
	original := site.OriginalURL(r)
	_, host, _ := strings.Cut(called, "://")
	host, _, _ = strings.Cut(host, "/")
	to.Host, to.Query = strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), "."), original.RawQuery
	if original.Path != r.URL.Path || original.RawQuery != r.URL.RawQuery {
		originalURI = original.RequestURI()
	}
	to.OnePath = h.guard.IsLiteral() && original.Path == r.URL.Path
	if to.OnePath {
		to.Path = h.guard.NormalizedPath()
	} else {
		to.Path = pathguard.Canonicalize(original.Path)
	}
	return to, originalURI
}
