package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/verifier"
)

const (
	postTimeout = 70 * time.Second // just over an inline attempt's default
	maxAnswer   = 4 << 10
)

// An answer is what a webhook URL said.
type answer struct {
	HTTPStatus int `json:"http_status"`
	// Status, Error and RequestID are set when Postern itself answered. Body is any that is not its JSON.
	Status    string `json:"status,omitempty"`
	Error     string `json:"error,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	Body      string `json:"body,omitempty"`
}

func (a *answer) String() string {
	if a.RequestID != "" {
		return fmt.Sprintf("%d %s%s", a.HTTPStatus, a.Status, a.Error)
	}
	return fmt.Sprintf("%d %q", a.HTTPStatus, a.Body[:min(len(a.Body), 120)])
}

// newPoster returns a client that, like a provider, follows no redirect.
func newPoster(insecure bool) *http.Client {
	return &http.Client{
		Timeout: postTimeout,
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: insecure},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func parseWebhookURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return nil, fmt.Errorf("%q is not a URL such as http://localhost:8080/webhooks/stripe", text)
	}
	return parsed, nil
}

func post(ctx context.Context, client *http.Client, signed *verifier.Request) (*answer, error) {
	request, err := http.NewRequestWithContext(ctx, signed.Method, signed.URL, bytes.NewReader(signed.Body))
	if err != nil {
		return nil, err
	}
	request.Header = signed.Header
	response, err := client.Do(request)
	if err != nil {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			failed.URL, _, _ = strings.Cut(failed.URL, "?") // the query may hold a token
		}
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	var said answer
	if json.Unmarshal(body, &said) != nil || said.RequestID == "" {
		said = answer{
			Body:      string(body),
			Status:    response.Header.Get(intake.OutcomeHeader),
			RequestID: response.Header.Get(intake.RequestIDHeader),
		}
		if response.StatusCode >= http.StatusBadRequest {
			said.Status, said.Error = "", said.Status
		}
	}
	said.HTTPStatus = response.StatusCode
	return &said, nil
}
