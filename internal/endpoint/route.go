package endpoint

import (
	"cmp"
	"slices"

	"github.com/rs/xid"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
	"github.com/caddy-postern/postern/internal/jsonpick"
	"github.com/caddy-postern/postern/internal/when"
	"github.com/caddy-postern/postern/verifier"
)

// A Filter says which events are wanted. The zero Filter wants all.
type Filter struct {
	Events glob.Set
	When   *when.Expression
}

// refuses says why the event is not wanted, or gives "". The error is why `when` could not be
// evaluated. A batch passes `events` if any member does, and so does an event of unknown type.
func (f *Filter) refuses(e *Endpoint, v *Verified) (reason string, err error) {
	if len(f.Events) > 0 &&
		!slices.ContainsFunc(v.Envelope.Types, func(kind string) bool { return kind == "" || f.Events.Match(kind) }) {
		return "its type is not listed in events", nil
	}
	if f.When != nil {
		if matched, err := f.When.Match(v.toExpressionRequest(e)); !matched {
			return "it does not match when", err
		}
	}
	return "", nil
}

// A Verified is a request that has passed verification, or one that stands for such a request.
type Verified struct {
	Envelope *verifier.Envelope
	Message  *event.Message
	// Destination is the zero value if it is not known.
	Destination dedupe.Destination
	Secrets     []dedupe.SecretRef
	At          event.Time
	// ReserveMemory is optional. See when.Request.Reserve.
	ReserveMemory func(size int64) (release func())

	// request is made only if an expression or an order key needs it.
	request *when.Request
}

// toExpressionRequest returns the request as `when` and `order_by` read it.
func (v *Verified) toExpressionRequest(e *Endpoint) *when.Request {
	if v.request == nil {
		v.request = &when.Request{
			Body: e.Verifier.Payload(v.Message.Signed(v.Message.Header)), Header: v.Message.Header, URI: v.Message.URI,
			EventID: v.Envelope.ID, EventType: v.Envelope.Type, Reserve: v.ReserveMemory,
		}
	}
	return v.request
}

// NewEvent returns the event for a request, with no deliveries yet. keyScopes are the endpoint's, from its store.
func (e *Endpoint) NewEvent(v *Verified, keyScopes []string) *event.Event {
	envelope := v.Envelope
	evt := &event.Event{
		Endpoint: e.Name,
		ID:       envelope.ID,
		Type:     envelope.Type,
		ObjectID: envelope.ObjectID,
		Related:  envelope.Related,
		Created:  event.At(envelope.Created),
		Received: v.At,
		Secrets:  v.Secrets,
		Identity: e.identify(
			keyScopes[0],
			envelope,
		).SentTo(
			v.Destination,
			envelope.SignedID,
			e.Verifier.Provider().OwnSecret,
		),
	}
	for _, formerScope := range keyScopes[1:] {
		evt.Identity = evt.Identity.WithFormer(e.identify(formerScope, envelope))
	}
	if evt.ID == "" {
		evt.ID = "req_" + xid.New().String()
	}
	room := event.MaxMemberIDBytes
	for _, id := range envelope.MemberIDs {
		if room -= len(id); room >= 0 {
			evt.MemberIDs = append(evt.MemberIDs, id)
		}
	}
	return evt
}

func (e *Endpoint) identify(keyScope string, envelope *verifier.Envelope) dedupe.Identity {
	identity := dedupe.Identify(keyScope, envelope, e.OncePerObject.Match(envelope.Type))
	if e.Backfills {
		return identity.AcrossVersions()
	}
	return identity
}

// Route gives a new event a delivery to each target that wants it, or else makes it filtered. With
// inline set, the default target takes part even if it has no queue. A request whose answer the provider
// acts on goes to that target whatever the filters say, since a canned answer would decide for the app.
func (e *Endpoint) Route(evt *event.Event, v *Verified, inline bool) {
	refuses := func(filter *Filter, owner string) string {
		reason, err := filter.refuses(e, v)
		if err != nil {
			evt.History.Add(
				event.Step{
					At:   v.At,
					Kind: event.StepUnmatched,
					Note: owner + "when could not be evaluated: " + err.Error(),
				},
			)
		}
		return reason
	}
	reason := refuses(&e.Filter, "")
	if live := v.Envelope.Live; reason == "" && e.Livemode != nil && live != nil && *e.Livemode != *live {
		reason = "livemode excludes its mode"
	}
	targets := e.Targets
	if inline && e.Default.Sink == nil {
		targets = append([]*Target{e.Default}, targets...)
	}
	for _, target := range targets {
		if (v.Envelope.Synchronous && target == e.Default) ||
			(reason == "" && refuses(&target.Filter, "target "+target.Name+": ") == "") {
			evt.AddDelivery(target.NewDelivery(v))
		}
	}
	if evt.Deliveries == nil {
		evt.Skip(event.Filtered, cmp.Or(reason, "no target wants it"), v.At)
	}
}

// Wants reports whether the target's own filter lets the event through.
func (t *Target) Wants(v *Verified) bool {
	reason, _ := t.Filter.refuses(t.Endpoint, v) // an expression that fails does not match
	return reason == ""
}

// NewDelivery returns a pending delivery of the event to the target.
func (t *Target) NewDelivery(v *Verified) event.Delivery {
	key := v.Envelope.OrderKey
	if t.OrderBy != nil {
		key = t.OrderBy(v.toExpressionRequest(t.Endpoint).Body)
	}
	return event.NewDelivery(t.Name, event.OrderKey(key), v.At, t.Delay)
}

// OrderBy returns a Target's OrderBy that takes the first of these JSON paths to have a value.
func OrderBy(paths []string) func(body []byte) string {
	var picker jsonpick.Picker
	for _, path := range paths {
		picker.Add(path)
	}
	return func(body []byte) (key string) {
		values, _ := picker.Pick(body) // a body that is not JSON has no order key
		for _, value := range values {
			key = cmp.Or(key, value.Text())
		}
		return key
	}
}

// Reread returns a stored request as this endpoint would read it if it arrived now.
func (e *Endpoint) Reread(record *event.Record) (*Verified, error) {
	message := record.Message
	envelope, err := e.Verifier.Envelope(message.Signed(message.Header), verifier.Proof{Variant: message.Variant})
	return &Verified{Envelope: envelope, Message: message, Secrets: record.Event.Secrets, At: event.Now()}, err
}
