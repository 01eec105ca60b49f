// Package sink carries an attempt to the app and classifies the result.
//
// A Sink is one transport. HandlerFunc runs an HTTP handler in this process, and Direct sends to one
// upstream. A new sink is a file here, or a package under caddy/internal if it needs Caddy, as routesink does.
package sink

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// If Message.Timeout is zero, an attempt counts as slow after SlowAfter and ends after maxTimeout.
const (
	SlowAfter  = time.Minute
	maxTimeout = 15 * time.Minute
)

// A Sink carries attempts to one app. It is safe for concurrent use.
type Sink interface {
	// Send makes one attempt and never returns nil. It returns only after any call of message.OnSlow or
	// message.OnOverdue has. ctx supplies values; only message.Timeout ends the attempt.
	Send(ctx context.Context, message *Message) *Result
}

// A Message is the signed request of one attempt, with its limits.
type Message struct {
	// Request has the method, URL and headers. The sink may change it, and ignores its body and context.
	Request *http.Request
	// Body is shared with the event's other attempts, so the sink must not change it.
	Body []byte

	// Timeout ends the attempt. Zero means that none was configured.
	Timeout time.Duration
	Success SuccessStatuses
	// MaxReply is the number of bytes of the app's reply to keep in Result.Body.
	MaxReply int

	// OnSlow, if set, is called on another goroutine once the attempt has taken SlowAfter with no Timeout.
	OnSlow func()
	// OnOverdue is called on another goroutine, with the partial result, if the sink is still
	// blocked after the timeout. FastCGI ignores a context, so it can return much later.
	OnOverdue func(partial *Result)
}

// SuccessStatuses lists the statuses that mean the app accepted the event.
// A single digit is a class, and an empty list is 2xx.
type SuccessStatuses []int

// Contains reports whether status is a success.
func (s SuccessStatuses) Contains(status int) bool {
	if len(s) == 0 {
		return status/100 == 2
	}
	return slices.Contains(s, status) || slices.Contains(s, status/100)
}
