package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
	"github.com/caddy-postern/postern/verifier"
)

// fillWriters is enough waiting writes for the store to share each sync widely.
const fillWriters = 1024

// A seed is an event to put straight into a store, which is many times faster
// than sending it.
type seed struct {
	endpoint string
	secret   *verifier.Verifier
	body     []byte
	received event.Time
	// state is pending, delivered or dead.
	state event.State
}

// fill stores the seeds, and pauses the endpoints named so that their pending events stay.
func (t *trial) fill(ctx context.Context, into storage, count int, nth func(serial int) seed, paused ...string) error {
	started := time.Now()
	err := into.open(func(eventStore store.Store) error {
		for _, endpoint := range paused {
			if err := eventStore.Configure(ctx, endpoint, func(s *store.Settings) { s.Paused = true }); err != nil {
				return err
			}
		}
		return fillStore(ctx, eventStore, count, nth)
	})
	if err == nil && into.kind == postgresKind {
		// This upkeep would otherwise come while the clock runs.
		err = errors.Join(pgtest.Exec(ctx, into.place, "VACUUM ANALYZE"), pgtest.Exec(ctx, into.place, "CHECKPOINT"))
	}
	t.note("put %d events in %s in %s", count, into.kind, since(started))
	return err
}

// newFilledServer returns a server whose store holds count of its events in one state, and is paused.
func (t *trial) newFilledServer(ctx context.Context, count int, state event.State) (*server, error) {
	s, err := t.newServer(ctx, queueSite())
	checker, secretErr := stripeSecret(secret, "")
	if err := cmp.Or(err, secretErr); err != nil {
		return nil, err
	}
	return s, t.fill(ctx, s.store, count, func(serial int) seed {
		return seed{
			endpoint: endpointName,
			secret:   checker,
			body:     s.events.Body(serial),
			received: event.Now(),
			state:    state,
		}
	}, endpointName)
}

// startFilled also starts that server and its app.
func (t *trial) startFilled(ctx context.Context, count int, state event.State) (*server, error) {
	s, err := t.newFilledServer(ctx, count, state)
	if err != nil {
		return nil, err
	}
	return s, s.startWithApp(ctx)
}

func stripeSecret(value, label string) (*verifier.Verifier, error) {
	stripe, err := verifier.Lookup("stripe")
	if err != nil {
		return nil, err
	}
	return verifier.New(stripe, verifier.Options{Secrets: []verifier.Secret{{Value: value, Label: label}}})
}

// fillStore stores the seeds numbered from zero to count, nearly in that order.
func fillStore(ctx context.Context, eventStore store.Store, count int, nth func(serial int) seed) error {
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range fillWriters {
		group.Go(func() error {
			for {
				serial := int(taken.Add(1)) - 1
				if serial >= count {
					return nil
				}
				if err := nth(serial).admit(ctx, eventStore); err != nil {
					return fmt.Errorf("storing event %d: %w", serial, err)
				}
			}
		})
	}
	return group.Wait()
}

// admit writes the row that intake, and then delivery, would have left.
func (s seed) admit(ctx context.Context, eventStore store.Store) error {
	message := &event.Message{
		Method:     http.MethodPost,
		Host:       "shop.example.com",
		URI:        "/webhooks/" + s.endpoint,
		RemoteAddr: "127.0.0.1:50000",
		Header:     http.Header{"Content-Type": {"application/json; charset=utf-8"}},
		Body:       s.body,
	}
	envelope, err := s.secret.Envelope(
		&verifier.Request{Method: message.Method, Header: message.Header, Body: s.body},
		verifier.Proof{},
	)
	if err != nil {
		return err
	}
	arrival := &event.Arrival{Message: message, Event: &event.Event{
		Endpoint: s.endpoint,
		ID:       envelope.ID,
		Type:     envelope.Type,
		ObjectID: envelope.ObjectID,
		Related:  envelope.Related,
		Created: event.At(
			envelope.Created,
		),
		Received:   s.received,
		Secrets:    []dedupe.SecretRef{{Fingerprint: s.secret.Keys()[0].Fingerprint, Label: s.secret.Keys()[0].Label}},
		Identity:   dedupe.Identify(s.endpoint, envelope, false),
		Deliveries: []event.Delivery{event.NewDelivery(event.DefaultTarget, event.OrderKey(envelope.OrderKey), 0, 0)},
	}}
	switch s.state {
	case event.Delivered:
		s.conclude(arrival, http.StatusOK, "")
	case event.Dead:
		s.conclude(arrival, http.StatusInternalServerError, "the app answered 500")
	}

	admission, err := eventStore.Admit(ctx, arrival)
	if err == nil && admission.Verdict != event.VerdictAccepted {
		return fmt.Errorf("the store says %s", admission.Verdict)
	}
	return err
}

func (s seed) conclude(arrival *event.Arrival, status int, reason string) {
	arrival.Reply = []byte(http.StatusText(status))
	delivery := &arrival.Event.Deliveries[0]
	arrival.Event.RecordAttempt(delivery, event.Step{At: s.received, Attempt: 1, Status: status}, true)
	delivery.Conclude(s.state, reason, s.received)
}
