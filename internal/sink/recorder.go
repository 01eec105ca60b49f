package sink

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
)

var errUnhandled = errors.New("no handler answered the request")

// A recorder captures the app's response. Its status starts at zero, so that a
// request which nothing handled is not mistaken for a 200.
type recorder struct {
	header http.Header
	limit  int

	mu         sync.Mutex
	status     int
	sentHeader http.Header
	body       []byte
	size       int
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.status == 0 && status >= http.StatusOK {
		r.status, r.sentHeader = status, r.header.Clone()
	}
}

// Write never fails: reverse_proxy panics on an error.
func (r *recorder) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.mu.Lock()
	defer r.mu.Unlock()
	remaining := r.limit - len(r.body)
	r.body = append(r.body, data[:min(len(data), remaining)]...)
	r.size += len(data)
	return len(data), nil
}

// Flush lets handlers stream; there is no connection to flush.
func (r *recorder) Flush() {}

// snapshot returns the response so far as a Result with no outcome.
func (r *recorder) snapshot(err error) *Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err != nil:
	case r.status == 0:
		err = errUnhandled
	case r.size > r.limit:
		err = fmt.Errorf("the reply is longer than %d bytes", r.limit)
	}
	return &Result{Status: r.status, Header: r.sentHeader, Body: r.body, Size: r.size, Err: err}
}
