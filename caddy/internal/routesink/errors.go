package routesink

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddy-postern/postern/internal/sink"
)

var (
	errAmbiguousRoot = errors.New("the endpoint is in several sites with different roots, " +
		"and the event's URL fits none of them best; " +
		"put root inside deliver, or give each site an endpoint with its own name")
	errAmbiguousRoute = errors.New("the endpoint is in several sites that change its path or headers differently, " +
		"and the event's URL fits none of them best; " +
		"add the event's host to its site again, or replace `to` with a deliver block")
)

// TranslateError strips a Caddy handler's error of its trace, and wraps the sink error that classifies it.
func TranslateError(err error) error {
	if err == nil {
		return nil
	}
	handlerErr, isHandlerErr := errors.AsType[caddyhttp.HandlerError](err)
	status := handlerErr.StatusCode
	if isHandlerErr {
		err = cmp.Or(handlerErr.Err, fmt.Errorf("a handler gave the error status %d", status))
	}
	switch {
	// Caddy does not export the error for upstreams that all fail their health checks.
	case isDialError(err) || err.Error() == "no upstreams available":
		return fmt.Errorf("%w: %w", sink.ErrUnreachable, err)
	case sink.IsEOF(err):
		return sink.ErrConnectionClosed
	case status == http.StatusBadGateway || status == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: %w", sink.ErrNoAnswer, err)
	default:
		return err
	}
}

func isDialError(err error) bool {
	_, ok := errors.AsType[reverseproxy.DialError](err)
	return ok
}
