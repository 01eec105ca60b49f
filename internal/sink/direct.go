package sink

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const copyBufferSize = 8 << 10

var (
	forwardedHeaders = []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}
	hopByHopHeaders  = []string{
		"Alt-Svc", "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade",
	}
	copyBuffers = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}
)

// Direct is a Sink that sends one plain HTTP upstream the request that Caddy's reverse_proxy would.
// That handler would cost a third of a delivery, and with nothing configured it only sets a few headers.
type Direct struct {
	// Address is the upstream's host and port.
	Address   string
	Transport http.RoundTripper
	// IsDialError reports whether an error from Transport is a failure to connect.
	IsDialError func(error) bool
}

// HasForwardedHeaders reports whether the request to the upstream depends on whether the sender of r is trusted.
func HasForwardedHeaders(r *http.Request) bool {
	return slices.ContainsFunc(forwardedHeaders, func(name string) bool { return r.Header[name] != nil })
}

// Send implements Sink. It does not treat the sender as a trusted proxy.
func (d *Direct) Send(ctx context.Context, message *Message) *Result {
	proxy := func(w http.ResponseWriter, r *http.Request) error { return d.Proxy(w, r, false) }
	return HandlerFunc(proxy).Send(ctx, message)
}

// Proxy sends r, which it changes, and copies the response to w. r.RemoteAddr must be an IP address
// and port. If isTrustedProxy is set, the sender's X-Forwarded-* headers are kept.
func (d *Direct) Proxy(w http.ResponseWriter, r *http.Request, isTrustedProxy bool) error {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return fmt.Errorf("parsing the sender's address: %w", err)
	}
	setForwardedHeaders(r, client.Addr(), isTrustedProxy)
	d.prepareRequest(r)

	response, err := d.Transport.RoundTrip(r)
	if err != nil {
		return d.wrapTransportError(err)
	}
	defer response.Body.Close()
	return copyResponse(w, response)
}

// prepareRequest turns a server request into a client request to the upstream.
func (d *Direct) prepareRequest(r *http.Request) {
	removeHopByHopHeaders(r.Header)
	addVia(r.Header, r.ProtoMajor, r.ProtoMinor)
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = []string{""} // or Go would send its own
	}
	if r.TLS != nil && !r.TLS.HandshakeComplete {
		r.Header["Early-Data"] = []string{"1"}
	}
	if r.ContentLength == 0 {
		r.Body = nil
	}
	upstreamURL := *r.URL
	upstreamURL.Scheme, upstreamURL.Host = "http", d.Address
	r.URL = &upstreamURL
	r.Close = false
	r.Trailer = nil
}

func (d *Direct) wrapTransportError(err error) error {
	switch {
	case d.IsDialError(err):
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	case IsEOF(err):
		return ErrConnectionClosed
	default:
		return fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
}

func copyResponse(w http.ResponseWriter, response *http.Response) error {
	removeHopByHopHeaders(response.Header)
	addVia(response.Header, response.ProtoMajor, response.ProtoMinor)
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)

	buffer := copyBuffers.Get().(*[copyBufferSize]byte)
	defer copyBuffers.Put(buffer)
	_, err := io.CopyBuffer(w, response.Body, buffer[:])
	if IsEOF(err) {
		return ErrConnectionClosed
	}
	return err
}

func setForwardedHeaders(r *http.Request, clientIP netip.Addr, isTrustedProxy bool) {
	forwardedFor := clientIP.WithZone("").String()
	if prior := strings.Join(r.Header["X-Forwarded-For"], ", "); isTrustedProxy && prior != "" {
		forwardedFor = prior + ", " + forwardedFor
	}
	r.Header["X-Forwarded-For"] = []string{forwardedFor}

	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	for name, value := range map[string]string{"X-Forwarded-Proto": scheme, "X-Forwarded-Host": r.Host} {
		if prior := r.Header[name]; isTrustedProxy && len(prior) > 0 {
			value = cmp.Or(prior[len(prior)-1], value)
		}
		r.Header[name] = []string{value}
	}
}

func removeHopByHopHeaders(header http.Header) {
	for _, listed := range header["Connection"] {
		for name := range strings.SplitSeq(listed, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHopHeaders {
		delete(header, name)
	}
}

// addVia marks a message as having passed through Caddy.
func addVia(header http.Header, major, minor int) {
	header["Via"] = append(slices.Clip(header["Via"]), strconv.Itoa(major)+"."+strconv.Itoa(minor)+" Caddy")
}

var _ Sink = (*Direct)(nil)
