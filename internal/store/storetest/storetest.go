// Package storetest is the conformance suite that every store.Backend must pass.
package storetest

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/verifier"
)

// A Backend makes a new, empty place for data, and returns a function that
// gives an unstarted store on it each time that it is called.
type Backend func(t *testing.T) func() store.Backend

// Run checks a store against the contract in package store.
func Run(t *testing.T, backend Backend) {
	for _, group := range []map[string]func(*Fixture){admissionCases, destinationCases, queueCases, targetCases, retentionCases, operatorCases, transferCases} {
		for name, check := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				check(NewFixture(t, backend(t)))
			})
		}
	}
}

// Endpoint is where events go unless a Sample names another.
const Endpoint = "shop"

// Queue is that of its default target.
var Queue = event.QueueID{Endpoint: Endpoint, Target: event.DefaultTarget}

// Epoch is when samples are created and received unless they say otherwise.
var Epoch = event.At(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))

// A Sample describes an event by what differs from a plain one.
type Sample struct {
	ID, Endpoint, Type      string
	Object, Snapshot, Cause string
	Account, Version        string
	Customer                string
	Once                    bool
	// Backfills is whether the endpoint can, and Backfilled whether this event was.
	Backfills, Backfilled bool
	// Token is bound to the ID as its body.
	Token string
	// To is where it was sent, if that is to count. Signed, Secret and SharedSecret go with it.
	To                   dedupe.Destination
	Signed, SharedSecret bool
	Secret               string
	Filtered             bool
	After                time.Duration
	Delay                time.Duration
	// Targets is nil for the default one alone.
	Targets []string
	Body    []byte
}

// Arrival returns the sample as intake would hand it over.
func (s Sample) Arrival() *event.Arrival {
	envelope := &verifier.Envelope{
		ID:       s.ID,
		Keys:     []string{s.ID},
		Type:     cmp.Or(s.Type, "charge.refunded"),
		ObjectID: s.Object,
		Cause:    s.Cause,
		Snapshot: []byte("{" + s.Snapshot),
		Account:  []string{s.Account},
		Version:  []string{s.Version},
		Token:    s.Token,
		BodyHash: s.ID,
	}
	endpoint, when := cmp.Or(s.Endpoint, Endpoint), Epoch.Add(s.After)
	evt := &event.Event{
		Endpoint: endpoint, ID: s.ID, Type: envelope.Type, ObjectID: s.Object, Created: when, Received: when,
		Secrets:  []dedupe.SecretRef{{Fingerprint: cmp.Or(s.Secret, "f1"), Label: "live"}},
		Identity: dedupe.Identify(endpoint, envelope, s.Once),
	}
	if s.Targets == nil {
		s.Targets = []string{event.DefaultTarget}
	}
	for _, target := range s.Targets {
		evt.AddDelivery(event.NewDelivery(target, event.OrderKey(s.Customer), event.Now(), s.Delay))
	}
	if s.To != (dedupe.Destination{}) {
		evt.Identity = evt.Identity.SentTo(s.To, s.Signed, !s.SharedSecret)
	}
	evt.Backfilled = s.Backfilled
	if s.Backfills {
		evt.Identity = evt.Identity.AcrossVersions()
	}
	if s.Customer != "" {
		evt.Related = []string{s.Customer}
	}
	if s.Filtered {
		evt.Skip(event.Filtered, "not wanted", when)
	}
	if s.Body == nil {
		s.Body = []byte("body of " + s.ID)
	}
	return &event.Arrival{Event: evt, Message: &event.Message{
		Method: http.MethodPost, TLS: true, Host: "shop.example", URI: "/hook?a=b", RemoteAddr: "192.0.2.1:1",
		Header: http.Header{"X-Odd": {"\xff", "two"}}, Body: s.Body,
	}}
}

// A Fixture is a started store and shorthands for using it.
type Fixture struct {
	*testing.T
	// Store is Backend behind a directory that has no declarations.
	Store   *directory.Directory
	Backend store.Backend
	// Ctx ends well before the test binary's own timeout would.
	Ctx  context.Context
	open func() store.Backend
}

// NewFixture starts a store, and closes it when the test ends.
func NewFixture(t *testing.T, open func() store.Backend) *Fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	f := &Fixture{T: t, Ctx: ctx, open: open}
	f.reopen()
	f.Store.Start()
	t.Cleanup(func() {
		cancel()
		require.NoError(t, f.Store.Close())
	})
	return f
}

func (f *Fixture) reopen() {
	f.Backend = f.open()
	f.Store = directory.New(f.Backend, nil)
}

// Restart closes the store, runs each of meanwhile, and opens the same data again.
func (f *Fixture) Restart(meanwhile ...func()) {
	require.NoError(f, f.Store.Close())
	f.reopen()
	for _, do := range meanwhile {
		do()
	}
	f.Store.Start()
}

// Admit requires the sample to get the verdict, and returns its row.
func (f *Fixture) Admit(sample Sample, expected event.Verdict) *event.Event {
	f.Helper()
	admission, err := f.Store.Admit(f.Ctx, sample.Arrival())
	require.NoError(f, err)
	require.Equal(f, expected, admission.Verdict, "%+v", sample)
	return admission.Event
}

// Accept admits new events.
func (f *Fixture) Accept(samples ...Sample) (last *event.Event) {
	f.Helper()
	for _, sample := range samples {
		last = f.Admit(sample, event.VerdictAccepted)
	}
	return last
}

// Everything wants all the partitions that a test could have.
var Everything = store.ClaimOptions{Limit: 1000, Retries: 1000}

// Await returns the first claim on a queue to give anything, as a dispatcher would get it.
func Await(
	ctx context.Context,
	eventStore store.Queue,
	queue event.QueueID,
	options store.ClaimOptions,
) ([]*store.Lease, error) {
	for {
		changed := eventStore.Watch(queue)
		leases, next, err := eventStore.Claim(ctx, queue, options)
		if err != nil || len(leases) > 0 {
			return leases, err
		}
		var due <-chan time.Time
		if next != 0 {
			due = time.After(next.Sub(event.Now()))
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// ClaimFrom requires a claim to give exactly these events, in this order. With none named, it does not wait.
func (f *Fixture) ClaimFrom(target string, options store.ClaimOptions, ids ...string) (leases []*store.Lease) {
	f.Helper()
	queue := event.QueueID{Endpoint: Endpoint, Target: target}
	var err error
	if ids == nil {
		leases, _, err = f.Store.Claim(f.Ctx, queue, options)
	} else {
		leases, err = Await(f.Ctx, f.Store, queue, options)
	}
	require.NoError(f, err)
	slices.SortFunc(leases, func(a, b *store.Lease) int { return cmp.Compare(a.Event.Seq, b.Event.Seq) })
	var got []string
	for _, lease := range leases {
		got = append(got, lease.Event.ID)
	}
	require.Equal(f, ids, got)
	return leases
}

// Claim is ClaimFrom for everything of the default target's.
func (f *Fixture) Claim(ids ...string) []*store.Lease {
	f.Helper()
	return f.ClaimFrom(event.DefaultTarget, Everything, ids...)
}

// ClaimNothing requires that no event is on offer.
func (f *Fixture) ClaimNothing() {
	f.Helper()
	f.Claim()
}

// ApplySettlement requires a settlement to be written, and returns the next lease if it asked for one.
func (f *Fixture) ApplySettlement(lease *store.Lease, settlement store.Settlement) *store.Lease {
	f.Helper()
	next, err := f.Store.Settle(f.Ctx, lease, settlement)
	require.NoError(f, err)
	return next
}

// Settle ends a lease with a change to its delivery.
func (f *Fixture) Settle(lease *store.Lease, change func(*event.Delivery)) {
	f.Helper()
	f.ApplySettlement(
		lease,
		store.Settlement{Change: func(_ *event.Event, delivery *event.Delivery) { change(delivery) }},
	)
}

// Conclude ends a lease with an attempt that got a reply and left the delivery in state.
func (f *Fixture) Conclude(lease *store.Lease, state event.State) {
	f.Helper()
	f.ApplySettlement(lease, store.Settlement{
		Reply: []byte("reply to " + lease.Event.ID),
		Change: func(evt *event.Event, delivery *event.Delivery) {
			evt.RecordAttempt(delivery, event.Step{At: evt.Received, Attempt: delivery.Attempts + 1}, true)
			delivery.Conclude(state, "", evt.Received)
		},
	})
}

// State returns an event's.
func State(evt *event.Event) event.State {
	state, _ := evt.State()
	return state
}

// Reason returns that for an event's state.
func Reason(evt *event.Event) string {
	_, reason := evt.State()
	return reason
}

// Load returns an event that must exist.
func (f *Fixture) Load(seq uint64) *event.Record {
	f.Helper()
	record, err := f.Store.Load(f.Ctx, seq)
	require.NoError(f, err)
	return record
}

// Summary describes Endpoint.
func (f *Fixture) Summary() store.Summary {
	f.Helper()
	summaries, err := f.Store.Summarize(f.Ctx)
	require.NoError(f, err)
	return summaries[Endpoint]
}

// Expire applies retention at a time after Epoch.
func (f *Fixture) Expire(after time.Duration) {
	f.Helper()
	require.NoError(f, f.Store.Expire(f.Ctx, Epoch.Add(after)))
}
