package load

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxReply bounds how much of an answer is read, and quoted in an error.
const maxReply = 4 << 10

// A Sender posts signed events to one URL.
type Sender struct {
	url, secret string
	events      *Events
	// A bare transport follows no redirect and uses no proxy, so the load
	// goes to url and nowhere else.
	transport *http.Transport
}

// NewSender returns a sender that opens at most that many connections.
func NewSender(url, secret string, connections int, events *Events) *Sender {
	return &Sender{
		url,
		secret,
		events,
		&http.Transport{MaxConnsPerHost: connections, MaxIdleConnsPerHost: connections, DisableCompression: true},
	}
}

// Close drops the idle connections. The sender can still be used.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// An Answer is what a server said to one event.
type Answer struct {
	// Status is zero if no answer came, and Err then says why.
	Status int
	Err    error
	Reply  []byte
	Took   time.Duration
}

// Acknowledged returns an error unless the answer is a 2xx.
func (a Answer) Acknowledged() error {
	if a.Err == nil && a.Status/100 != 2 {
		return fmt.Errorf("answered %d: %q", a.Status, a.Reply)
	}
	return a.Err
}

// Outcome is the status and Postern's word for it, as in "200 duplicate", or else the error.
func (a Answer) Outcome() string {
	if a.Err != nil {
		return a.Err.Error()
	}
	var reply struct{ Status, Error string }
	_ = json.Unmarshal(a.Reply, &reply) // other servers have no such word
	if reply.Error != "" {
		reply.Status = reply.Error
	}
	return fmt.Sprint(a.Status, " ", reply.Status)
}

// Post sends one event.
func (s *Sender) Post(ctx context.Context, serial int) Answer {
	body := s.events.Body(serial)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return Answer{Err: err}
	}
	req.Header = http.Header{
		"Accept":           {"*/*; q=0.5, application/xml"},
		"Cache-Control":    {"no-cache"},
		"Content-Type":     {"application/json; charset=utf-8"},
		"Stripe-Signature": {Sign(body, s.secret, time.Now())},
		"User-Agent":       {"Stripe/1.0 (+https://stripe.com/docs/webhooks)"},
	}

	start := time.Now()
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return Answer{Err: err, Took: time.Since(start)}
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return Answer{Err: fmt.Errorf("reading the answer: %w", err), Took: time.Since(start)}
	}
	return Answer{Status: resp.StatusCode, Reply: bytes.TrimSpace(reply), Took: time.Since(start)}
}

// A Batch is a series of events to send once each.
type Batch struct {
	// First is the first serial number.
	First, Count int
	// Interval is the time from one event to the next. At zero, each connection
	// sends as soon as it is answered.
	Interval time.Duration
	// Check ends the batch by returning an error. Nil accepts any 2xx.
	Check func(Answer) error
}

// Send returns how long each event of a batch waited for its answer. In a paced
// batch that includes any wait for a free connection, so a stall counts against
// every event that it held up.
func (s *Sender) Send(ctx context.Context, batch Batch) ([]time.Duration, error) {
	if batch.Check == nil {
		batch.Check = Answer.Acknowledged
	}
	latencies := make([]time.Duration, batch.Count)
	var taken atomic.Int64
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range s.transport.MaxConnsPerHost {
		group.Go(func() error {
			for i := int(taken.Add(1)) - 1; i < batch.Count; i = int(taken.Add(1)) - 1 {
				if batch.Interval > 0 {
					late := time.Since(start.Add(time.Duration(i) * batch.Interval))
					latencies[i] = max(0, late)
					_ = Sleep(ctx, -late) // the post fails too
				}
				answer := s.Post(ctx, batch.First+i)
				if err := batch.Check(answer); err != nil {
					return fmt.Errorf("sending event %d: %w", batch.First+i, err)
				}
				latencies[i] += answer.Took
			}
			return nil
		})
	}
	return latencies, group.Wait()
}
