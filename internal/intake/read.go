package intake

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// A request is all that a verdict depends on.
type request struct {
	// message has the headers as they came.
	message     event.Message
	url         string
	destination dedupe.Destination
	// inflated is the body with its gzip undone, or nil.
	inflated []byte
	at       time.Time
	// unfit says why it cannot be a signed request. It may still be a handshake.
	unfit error
}

func (r *request) signed() *verifier.Request {
	return &verifier.Request{
		Method:   r.message.Method,
		URL:      r.url,
		Header:   r.message.Header,
		Body:     r.message.Body,
		Inflated: r.inflated,
	}
}

// read refuses what it can before it reads the body. The request has whatever was read, even then.
func (in *Intake) read(call *Call, upload *upload) (sent *request, err error) {
	r := call.Request
	sent = &request{url: call.URL, destination: call.Destination, message: event.Message{
		Method:       r.Method,
		TLS:          r.TLS != nil,
		Host:         r.Host,
		URI:          r.URL.RequestURI(),
		OriginalURI:  call.OriginalURI,
		RemoteAddr:   r.RemoteAddr,
		Header:       r.Header,
		Placeholders: call.Placeholders,
	}}
	defer func() { sent.at = time.Now() }()
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		sent.message.LocalPort = local.Port
	}
	provider, limit := in.Verifier.Provider(), min(cmp.Or(call.BodyLimit, in.MaxBody), in.MaxBody)
	allowedMethod := r.Method == http.MethodPost || slices.Contains(provider.Methods, r.Method)
	switch {
	case in.HasLoopMarker(r.Header):
		return sent, refusal(
			loopDetected,
			"this is the endpoint's own delivery; point `to` at the app, not at the site that Postern guards",
		)
	case in.AllowIP != nil && !in.AllowIP(call.ClientIP.Unmap().WithZone("")):
		return sent, refusal(
			ipNotAllowed,
			"the client's address is not listed in allow_ips; behind a load balancer, set trusted_proxies",
		)
	case r.ContentLength > limit && allowedMethod:
		return sent, tooLargeFor(limit)
	case in.ChallengeBasic && r.Header.Get("Authorization") == "":
		return sent, refusal(
			missingCredentials,
			"the sender was asked for its Basic credentials, and should now send the request again with them",
		)
	}
	gzipped, err := verifier.Gzipped(r.Header)
	if err != nil {
		return sent, err
	}
	sent.unfit = explainMissing(in.Verifier.CheckHeader(r.Header))
	if !allowedMethod {
		sent.unfit = refusal(methodNotAllowed, "the provider does not use this method")
	}
	if sent.unfit != nil {
		if limit = verifier.MaxGreeting; provider.Greet == nil || r.ContentLength > limit {
			return sent, sent.unfit
		}
	}
	if sent.message.Body, err = upload.read(r, limit); err == nil && gzipped && len(sent.message.Body) > 0 {
		sent.inflated, err = upload.inflate(sent.message.Body, limit)
	}
	if err != nil {
		return sent, cmp.Or(sent.unfit, err)
	}
	return sent, nil
}

// explainMissing adds to a refusal that the server may have dropped the header.
func explainMissing(err error) error {
	if refused, ok := errors.AsType[*verifier.Refusal](err); ok {
		refused.Detail += droppedByCaddy(refused.Header)
	}
	return err
}

// droppedByCaddy returns the end of a sentence about a missing header, or "". Caddy drops
// a header before any handler runs, so whether it was sent cannot be known here.
func droppedByCaddy(header string) string {
	const advice = "; Caddy drops a header whose name has %s, so add `%s %s` to the global option servers"
	switch {
	case strings.Contains(header, "_"):
		return fmt.Sprintf(advice, "an underscore", "expected_underscore_headers", header)
	case strings.Contains(header, "."):
		return fmt.Sprintf(advice, "a dot", "expected_dot_headers", header)
	default:
		return ""
	}
}
