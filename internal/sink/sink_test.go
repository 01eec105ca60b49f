package sink

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newMessage(t *testing.T) *Message {
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/hook", nil)
	request.RequestURI = ""
	return &Message{Request: request, Body: []byte("payload"), MaxReply: 100, OnOverdue: func(*Result) {}}
}

func TestHandlerFuncClassifiesResults(t *testing.T) {
	for name, test := range map[string]struct {
		status   int
		err      error
		expected Outcome
	}{
		"success":     {status: http.StatusNoContent, expected: Succeeded},
		"failure":     {status: http.StatusInternalServerError, expected: Failed},
		"unavailable": {status: http.StatusServiceUnavailable, expected: Unavailable},
		"unhandled":   {expected: Failed},
		"unreachable": {err: ErrUnreachable, expected: Unreachable},
		"closed":      {err: ErrConnectionClosed, expected: Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			handler := HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
				if test.status != 0 {
					w.WriteHeader(test.status)
				}
				return test.err
			})
			assert.Equal(t, test.expected, handler.Send(t.Context(), newMessage(t)).Outcome)
		})
	}
}

func TestHandlerFuncReportsAHandlerThatIgnoresTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var partial *Result
		message := newMessage(t)
		message.Timeout = time.Second
		message.OnOverdue = func(result *Result) { partial = result }
		handler := HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
			time.Sleep(time.Minute)
			w.WriteHeader(http.StatusOK)
			return nil
		})

		result := handler.Send(t.Context(), message)

		require.NotNil(t, partial)
		assert.Equal(t, "no answer within 1s", partial.Reason())
		assert.True(t, result.Overdue)
		assert.Equal(t, Succeeded, result.Outcome)
	})
}

func TestDirectSendsTheBodyAndReplacesForwardedHeaders(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen-Forwarded-For", r.Header.Get("X-Forwarded-For"))
		_, _ = io.Copy(w, r.Body)
	}))
	t.Cleanup(app.Close)
	direct := &Direct{
		Address:   app.Listener.Addr().String(),
		Transport: app.Client().Transport,
		IsDialError: func(err error) bool {
			opErr, ok := errors.AsType[*net.OpError](err)
			return ok && opErr.Op == "dial"
		},
	}
	message := newMessage(t)
	message.Request.RemoteAddr = "192.0.2.1:1234"
	message.Request.Header.Set("X-Forwarded-For", "192.0.2.2")

	result := direct.Send(t.Context(), message)

	require.NoError(t, result.Err)
	assert.Equal(t, "payload", string(result.Body))
	assert.Equal(t, "192.0.2.1", result.Header.Get("Seen-Forwarded-For"))
}
