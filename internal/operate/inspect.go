package operate

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// An Event is one line of a list. Its state, reason, attempts and next retry are those of the
// delivery that most needs attention, among those that the query selects.
type Event struct {
	// Seq tells apart events with one ID, as in two API versions.
	Seq        uint64      `json:"seq"`
	Endpoint   string      `json:"endpoint"`
	ID         string      `json:"id"`
	Type       string      `json:"type"`
	ObjectID   string      `json:"object_id,omitempty"`
	Related    []string    `json:"related,omitempty"`
	State      event.State `json:"state"`
	Held       bool        `json:"held,omitempty"`
	Backfilled bool        `json:"backfilled,omitempty"`
	Reason     string      `json:"reason,omitempty"`
	Created    *time.Time  `json:"created,omitempty"`
	Received   time.Time   `json:"received"`
	Attempts   int         `json:"attempts"`
	// Duplicates counts the arrivals after the first.
	Duplicates int `json:"duplicates"`
	// NextRetry is absent for a pending event that goes as soon as its turn comes.
	NextRetry *time.Time `json:"next_retry,omitempty"`
	// Secrets names those that verified the event.
	Secrets []string  `json:"secrets"`
	Body    BodyState `json:"body"`
	// Deliveries is empty for an event that is filtered or a duplicate.
	Deliveries []Delivery `json:"deliveries"`
}

// A Delivery is an event's progress toward one target.
type Delivery struct {
	Target    string      `json:"target"`
	State     event.State `json:"state"`
	Held      bool        `json:"held,omitempty"`
	Reason    string      `json:"reason,omitempty"`
	Attempts  int         `json:"attempts"`
	NextRetry *time.Time  `json:"next_retry,omitempty"`
	// Waiting is given by Show, for a pending delivery.
	Waiting *Waiting `json:"waiting,omitempty"`
}

// SeveralTargets reports whether the event goes to any target but the default one.
func (e Event) SeveralTargets() bool {
	return slices.ContainsFunc(e.Deliveries, func(d Delivery) bool { return d.Target != event.DefaultTarget })
}

// A BodyState says whether an event's body can be had.
type BodyState string

// The states of a body. Only Show finds out that one is damaged, or locked for lack of its key.
const (
	BodyStored    BodyState = "stored"
	BodyExpired   BodyState = "expired"
	BodyDiscarded BodyState = "discarded"
	BodyDamaged   BodyState = "damaged"
	BodyLocked    BodyState = "locked"
)

// A Page is part of a list, newest first.
type Page struct {
	Events []Event `json:"events"`
	// Next is the value of before for the next page, if there is one.
	Next     uint64   `json:"next,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// A Detail is all that is known of one event.
type Detail struct {
	Event
	// Request is absent unless the body is stored.
	Request  *Request `json:"request,omitempty"`
	Timeline []Step   `json:"timeline"`
}

// A Request describes how an event came. Credential headers are never shown.
type Request struct {
	Method     string      `json:"method"`
	URL        string      `json:"url"`
	RemoteAddr string      `json:"remote_addr"`
	Header     http.Header `json:"headers"`
	Size       int         `json:"size"`
}

// StepReceived begins every timeline.
const StepReceived event.StepKind = "received"

// A Step is one entry in a timeline. Of each kind, the first and the latest 19 are kept.
type Step struct {
	Time            time.Time      `json:"time"`
	Kind            event.StepKind `json:"kind"`
	Target          string         `json:"target,omitempty"`
	Note            string         `json:"note,omitempty"`
	Attempt         int            `json:"attempt,omitempty"`
	Status          int            `json:"status,omitempty"`
	DurationSeconds float64        `json:"duration_seconds,omitempty"`
	Succeeded       bool           `json:"succeeded,omitempty"`
	// Reply is the start of the app's answer. It expires with the body.
	Reply string `json:"reply,omitempty"`
}

// List returns one page of the events that match. Of the query's IDs it takes at most one.
func (o *Operator) List(ctx context.Context, query Query) (*Page, error) {
	if err := o.resolve(ctx, &query); err != nil {
		return nil, err
	}
	if len(query.IDs) > 1 || query.Seq != 0 {
		return nil, invalid("a list takes at most one id, and no seq")
	}
	if len(query.IDs) == 1 {
		query.ID = query.IDs[0]
	}
	page := &Page{Events: []Event{}}
	var events []*event.Event
	var err error
	if query.Text == "" {
		if events, err = o.Store.List(ctx, query.Filter, query.Limit+1); len(events) > query.Limit {
			events, page.Next = events[:query.Limit], events[query.Limit-1].Seq
		}
	} else {
		// Looking for one more could take as long as all the rest.
		var omissions searchOmissions
		omissions, err = o.searchBodies(ctx, query, func(evt *event.Event) error {
			if events = append(events, evt); len(events) < query.Limit {
				return nil
			}
			page.Next = evt.Seq
			return errEnough
		})
		page.Warnings = omissions.formatWarnings()
	}
	if err != nil {
		return nil, err
	}
	for _, evt := range events {
		page.Events = append(page.Events, o.describe(evt, &query.Filter))
	}
	return page, nil
}

func describeDelivery(d *event.Delivery) Delivery {
	return Delivery{
		Target:    d.Target,
		State:     d.State,
		Held:      d.Held,
		Reason:    d.Reason,
		Attempts:  d.Attempts,
		NextRetry: optionalTime(d.Retry.DueAt(event.Now()).Std()),
	}
}

func (o *Operator) describe(evt *event.Event, filter *store.Filter) Event {
	described := Event{
		Seq: evt.Seq, Endpoint: evt.Endpoint, ID: evt.ID, Type: evt.Type, ObjectID: evt.ObjectID, Related: evt.Related,
		Backfilled: evt.Backfilled, Created: optionalTime(evt.Created.Std()), Received: evt.Received.Std(),
		Duplicates: evt.Copies, Body: bodyState(evt), Deliveries: []Delivery{},
	}
	view := narrowed(evt, filter)
	described.State, described.Reason = view.State()
	if view.Skipped == nil {
		urgent := describeDelivery(view.MostUrgent())
		described.Held, described.Attempts, described.NextRetry = urgent.Held, urgent.Attempts, urgent.NextRetry
	}
	for i := range evt.Deliveries {
		described.Deliveries = append(described.Deliveries, describeDelivery(&evt.Deliveries[i]))
	}
	var keys []*verifier.Key
	if configured := o.Config().Endpoints[evt.Endpoint]; configured != nil {
		keys = configured.Verifier.Keys()
	}
	for _, ref := range evt.Secrets {
		name := cmp.Or(ref.Label, "unlabelled") + " (removed)"
		if i := slices.IndexFunc(
			keys,
			func(key *verifier.Key) bool { return key.Fingerprint == ref.Fingerprint },
		); i >= 0 {
			name = keys[i].Name
		}
		described.Secrets = append(described.Secrets, name)
	}
	return described
}

func bodyState(evt *event.Event) BodyState {
	switch {
	case evt.HasBody:
		return BodyStored
	case evt.Has("", event.Discarded):
		return BodyDiscarded
	default:
		return BodyExpired
	}
}

func (o *Operator) load(ctx context.Context, query Query) (records []*event.Record, err error) {
	if err := o.resolve(ctx, &query); err != nil {
		return nil, err
	}
	if len(query.IDs) == 0 && query.Seq == 0 {
		return nil, invalid("name the event by its id")
	}
	events, err := o.named(ctx, query)
	if err != nil {
		return nil, err
	}
	for _, evt := range events[:min(len(events), DefaultLimit)] {
		record, err := o.Store.Load(ctx, evt.Seq)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// Show returns the events that the query names, newest first: at least one, or an error.
func (o *Operator) Show(ctx context.Context, query Query) ([]Detail, error) {
	records, err := o.load(ctx, query)
	if err != nil {
		return nil, err
	}
	details := make([]Detail, len(records))
	for i, record := range records {
		detail := Detail{Event: o.describe(record.Event, &query.Filter), Timeline: timeline(record, query.Target)}
		for j := range detail.Deliveries {
			if detail.Deliveries[j].Waiting, err = o.whyWaiting(
				ctx,
				record.Event,
				&record.Event.Deliveries[j],
			); err != nil {
				return nil, err
			}
		}
		if message := record.Message; message != nil {
			detail.Request = &Request{
				Method:     message.Method,
				URL:        message.URL(),
				RemoteAddr: message.RemoteAddr,
				Header:     message.Header,
				Size:       len(message.Body),
			}
		} else if record.Damage != "" {
			detail.Body = BodyDamaged
		} else if record.Locked != "" {
			detail.Body = BodyLocked
		}
		details[i] = detail
	}
	return details, nil
}

// timeline leaves out the steps of other targets than only, if that is set.
func timeline(record *event.Record, only string) []Step {
	steps := []Step{{Time: record.Event.Received.Std(), Kind: StepReceived}}
	if record.Event.Backfilled {
		steps[0].Note = "backfilled from the provider's API"
	}
	for target, step := range record.Event.Steps {
		if only == "" || target == "" || target == only {
			steps = append(steps, Step{
				Time:            step.At.Std(),
				Kind:            step.Kind,
				Target:          target,
				Note:            step.Note,
				Reply:           string(record.Replies[step.Reply]),
				Attempt:         step.Attempt,
				Status:          step.Status,
				DurationSeconds: step.Duration.Seconds(),
				Succeeded:       step.Succeeded,
			})
		}
	}
	// An attempt is written down when it ends, but belongs where it began.
	slices.SortStableFunc(steps[1:], func(a, b Step) int { return a.Time.Compare(b.Time) })
	return steps
}

// loadOne returns the one event that the query names, with its message.
func (o *Operator) loadOne(ctx context.Context, query Query) (*event.Record, error) {
	records, err := o.load(ctx, query)
	if err != nil {
		return nil, err
	}
	if len(records) > 1 {
		return nil, invalid("%d events have this ID; choose one by its seq", len(records))
	}
	return records[0], missingBody(records[0])
}

// missingBody says why a record has no message, or gives nil.
func missingBody(record *event.Record) error {
	switch {
	case record.Message != nil:
		return nil
	case record.Locked != "":
		return &mistake{http.StatusConflict, record.Locked}
	case record.Damage != "":
		return &mistake{http.StatusGone, "the event is known, but its body is unreadable: " + record.Damage}
	case bodyState(record.Event) == BodyDiscarded:
		return &mistake{http.StatusGone, "the event is known, but its body was discarded"}
	default:
		return &mistake{http.StatusGone, "the event is known, but its body has expired"}
	}
}

// Body returns the exact bytes of the one event that the query names.
func (o *Operator) Body(ctx context.Context, query Query) ([]byte, error) {
	record, err := o.loadOne(ctx, query)
	if err != nil {
		return nil, err
	}
	return record.Message.Body, nil
}
