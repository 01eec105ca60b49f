package routesink

import (
	"net"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/sink"
)

// ToRequestBufferSize makes a small body go out in one write with the headers.
// It also identifies the proxy that the option `to` makes.
const ToRequestBufferSize = 4 << 10

const directWriteBufferSize = 32 << 10

// findToProxy returns the proxy if the provisioned routes are what `to` makes, and otherwise nil.
func findToProxy(routes caddyhttp.RouteList) *reverseproxy.Handler {
	if len(routes) != 1 || len(routes[0].MatcherSets) > 0 || len(routes[0].Handlers) != 1 {
		return nil
	}
	proxy, isProxy := routes[0].Handlers[0].(*reverseproxy.Handler)
	if !isProxy || proxy.RequestBuffers != ToRequestBufferSize || site.ChangesRequest(proxy) {
		return nil
	}
	return proxy
}

// findPlainUpstream returns the address if the routes, not yet provisioned, are what `to host:port` makes.
func findPlainUpstream(routes caddyhttp.RouteList) string {
	if len(routes) != 1 || len(routes[0].MatcherSetsRaw) > 0 || len(routes[0].HandlersRaw) != 1 {
		return ""
	}
	var proxy struct {
		Handler        string `json:"handler"`
		RequestBuffers int    `json:"request_buffers"`
		Upstreams      []struct {
			Dial string `json:"dial"`
		} `json:"upstreams"`
	}
	if err := caddy.StrictUnmarshalJSON(routes[0].HandlersRaw[0], &proxy); err != nil {
		return ""
	}
	if proxy.Handler != "reverse_proxy" || proxy.RequestBuffers != ToRequestBufferSize || len(proxy.Upstreams) != 1 {
		return ""
	}
	// This excludes placeholders, Unix sockets and port ranges.
	address := proxy.Upstreams[0].Dial
	_, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(address, "{/%") || strings.Contains(port, "-") || address[0] == ':' {
		return ""
	}
	return address
}

// newDirect shares and tunes the transport of proxy, which must not have been used yet.
func newDirect(address string, proxy *reverseproxy.Handler, concurrency int) *sink.Direct {
	transport := proxy.Transport.(*reverseproxy.HTTPTransport).Transport
	transport.MaxIdleConnsPerHost = max(transport.MaxIdleConnsPerHost, concurrency)
	transport.WriteBufferSize = directWriteBufferSize
	return &sink.Direct{Address: address, Transport: transport, IsDialError: isDialError}
}
