package operate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// move replays events at another endpoint. Each is admitted there before it is
// taken off its old queue, so an interruption loses nothing and a second run
// repeats nothing. They go one at a time, which keeps their order.
func (r *replay) move(ctx context.Context, seqs []uint64, outcome *Outcome) error {
	var moved []uint64
	var failure error
	for _, seq := range seqs {
		record, err := r.Store.Load(ctx, seq)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err == nil && r.change.Confirmation.appliedTo(record.Event) {
			outcome.addChanged(record.Event)
			continue
		}
		var obstacle string
		if err == nil {
			obstacle, err = r.copyOver(ctx, record)
		}
		if failure = err; failure != nil {
			break
		}
		outcome.addResult(record.Event, r.change.stateOf(record.Event), obstacle)
		if obstacle == "" || obstacle == alreadyThere {
			moved = append(moved, seq)
		}
	}
	return errors.Join(failure, r.Store.Update(context.WithoutCancel(ctx), moved, func(evt *event.Event) bool {
		if r.change.Confirmation.appliedTo(evt) {
			return false
		}
		if leaving := r.unfinished(evt); len(leaving) > 0 {
			evt.Discard(leaving, r.change.step(event.StepMove, "to "+r.change.To))
		} else {
			evt.History.Add(r.change.step(event.StepReplay, "to "+r.change.To))
		}
		return true
	}))
}

// unfinished returns the selected deliveries that are pending or dead.
func (r *replay) unfinished(evt *event.Event) []*event.Delivery {
	return slices.DeleteFunc(r.change.selected(evt), func(d *event.Delivery) bool { return d.State.Finished() })
}

// providers returns each endpoint's provider. That of one which left the config is in the store.
func (o *Operator) providers(ctx context.Context) (map[string]string, error) {
	summaries, err := o.Store.Summarize(ctx)
	providers := map[string]string{}
	for name, summary := range summaries {
		providers[name] = summary.Settings.Provider
	}
	for name, configured := range o.Config().Endpoints {
		providers[name] = configured.Verifier.Provider().Name
	}
	return providers, err
}

// MoveChoices returns the endpoints at which events of these endpoints can be replayed.
func (o *Operator) MoveChoices(ctx context.Context, from []string) (names []string, err error) {
	providers, err := o.providers(ctx)
	for name, configured := range o.Config().Endpoints {
		fits := func(source string) bool {
			return source != name && cmp.Or(providers[source], providers[name]) == providers[name]
		}
		if configured.HasQueue() && slices.ContainsFunc(from, fits) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

const otherProvider = "it is not an event of the other endpoint's provider"

const alreadyThere = "the other endpoint has it already"

func (r *replay) copyOver(ctx context.Context, record *event.Record) (obstacle string, err error) {
	original, message := record.Event, record.Message
	if !r.change.Match(original) {
		return changedMeanwhile, nil
	}
	if obstacle := r.obstacle(original); obstacle != "" {
		return obstacle, nil
	}
	if message == nil {
		return "the body cannot be read", nil
	}
	destination := r.destination(original)
	verified, unreadable := destination.Reread(record)
	envelope := verified.Envelope
	if unreadable != nil || envelope.Type != original.Type || envelope.Reply != nil {
		return otherProvider, nil //nolint:nilerr // the event is skipped, and the rest go on
	}
	envelope.ID, verified.Secrets = original.ID, r.secretsFor(original)
	if envelope.Keys == nil {
		envelope.Keys = []string{original.ID}
	}
	keyScopes, err := r.Store.GetKeyScopes(ctx, destination.Name)
	if err != nil {
		return "", err
	}
	evt := destination.NewEvent(verified, keyScopes)
	// The operator asked for this event, so only its own ID can make it a duplicate.
	evt.Identity = dedupe.Identity{
		IDs: evt.Identity.IDs, Former: evt.Identity.Former, Destination: original.Identity.Destination, Moved: true,
	}
	evt.History.Add(r.change.step(event.StepMove, "from "+original.Endpoint))
	// A target of the same name stands for the same app. It does not get again what it has had, if another is still to get that.
	leaving := r.unfinished(original)
	evt.Deliveries = slices.DeleteFunc(
		r.newDeliveries(destination, original, verified),
		func(added event.Delivery) bool {
			own := original.Delivery(added.Target)
			return own != nil && (!r.change.Selects(own) || (own.State.Finished() && len(leaving) > 0))
		},
	)
	if len(evt.Deliveries) == 0 {
		return notWanted, nil
	}
	admission, err := r.Store.Admit(ctx, &event.Arrival{Event: evt, Message: message})
	if err != nil || admission.Verdict == event.VerdictAccepted || r.change.Confirmation.appliedTo(admission.Event) {
		return "", err
	}
	for _, wanted := range evt.Deliveries {
		there := admission.Event.Delivery(wanted.Target)
		if there == nil || (there.State != event.Pending && there.State != event.Delivered) {
			return "the other endpoint knows it, but is not going to deliver it; replay it there", nil
		}
	}
	return alreadyThere, nil
}
