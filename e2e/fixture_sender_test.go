package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/stretchr/testify/require"
)

const (
	hookPath        = "/hook"
	signatureHeader = "Stripe-Signature"
)

// The usual values of answer.outcome.
const (
	accepted  = "200 accepted"
	duplicate = "200 duplicate"
	filtered  = "200 filtered"
	inFlight  = "503 in_flight"
	fromApp   = "200 " + appBody
)

// client opens a connection per request, so that a restart leaves none stale.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// request is what a sender sends. Its methods return changed copies.
type request struct {
	method  string
	host    string // "" for the server's address
	path    string // sent as written, with any query
	header  http.Header
	body    []byte
	chunked bool // send no Content-Length
}

// get returns a visitor's request for a page.
func get(path string) request {
	return request{method: http.MethodGet, path: path, header: http.Header{}}
}

func (r request) at(path string) request {
	r.path = path
	return r
}

func (r request) withHeader(name, value string) request {
	r.header = r.header.Clone()
	r.header.Set(name, value)
	return r
}

// answer is what a sender gets back.
type answer struct {
	err    error // set, alone, when no answer came
	code   int
	header http.Header
	body   string
	reply  struct { // the body, when Postern wrote it
		Status    string `json:"status"`
		Error     string `json:"error"`
		RequestID string `json:"request_id"`
	}
}

// outcome sums an answer up as the code and then Postern's word for it, or else
// the body: "200 accepted", "401 stale_timestamp".
func (a answer) outcome() string {
	switch {
	case a.err != nil:
		return a.err.Error()
	case a.reply.Status != "" && a.code < http.StatusBadRequest:
		return fmt.Sprint(a.code, " ", a.reply.Status)
	case a.reply.Error != "" && a.code >= http.StatusBadRequest:
		return fmt.Sprint(a.code, " ", a.reply.Error)
	default:
		return fmt.Sprint(a.code, " ", a.body)
	}
}

func readAnswer(response *http.Response) answer {
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{err: err}
	}
	a := answer{code: response.StatusCode, header: response.Header, body: string(body)}
	_ = json.Unmarshal(body, &a.reply) // an app's answer need not be JSON
	return a
}

// send makes one request. It is safe on any goroutine.
func (s *server) send(r request) answer { return s.sendUntil(s.t.Context(), r) }

// sendUntil is like send for a sender that hangs up when ctx ends.
func (s *server) sendUntil(ctx context.Context, r request) answer {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.method, s.URL(r.path), bytes.NewReader(r.body))
	if err != nil {
		return answer{err: err}
	}
	req.Host, req.Header = r.host, r.header
	if r.chunked {
		req.ContentLength = -1
	}
	response, err := client.Do(req)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	return readAnswer(response)
}

// sendAsync is send for a request whose answer waits on the test's next step.
func (s *server) sendAsync(r request) <-chan answer {
	answered := make(chan answer, 1)
	go func() { answered <- s.send(r) }()
	return answered
}

// expect sends a request and requires its outcome.
func (s *server) expect(outcome string, r request) answer {
	s.t.Helper()
	a := s.send(r)
	require.Equal(s.t, outcome, a.outcome(), "%s %s", r.method, r.path)
	return a
}

// accept sends events in turn and requires that each is accepted.
func (s *server) accept(events ...event) {
	s.t.Helper()
	for _, e := range events {
		require.Equal(s.t, accepted, s.send(e.request()).outcome(), e.id)
	}
}
