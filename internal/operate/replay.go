package operate

import (
	"cmp"
	"context"
	"slices"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// A replay is one run of Replay.
type replay struct {
	*Operator
	change    *Change
	endpoints map[string]*endpoint.Endpoint
	// additions holds, by Seq, the deliveries that an event is to be given.
	additions map[uint64][]event.Delivery
	// byObject holds the chosen events, to look for newer ones about their objects.
	byObject map[subject][]moment
	resigned int
	// queues are those that get events.
	queues map[event.QueueID]bool
	// providers holds each endpoint's, where it is known.
	providers map[string]string
}

// Replay queues the selected deliveries again with all of their retry time, whatever their state.
// It also gives an event to the change's target if that never had it, or to its targets if it had none.
func (o *Operator) Replay(ctx context.Context, change Change) (*Outcome, error) {
	r := &replay{
		Operator: o, change: &change, endpoints: o.Config().Endpoints,
		additions: map[uint64][]event.Delivery{}, byObject: map[subject][]moment{}, queues: map[event.QueueID]bool{},
	}
	act := action{
		name: "replayed", obstacle: r.obstacle, chosen: r.chosen,
		prepare: func(outcome *Outcome) error { return r.warn(ctx, outcome) },
	}
	if change.To == "" {
		act.anyTarget, act.apply = true, o.update(ctx, &change, r.matches, r.obstacle, r.requeue)
		act.examine = func(evt *event.Event) (bool, error) { return r.examine(ctx, evt) }
		return o.run(ctx, &change, act)
	}
	if other := r.endpoints[change.To]; other == nil || !other.HasQueue() {
		return nil, invalid("the config has no endpoint named %q with `to` or `deliver`", change.To)
	}
	var err error
	if r.providers, err = o.providers(ctx); err != nil {
		return nil, err
	}
	// Moving a whole endpoint's events must not send again all that its app has had.
	if change.State == "" && len(change.IDs) == 0 && change.Seq == 0 {
		act.examine = func(evt *event.Event) (bool, error) { return len(r.unfinished(evt)) > 0, nil }
	}
	act.apply = func(seqs []uint64, outcome *Outcome) error { return r.move(ctx, seqs, outcome) }
	return o.run(ctx, &change, act)
}

// isNewTo reports whether the replay would give the event a delivery, and not restart one.
func (r *replay) isNewTo(evt *event.Event) bool {
	if name := r.change.Target; name != "" {
		return evt.Delivery(name) == nil && r.endpoints[evt.Endpoint].Target(name) != nil
	}
	return evt.Skipped != nil
}

func (r *replay) matches(evt *event.Event) bool {
	filter := r.change.Filter
	if r.isNewTo(evt) {
		filter.Target = ""
	}
	return filter.Match(evt)
}

// examine works out the additions, which needs the body and so cannot wait for the write.
func (r *replay) examine(ctx context.Context, evt *event.Event) (bool, error) {
	at := r.endpoints[evt.Endpoint]
	if !r.matches(evt) || !r.isNewTo(evt) || !evt.HasBody || at == nil {
		return r.matches(evt), nil
	}
	record, err := r.Store.Load(ctx, evt.Seq)
	if err != nil {
		return false, err
	}
	if record.Message == nil {
		return true, nil
	}
	if verified, unreadable := at.Reread(record); unreadable == nil {
		r.additions[evt.Seq] = r.newDeliveries(at, evt, verified)
	}
	return true, nil
}

// newDeliveries returns those that an event gets when an operator sends it to an endpoint's targets.
func (r *replay) newDeliveries(
	at *endpoint.Endpoint,
	evt *event.Event,
	verified *endpoint.Verified,
) (deliveries []event.Delivery) {
	if target := at.Target(r.change.Target); target != nil {
		// In bulk a target gets what it would have got at the time, unless the filter asks for what was left out.
		var routed event.Event
		at.Route(&routed, verified, false)
		wanted := routed.Delivery(target.Name) != nil && (evt.Skipped == nil || evt.Skipped.State != event.Duplicate)
		if wanted || len(r.change.IDs) > 0 || r.change.Seq != 0 ||
			(evt.Skipped != nil && r.change.State != "" && target.Wants(verified)) {
			deliveries = append(deliveries, target.NewDelivery(verified))
		}
		return deliveries
	}
	for _, target := range at.Targets {
		if target.Wants(verified) {
			deliveries = append(deliveries, target.NewDelivery(verified))
		}
	}
	if deliveries == nil && at.Default.Sink != nil {
		deliveries = append(deliveries, at.Default.NewDelivery(verified))
	}
	return deliveries
}

func (r *replay) destination(evt *event.Event) *endpoint.Endpoint {
	return r.endpoints[cmp.Or(r.change.To, evt.Endpoint)]
}

// restartable returns the selected deliveries whose target is in the config.
func (r *replay) restartable(evt *event.Event) []*event.Delivery {
	return slices.DeleteFunc(
		r.change.selected(evt),
		func(d *event.Delivery) bool { return r.endpoints[evt.Endpoint].Target(d.Target) == nil },
	)
}

const notWanted = "no target's filters let it through; give its ID and a target to send it anyway"

func (r *replay) obstacle(evt *event.Event) string {
	switch destination, moving := r.destination(evt), r.change.To != ""; {
	case !evt.HasBody:
		return "the body is " + string(bodyState(evt))
	case r.change.To == evt.Endpoint:
		return "it is at that endpoint already"
	case destination == nil || !destination.HasQueue():
		return "its endpoint has no target in the config; choose another endpoint to replay it at"
	case moving && r.providers[evt.Endpoint] != "" && r.providers[evt.Endpoint] != r.providers[r.change.To]:
		return otherProvider
	case r.secretsFor(evt) == nil:
		return "none of its secrets is in the config; choose one to sign it with"
	case moving:
		return ""
	case r.isNewTo(evt) && len(r.additions[evt.Seq]) == 0:
		return notWanted
	case !r.isNewTo(evt) && len(r.restartable(evt)) == 0:
		return "its target is not in the config; choose another target to replay it to"
	default:
		return ""
	}
}

// secretsFor returns the event's own secrets if any can sign at its destination.
// Otherwise the operator's replay stands for the choice of another: the one named,
// or the only one there is. It is nil when that leaves a doubt.
func (r *replay) secretsFor(evt *event.Event) []dedupe.SecretRef {
	keys := r.destination(evt).Verifier.Keys()
	if len(endpoint.SigningKeys(keys, evt.Secrets)) > 0 {
		return evt.Secrets
	}
	var fitting []*verifier.Key
	for _, key := range keys {
		if name := r.change.SignWith; name == "" || name == key.Name || name == key.Label {
			fitting = append(fitting, key)
		}
	}
	if len(fitting) == 0 ||
		slices.ContainsFunc(
			fitting[1:],
			func(key *verifier.Key) bool { return key.Label == "" || key.Label != fitting[0].Label },
		) {
		return nil
	}
	return endpoint.Refs(fitting)
}

func (r *replay) chosen(evt *event.Event) {
	if !slices.Equal(r.secretsFor(evt), evt.Secrets) {
		r.resigned++
	}
	for _, target := range r.destination(evt).Targets {
		own := evt.Delivery(target.Name)
		if cmp.Or(r.change.Target, target.Name) == target.Name && (own == nil || r.change.Selects(own)) {
			r.queues[target.Queue()] = true
		}
	}
	if evt.ObjectID != "" {
		about := subject{cmp.Or(r.change.To, evt.Endpoint), evt.ObjectID}
		r.byObject[about] = append(r.byObject[about], momentOf(evt))
	}
}

func (r *replay) requeue(evt *event.Event) {
	step := r.change.step(event.StepReplay, "")
	if secrets := r.secretsFor(evt); !slices.Equal(secrets, evt.Secrets) {
		evt.Secrets = secrets
		step.Note += ", under another secret"
		for i := range evt.Deliveries {
			if evt.Deliveries[i].Held {
				evt.Deliveries[i].Unhold()
			}
		}
	}
	if r.isNewTo(evt) {
		for _, added := range r.additions[evt.Seq] {
			evt.AddDelivery(added).Requeue(step)
		}
		return
	}
	for _, delivery := range r.restartable(evt) {
		delivery.Requeue(step)
	}
}
