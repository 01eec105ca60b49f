package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/verifier"
)

// An Attempt holds what the message of one attempt is built from. A sink.Sink sends that message.
type Attempt struct {
	Target  *Target
	Event   *event.Event
	Message *event.Message
	// Number counts from 1.
	Number int
	// Keys are those of the endpoint's that may sign the event.
	Keys []*verifier.Key

	// refreshedBody, if set, is sent in place of the stored body.
	refreshedBody []byte
}

// Refresh applies the target's Refresh, if it has one, within its timeout.
func (a *Attempt) Refresh() (err error) {
	if a.Target.Refresh == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(a.Target.Timeout, sink.SlowAfter))
	defer cancel()
	a.refreshedBody, err = a.Target.Refresh(ctx, a.Event, a.Message.Plain())
	if err != nil {
		return fmt.Errorf("refreshing the object: %w", err)
	}
	return nil
}

// BuildMessage adds Postern's headers and a fresh signature to r, and returns it with the body and the
// target's limits. The caller sets MaxReply and the callbacks.
func (a *Attempt) BuildMessage(r *http.Request) *sink.Message {
	signed := a.Message.Signed(r.Header)
	if a.refreshedBody != nil {
		signed.Body = a.refreshedBody
		r.Header.Del("Content-Encoding")
		r.Header["Postern-Refreshed"] = []string{"true"}
	}
	// Signing may renew a time in the body.
	a.Target.Sign(signed, a.Message.Variant, a.Keys)
	r.Header["Postern-Target"] = []string{a.Target.Name}
	r.Header["Postern-Attempt"] = []string{strconv.Itoa(a.Number)}
	a.Target.Endpoint.AddLoopMarker(r.Header)
	SetEventHeaders(r.Header, a.Event)
	return &sink.Message{Request: r, Body: signed.Body, Timeout: a.Target.Timeout, Success: a.Target.Success}
}

// SetEventHeaders sets the headers that tell an app about the event.
func SetEventHeaders(header http.Header, evt *event.Event) {
	header["Postern-Event-Id"] = []string{escapeHeaderValue(evt.ID)}
	header["Postern-Event-Type"] = []string{escapeHeaderValue(evt.Type)}
	header["Postern-Endpoint"] = []string{evt.Endpoint}
	header["Postern-Received-At"] = []string{evt.Received.Std().Format(time.RFC3339)}
	if evt.Backfilled {
		header["Postern-Backfilled"] = []string{"true"}
	}
}

// escapeHeaderValue percent-encodes a sender's text if it is not printable ASCII, since a
// control character in a header would make every attempt fail.
func escapeHeaderValue(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return url.PathEscape(text)
	}
	return text
}
