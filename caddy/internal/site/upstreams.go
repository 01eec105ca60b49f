package site

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// Upstreams holds dial addresses as configured, so they may contain placeholders.
type Upstreams []string

// ListUpstreams returns those of every reverse_proxy in routes, which may invoke the server's named routes.
func (s *Site) ListUpstreams(routes caddyhttp.RouteList) Upstreams {
	return collectUpstreams(s.buildTree(routes, nil, isAnyHandler).listHandlers()...)
}

// collectUpstreams returns those of every reverse_proxy among handlers.
func collectUpstreams(handlers ...caddyhttp.MiddlewareHandler) (set Upstreams) {
	for _, handler := range handlers {
		if proxy, ok := handler.(*reverseproxy.Handler); ok {
			for _, upstream := range proxy.Upstreams {
				set = append(set, upstream.Dial)
			}
		}
	}
	return set
}

// normalizeUpstream returns dial with one spelling for the loopback host.
func normalizeUpstream(dial string) string {
	address, err := caddy.ParseNetworkAddress(dial)
	if err != nil || address.IsUnixNetwork() {
		return dial
	}
	ip, _ := netip.ParseAddr(address.Host) // a name gives the zero value
	address.Host = strings.ToLower(address.Host)
	if address.Host == "" || ip == netip.IPv6Loopback() || address.Host == "127.0.0.1" {
		address.Host = "localhost"
	}
	return address.String()
}

// overlaps reports whether the sets share an address once replacer has expanded them,
// as the proxy does before it dials.
func (s Upstreams) overlaps(other Upstreams, replacer *caddy.Replacer) bool {
	resolveAddress := func(dial string) string { return normalizeUpstream(replacer.ReplaceAll(dial, "")) }
	return slices.ContainsFunc(s, func(dial string) bool {
		address := resolveAddress(dial)
		return slices.ContainsFunc(other, func(otherDial string) bool { return resolveAddress(otherDial) == address })
	})
}

// mayOverlap reports whether the sets can share an address for some request.
func (s Upstreams) mayOverlap(other Upstreams) bool {
	hasPlaceholder := func(dial string) bool { return strings.Contains(dial, "{") }
	return slices.ContainsFunc(slices.Concat(s, other), hasPlaceholder) ||
		s.overlaps(other, caddy.NewEmptyReplacer())
}
