package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// overdueGracePeriod lets a handler that obeys the timeout return its own error before OnOverdue is called.
const overdueGracePeriod = 250 * time.Millisecond

// A HandlerFunc is a Sink that gives r to an app and writes the app's response to w.
// It may panic, and may outlast the context of r.
type HandlerFunc func(w http.ResponseWriter, r *http.Request) error

// Send implements Sink.
func (f HandlerFunc) Send(ctx context.Context, message *Message) *Result {
	timeout := cmp.Or(message.Timeout, maxTimeout)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()

	call := &handlerCall{
		response: recorder{header: http.Header{}, limit: message.MaxReply},
		success:  message.Success,
		timeout:  timeout,
		started:  time.Now(),
	}
	request := message.Request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { call.dialed.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { call.connected.Store(true) },
	}))
	setBody(request, message.Body)

	if message.OnSlow != nil && message.Timeout == 0 {
		stopSlowTimer := startTimer(SlowAfter, message.OnSlow)
		defer stopSlowTimer()
	}
	stopOverdueTimer := startTimer(timeout+overdueGracePeriod, func() {
		message.OnOverdue(call.buildResult(ctx, ctx.Err()))
	})
	err := f.serveWithRecover(&call.response, request)
	overdue := stopOverdueTimer()

	result := call.buildResult(ctx, err)
	result.Overdue = overdue
	return result
}

// serveWithRecover turns a panic into an error, because Caddy's handlers abort
// by panicking and only net/http's own goroutines expect that.
func (f HandlerFunc) serveWithRecover(w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	return f(w, r)
}

// setBody makes r read body, without copying it.
func setBody(r *http.Request, body []byte) {
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	r.ContentLength = int64(len(body))
	r.TransferEncoding = nil
	r.Header["Content-Length"] = []string{strconv.Itoa(len(body))}
}

// A handlerCall is the state of one Send.
type handlerCall struct {
	response          recorder
	success           SuccessStatuses
	timeout           time.Duration
	started           time.Time
	dialed, connected atomic.Bool
}

// buildResult classifies the response so far and the handler's err. It may run while the handler does.
func (c *handlerCall) buildResult(ctx context.Context, err error) *Result {
	result := c.response.snapshot(err)
	result.Started = event.At(c.started)
	result.Duration = time.Since(c.started)
	switch {
	case result.IsLoop():
		result.Outcome = Unavailable
	case result.Status != 0 && c.success.Contains(result.Status):
		result.Outcome = Succeeded
	case slices.Contains(unavailableStatuses, result.Status):
		result.Outcome = Unavailable
	case result.Status != 0:
		result.Outcome = Failed
	case errors.Is(err, ErrUnreachable) || (c.dialed.Load() && !c.connected.Load()):
		result.Outcome = Unreachable
	case ctx.Err() != nil:
		result.Err = fmt.Errorf("no answer within %s", c.timeout)
	case errors.Is(err, ErrNoAnswer):
		result.Outcome = Unavailable
	}
	return result
}

// startTimer runs callback after delay. stop reports whether callback has started, and if so waits for it.
func startTimer(delay time.Duration, callback func()) (stop func() (fired bool)) {
	var running sync.WaitGroup
	running.Add(1)
	timer := time.AfterFunc(delay, func() {
		defer running.Done()
		callback()
	})
	return func() bool {
		if timer.Stop() {
			return false
		}
		running.Wait()
		return true
	}
}

var _ Sink = HandlerFunc(nil)
