package notify

import (
	"context"
	"errors"
	"net/http"
	"net/url"
)

// A heartbeatSender makes a GET request with no message.
type heartbeatSender struct{ address *url.URL }

func newHeartbeatSender(address *url.URL) (sender, error) {
	if !isHTTPScheme(address.Scheme) {
		return nil, errors.New("it must begin with https:// or http://")
	}
	return &heartbeatSender{address}, nil
}

func (s *heartbeatSender) send(ctx context.Context, _ Message) error {
	return sendRequest(ctx, http.MethodGet, s.address, http.Header{}, nil)
}
