package operate

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/suggest"
)

// The size of a page of events.
const (
	DefaultLimit = 50
	MaxLimit     = 1000
)

// FilterParameters are the parameters of a query that select events, as users type them.
var FilterParameters = []string{"endpoint", "target", "state", "type", "since", "until", "secret", "object", "text"}

// FilterStates are the values of the parameter state.
var FilterStates = slices.Insert(slices.Clone(event.States), 1, event.Held)

// A Query is an operator's choice of events.
type Query struct {
	store.Filter
	// IDs and Seq name events outright; the filter must hold as well.
	IDs []string
	Seq uint64
	// Text, if set, must be in the body.
	Text  string
	Limit int
	// Progress, if set, is told how far a long job has got. Total is zero while it is unknown.
	Progress func(done, total int)

	// wholeValues excludes the events that have Text only inside a longer value.
	wholeValues bool
}

// ParseQuery reads FilterParameters, and id (which may be repeated), seq, before
// and limit. It refuses any other that is not among also: a mistyped filter
// would widen a replay or a discard.
func ParseQuery(values url.Values, also ...string) (Query, error) {
	if err := checkParameters(
		values,
		slices.Concat(FilterParameters, []string{"id", "seq", "before", "limit"}, also),
	); err != nil {
		return Query{}, err
	}
	text := func(name string) string { return strings.TrimSpace(values.Get(name)) }
	query := Query{Limit: DefaultLimit, Text: text("text"), Filter: store.Filter{
		Endpoint: text("endpoint"), Target: text("target"), State: event.State(strings.ToLower(text("state"))),
		Type: text("type"), Secret: text("secret"), Object: text("object"),
	}}
	for _, id := range values["id"] {
		if id = strings.TrimSpace(id); id != "" && !slices.Contains(query.IDs, id) {
			query.IDs = append(query.IDs, id)
		}
	}
	if query.State != "" && !slices.Contains(FilterStates, query.State) {
		return Query{}, invalid("%q is no state; the states are %v", query.State, FilterStates)
	}

	var err error
	for name, into := range map[string]*event.Time{"since": &query.Since, "until": &query.Until} {
		if *into, err = ParseTime(text(name)); err != nil {
			return Query{}, invalid("%s: %v", name, err)
		}
	}
	if end := EndOf(text("until")); end != 0 && query.Since == query.Until {
		query.Until = end
	}
	if query.Until != 0 && query.Until <= query.Since {
		return Query{}, invalid("until is not later than since, so no event could match")
	}
	if len(query.Text) > maxText {
		return Query{}, invalid("text: it may be at most %d bytes long", maxText)
	}
	limit := uint64(DefaultLimit)
	for name, into := range map[string]*uint64{"seq": &query.Seq, "before": &query.Before, "limit": &limit} {
		if text(name) == "" {
			continue
		}
		if *into, err = strconv.ParseUint(text(name), 10, 63); err != nil || *into == 0 {
			return Query{}, invalid("%s: %q is not a whole number above zero", name, text(name))
		}
	}
	if limit > MaxLimit {
		return Query{}, invalid("limit: a page holds at most %d events", MaxLimit)
	}
	query.Limit = int(limit)
	return query, nil
}

func checkParameters(values url.Values, known []string) error {
	for name, given := range values {
		if !slices.Contains(known, name) {
			return invalid("unknown parameter %q; %s", name, suggest.Among(name, known))
		}
		if len(given) > 1 && name != "id" {
			return invalid("%s is given more than once", name)
		}
	}
	return nil
}

// resolve checks the query's endpoint and target, and turns a secret's name into what
// events store. A label is stored as it is, but a position such as live#2 is not.
func (o *Operator) resolve(ctx context.Context, query *Query) error {
	if query.Endpoint != "" {
		if err := o.CheckEndpoint(ctx, query.Endpoint); err != nil {
			return err
		}
	}
	if err := o.checkTarget(ctx, query.Endpoint, query.Target); err != nil || !strings.Contains(query.Secret, "#") {
		return err
	}
	var fingerprints []string
	for name, configured := range o.Config().Endpoints {
		for _, key := range configured.Verifier.Keys() {
			if key.Name == query.Secret && (query.Endpoint == "" || query.Endpoint == name) {
				fingerprints = append(fingerprints, key.Fingerprint)
			}
		}
	}
	switch len(fingerprints) {
	case 0:
		return notFound("no secret in the config is named %q", query.Secret)
	case 1:
		query.Secret = fingerprints[0]
		return nil
	default:
		return invalid("several endpoints have a secret named %q; name the endpoint too", query.Secret)
	}
}

// each visits the events that a resolved query selects, newest first unless it names them.
func (o *Operator) each(ctx context.Context, query Query, visit func(*event.Event) error) (searchOmissions, error) {
	switch {
	case len(query.IDs) > 0 || query.Seq != 0:
		events, err := o.named(ctx, query)
		for _, evt := range events {
			err = cmp.Or(err, visit(evt))
		}
		return searchOmissions{}, err
	case query.Text != "":
		return o.searchBodies(ctx, query, visit)
	default:
		return searchOmissions{}, store.Each(ctx, o.Store, query.Filter, visit)
	}
}

// narrowed returns the event with only the deliveries that the filter selects, or as it is if that is none.
func narrowed(evt *event.Event, filter *store.Filter) *event.Event {
	view := *evt
	if view.Deliveries = slices.DeleteFunc(
		slices.Clone(evt.Deliveries),
		func(d event.Delivery) bool { return !filter.Selects(&d) },
	); len(
		view.Deliveries,
	) == 0 {
		return evt
	}
	return &view
}

// named returns the events that the query names outright, and fails if one of the names has none.
func (o *Operator) named(ctx context.Context, query Query) (events []*event.Event, err error) {
	if query.Text != "" {
		return nil, invalid("text cannot be combined with an event's ID")
	}
	if query.Seq != 0 {
		query.Before = query.Seq + 1
		if events, err = o.Store.List(
			ctx,
			query.Filter,
			1,
		); err == nil &&
			(len(events) == 0 || events[0].Seq != query.Seq || (query.IDs != nil && !slices.Contains(query.IDs, events[0].ID))) {
			return nil, notFound("there is no such event; it may have been forgotten")
		}
		return events, err
	}
	filtered := query.Filter != store.Filter{}
	for _, query.ID = range query.IDs {
		found := len(events)
		err := store.Each(ctx, o.Store, query.Filter, func(evt *event.Event) error {
			events = append(events, evt)
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(events) > found {
			continue
		}
		if filtered {
			return nil, notFound("no event has the ID %q and also matches the filters", query.ID)
		}
		return nil, notFound("event %q was never seen, or is older than the `remember` setting; "+
			"refused requests are not stored, so also look at the recent refusals", query.ID)
	}
	return events, nil
}
