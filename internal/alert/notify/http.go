package notify

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/caddy-postern/postern/internal/backoff"
)

// httpClient follows no redirect: it would turn a POST into a GET, whose 200 does not confirm a delivery.
var httpClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A statusError is an HTTP response with a status other than 2xx.
type statusError struct {
	status     int
	retryAfter time.Duration
}

func (e *statusError) Error() string { return fmt.Sprint("it answered ", e.status) }

func isHTTPScheme(scheme string) bool { return scheme == "http" || scheme == "https" }

func postJSON[Body any](ctx context.Context, address *url.URL, body Body) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return sendRequest(ctx, http.MethodPost, address, http.Header{"Content-Type": {"application/json"}}, encoded)
}

// sendRequest takes ownership of header. A user and password in address are sent with Basic authentication.
func sendRequest(ctx context.Context, method string, address *url.URL, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header
	request.Header.Set("User-Agent", "Postern")
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return &statusError{response.StatusCode, backoff.RetryAfter(response.Header, time.Now())}
	}
	return nil
}
