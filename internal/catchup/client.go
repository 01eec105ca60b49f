package catchup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/backoff"
)

const (
	requestTimeout = 30 * time.Second
	// maxAnswer allows for a page of 100 large events.
	maxAnswer = 64 << 20
	// After a failure, requests wait about half a second, doubling up to 30 s.
	firstBackoff = 500 * time.Millisecond
	lastBackoff  = 30 * time.Second
	// maxPause is the longest wait that an API may ask for. No rate limit here has a longer window.
	maxPause = time.Hour
	// listTries with their backoff ride out about a minute and a half of trouble.
	listTries = 9
	// maxBackfillWait sits out a rate limit that lasts a minute. A longer one fails the backfill, so that someone is told.
	maxBackfillWait = 2 * time.Minute
)

// A dialect is what differs between providers' APIs.
type dialect struct {
	// name is the provider's, as people write it.
	name string
	// header goes with every request.
	header http.Header
	// token, if set, makes each request's bearer token. Otherwise that is the key.
	token func() (string, error)
	// explain fills in what the provider's own error says.
	explain func(failure *apiError, header http.Header, body []byte)
	// limitedUntil, if set, returns the end of a rate limit that an answer says is used up, or the zero time.
	limitedUntil func(header http.Header) time.Time
}

// A client calls one provider's API. Its callers share one backoff, since they share one rate limit.
type client struct {
	dialect
	base, key string
	http      *http.Client
	log       *zap.Logger

	mu       sync.Mutex
	failures int
	resume   time.Time
	// lastErr is the cause of the backoff.
	lastErr error
	// refused holds the parts of the API for which a refusal of the key has been logged.
	refused map[string]bool
}

func newClient(options Options, dialect dialect) *client {
	return &client{
		dialect: dialect,
		base:    strings.TrimSuffix(options.URL, "/"),
		key:     options.Key,
		log:     options.Log,
		refused: map[string]bool{},
		http: &http.Client{
			Transport: options.transport, Timeout: requestTimeout,
			// A redirect could take the key to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// bearerToken matches what can go in an Authorization header.
var bearerToken = regexp.MustCompile(`^[!-~]+$`)

// CheckURL refuses a base URL that the key must not be sent to.
func CheckURL(base string) error {
	parsed, err := url.Parse(base)
	if err != nil || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(base, "?#") {
		return errors.New("write it as https://api.example.com, with no credentials or query")
	}
	local := parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback()
	if parsed.Scheme != "https" && (parsed.Scheme != "http" || !local) {
		return errors.New("it must be https unless it is on this machine, since the key goes with each request")
	}
	return nil
}

// A call is one request, with no body. Resource names what the key needs permission for.
type call struct {
	// method is empty for GET. Path is below the base URL, so no call can go to another host.
	method, resource, path string
	header                 http.Header
	tries                  int
	// waitTimeout is the longest backoff to wait for.
	waitTimeout time.Duration
	// limiter, if set, is acquired before each try.
	limiter *writeLimiter
}

// An answer is a 2xx.
type answer struct {
	header http.Header
	body   []byte
}

// list fetches one page of a list.
func (c *client) list(ctx context.Context, resource, path, query string) (answer, error) {
	return c.do(ctx, call{resource: resource, path: path + "?" + query, tries: listTries, waitTimeout: maxBackfillWait})
}

// notAList is the error for a 2xx that cannot be read, as from a wrong api_url.
func (c *client) notAList(of string) error {
	return fmt.Errorf("the answer of %s's API is not a list of %s", c.name, of)
}

// do repeats a call that meets a rate limit, a 5xx or a network error.
func (c *client) do(ctx context.Context, call call) (got answer, err error) {
	for range call.tries {
		c.mu.Lock()
		resume, cause := c.resume, c.lastErr
		c.mu.Unlock()
		if time.Until(resume) > call.waitTimeout {
			return answer{}, fmt.Errorf("%w; no request goes out before %s", cause, resume.UTC().Format(time.RFC3339))
		}
		if !backoff.Sleep(ctx, time.Until(resume)) {
			return answer{}, cmp.Or(cause, ctx.Err())
		}
		if call.limiter != nil {
			if err := call.limiter.acquire(ctx); err != nil {
				return answer{}, err
			}
		}
		if got, err = c.try(ctx, call); !c.note(call.resource, got.header, err) {
			break
		}
	}
	return got, err
}

// try also gives the header of an answer that is an error.
func (c *client) try(ctx context.Context, call call) (got answer, err error) {
	token := c.key
	if c.token != nil {
		if token, err = c.token(); err != nil {
			return got, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, call.method, c.base+call.path, nil)
	if err != nil {
		return got, err
	}
	maps.Copy(request.Header, c.header)
	maps.Copy(request.Header, call.header)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("User-Agent", "Postern")
	response, err := c.http.Do(request)
	if err != nil {
		return got, fmt.Errorf("calling %s's API: %w", c.name, err)
	}
	defer response.Body.Close()
	got.header = response.Header
	if got.body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer)); err != nil {
		return got, fmt.Errorf("reading the answer of %s's API: %w", c.name, err)
	}
	if response.StatusCode/100 != 2 {
		failure := newAPIError(c.name, response.StatusCode, response.Header)
		c.explain(failure, response.Header, got.body)
		return got, failure
	}
	return got, nil
}

// note keeps the backoff and logs a refused key once. It reports whether to try again.
func (c *client) note(resource string, header http.Header, err error) (retry bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limitedUntil != nil {
		c.pause(time.Until(c.limitedUntil(header)), fmt.Errorf("the rate limit of %s's API is used up", c.name))
	}
	failure, answered := errors.AsType[*apiError](err)
	if err != nil && (!answered || failure.retry) {
		c.failures++
		c.pause(backoff.Delay(c.failures, firstBackoff, lastBackoff), err)
		if answered {
			c.pause(failure.retryAfter, err)
		}
		return true
	}
	c.failures = 0
	if time.Now().After(c.resume) {
		c.lastErr = nil
	}
	switch {
	case err == nil:
		delete(c.refused, resource)
		delete(c.refused, "")
	case failure.keyRefused:
		scope := resource
		if failure.keyWrong {
			scope = ""
		}
		if !c.refused[scope] {
			c.log.Error("api_key was refused", zap.String("resource", resource), zap.Error(err))
		}
		c.refused[scope] = true
	}
	return false
}

// pause holds all calls back, unless they are held for longer already. The caller holds mu.
func (c *client) pause(wait time.Duration, cause error) {
	if resume := time.Now().Add(min(wait, maxPause)); wait > 0 && resume.After(c.resume) {
		c.resume, c.lastErr = resume, cause
	}
}
