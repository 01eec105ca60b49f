// Package apitest has local servers that follow providers' API documentation, for
// testing catch-up. It shares no code with the clients that it tests.
package apitest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// ClockHeader carries the client's time in RFC 3339, for a test with a fake clock.
const ClockHeader = "Test-Clock"

// A Request is one that a server got.
type Request struct {
	Method, URI string
	Header      http.Header
	At          time.Time
}

// A Reply is an answer that a test prescribes. One with no status lets the request through.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// A Server is what the providers' servers have in common.
type Server struct {
	// URL is on the loopback interface.
	URL string
	t   *testing.T

	mu       sync.Mutex
	key      string
	requests []Request
	replies  []Reply
	// now is the time of the request being served.
	now time.Time
	// Once allowed is used up, requests are refused until reset. A zero reset is no limit.
	allowed int
	reset   time.Time
	ignored int
}

// start serves one request at a time, with mu held.
func (s *Server) start(t *testing.T, key string, serve http.HandlerFunc) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		stamped, _ := time.Parse(time.RFC3339, r.Header.Get(ClockHeader))
		s.now = cmp.Or(stamped, time.Now())
		s.requests = append(s.requests, Request{r.Method, r.RequestURI, r.Header.Clone(), s.now})
		var reply Reply
		if len(s.replies) > 0 {
			reply, s.replies = s.replies[0], s.replies[1:]
		}
		if reply.Status == 0 {
			serve(w, r)
			return
		}
		maps.Copy(w.Header(), reply.Header)
		w.WriteHeader(reply.Status)
		_, _ = w.Write([]byte(reply.Body)) // the client may have gone
	}))
	t.Cleanup(server.Close)
	s.t, s.key, s.URL = t, key, server.URL
}

func (s *Server) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// SetKey changes the key that the server accepts.
func (s *Server) SetKey(key string) { s.change(func() { s.key = key }) }

// Answer prescribes the next answers.
func (s *Server) Answer(replies ...Reply) { s.change(func() { s.replies = replies }) }

// Limit allows only so many more requests before a time, which is rounded up to a second.
func (s *Server) Limit(allowed int, until time.Time) {
	s.change(func() { s.allowed, s.reset = allowed, until.Add(time.Second-1).Truncate(time.Second) })
}

// Limited counts the requests that were refused for the rate limit.
func (s *Server) Limited() (count int) {
	s.change(func() { count = s.ignored })
	return count
}

// Requests returns those so far that have this method.
func (s *Server) Requests(method string) (requests []Request) {
	s.change(func() {
		requests = slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool { return r.Method != method })
	})
	return requests
}

// spend counts a request against the rate limit.
func (s *Server) spend() (remaining int, ok bool) {
	const plenty = 200
	switch {
	case !s.now.Before(s.reset):
		return plenty, true
	case s.allowed == 0:
		s.ignored++
		return 0, false
	default:
		s.allowed--
		return s.allowed, true
	}
}

func (s *Server) hasKey(r *http.Request) bool {
	return r.Header.Get("Authorization") == "Bearer "+s.key
}

// checkQuery fails the test on a parameter that the provider does not document.
func (s *Server) checkQuery(r *http.Request, documented string) {
	for name := range r.URL.Query() {
		assert.Contains(s.t, strings.Fields(documented), name)
	}
}

// within reports whether a time lies between two optional parameters in RFC 3339.
func (s *Server) within(r *http.Request, at time.Time, from, to string) bool {
	bound := func(name string) time.Time {
		if r.FormValue(name) == "" {
			return at
		}
		parsed, err := time.Parse(time.RFC3339, r.FormValue(name))
		assert.NoError(s.t, err)
		return parsed
	}
	return !at.Before(bound(from)) && !at.After(bound(to))
}

func pageSize(r *http.Request, name string, usual, most int) int {
	asked, _ := strconv.Atoi(r.FormValue(name))
	return min(cmp.Or(asked, usual), most)
}

// pageOf returns the wanted items that are older than the one named after, newest first. All is oldest first.
func pageOf[T any](all []T, id func(T) string, after string, size int, wanted func(T) bool) (page []T, more bool) {
	if after != "" {
		all = all[:slices.IndexFunc(all, func(item T) bool { return id(item) == after })]
	}
	page = []T{}
	for _, item := range slices.Backward(all) {
		if !wanted(item) {
			continue
		}
		if len(page) == size {
			return page, true
		}
		page = append(page, item)
	}
	return page, false
}

// An object is a JSON object of any shape.
type object = map[string]any

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client may have gone
}
