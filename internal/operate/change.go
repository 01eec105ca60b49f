package operate

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// changeStep is how many events are changed between two reports of progress.
const changeStep = 512

// maxWarnings bounds the warnings that are spelled out.
const maxWarnings = 10

const changedMeanwhile = "its state changed meanwhile"

// A Change asks for a replay or a discard.
type Change struct {
	Query
	// DryRun works out the result and changes nothing.
	DryRun bool
	// Substring also selects the events that have Text only inside a longer value, as a list does.
	Substring bool
	// To names another endpoint to replay at.
	To string
	// SignWith names the secret for events that have none left, where there is a choice.
	SignWith string
	// Confirmation, if set, limits the change to the events that a dry run showed.
	Confirmation *Confirmation
	// User goes into the events' timelines and the log.
	User string
}

// step returns the entry for an event's timeline.
func (c *Change) step(kind event.StepKind, note string) event.Step {
	step := event.Step{At: event.Now(), Kind: kind, Note: strings.TrimSpace(note + " by " + c.User)}
	if c.Confirmation != nil {
		step.Confirmation = c.Confirmation.ID
	}
	return step
}

// selected returns the event's deliveries that the change's target and state hold for.
func (c *Change) selected(evt *event.Event) (deliveries []*event.Delivery) {
	for i := range evt.Deliveries {
		if c.Selects(&evt.Deliveries[i]) {
			deliveries = append(deliveries, &evt.Deliveries[i])
		}
	}
	return deliveries
}

// stateOf returns the state that an event is counted under.
func (c *Change) stateOf(evt *event.Event) event.State {
	state, _ := narrowed(evt, &c.Filter).State()
	return state
}

// ParseChange reads a query and dry_run, substring, to, sign_with and confirmation.
func ParseChange(values url.Values, also ...string) (Change, error) {
	query, err := ParseQuery(
		values,
		append([]string{"dry_run", "substring", "to", "sign_with", "confirmation"}, also...)...)
	if err != nil {
		return Change{}, err
	}
	if values.Has("limit") {
		return Change{}, invalid("a change takes no limit: it applies to every event that matches")
	}
	for _, name := range append([]string{"id", "seq", "to"}, FilterParameters...) {
		if slices.ContainsFunc(values[name], func(value string) bool { return strings.TrimSpace(value) == "" }) {
			return Change{}, invalid("%s is empty; if it came from a variable, that is unset", name)
		}
	}
	change := Change{Query: query, To: values.Get("to"), SignWith: values.Get("sign_with")}
	if values.Has("confirmation") {
		change.Confirmation = new(Confirmation)
		if err := change.Confirmation.UnmarshalText([]byte(values.Get("confirmation"))); err != nil {
			return Change{}, err
		}
	}
	change.Substring, err = parseSwitch(values, "substring")
	if err != nil {
		return Change{}, err
	}
	if change.Substring && change.Text == "" {
		return Change{}, invalid("substring applies only together with text")
	}
	change.DryRun, err = parseSwitch(values, "dry_run")
	return change, err
}

// An action is one kind of change.
type action struct {
	name string
	// anyTarget also finds the events that have no delivery to the change's target.
	anyTarget bool
	// examine, if set, sees each event that the query finds, and reports whether it matches.
	examine func(*event.Event) (bool, error)
	// obstacle says why an event cannot be changed, or gives "".
	obstacle func(*event.Event) string
	// chosen, if set, sees each event that is to be changed.
	chosen func(*event.Event)
	// prepare, if set, runs once all are chosen.
	prepare func(*Outcome) error
	// apply changes some events and counts them in the outcome.
	apply func(seqs []uint64, outcome *Outcome) error
}

// run chooses the events, and unless it is a dry run, changes them oldest first.
// An error midway comes with the outcome so far.
func (o *Operator) run(ctx context.Context, change *Change, act action) (*Outcome, error) {
	outcome := &Outcome{DryRun: change.DryRun, States: map[event.State]int{}, Skipped: map[string]int{}}
	var seqs []uint64
	omissions, err := o.choose(ctx, change, act.anyTarget, func(evt *event.Event) error {
		if act.examine != nil {
			if matches, err := act.examine(evt); !matches {
				return err
			}
		}
		outcome.Matched++
		if !slices.Contains(outcome.Endpoints, evt.Endpoint) {
			outcome.Endpoints = append(outcome.Endpoints, evt.Endpoint)
		}
		obstacle := act.obstacle(evt)
		if change.DryRun || (obstacle != "" && change.Confirmation == nil) {
			outcome.addResult(evt, change.stateOf(evt), obstacle)
		}
		if obstacle == "" {
			seqs = append(seqs, evt.Seq)
			if act.chosen != nil {
				act.chosen(evt)
			}
		}
		return nil
	})
	outcome.PartialMatches = omissions.partialCount
	outcome.Warnings = omissions.formatWarnings()
	if err == nil && act.prepare != nil {
		err = act.prepare(outcome)
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(seqs)
	seqs = slices.Compact(seqs)
	if change.DryRun {
		outcome.Confirmation = newConfirmation(seqs, omissions)
		return outcome, nil
	}
	if change.Confirmation != nil {
		// Those that no longer match are counted too, as changed already or as skipped.
		seqs, outcome.Matched = change.Confirmation.Seqs, len(change.Confirmation.Seqs)
	}
	done := 0
	for some := range slices.Chunk(seqs, changeStep) {
		if err = act.apply(some, outcome); err != nil {
			err = fmt.Errorf("stopped after %d of %d events: %w", done, len(seqs), err)
			break
		}
		done += len(some)
		if change.Progress != nil {
			change.Progress(done, len(seqs))
		}
	}
	o.Logger.Info(
		"events "+act.name,
		zap.Int("count", outcome.Changed),
		zap.String("user", change.User),
		zap.Error(err),
	)
	return outcome, err
}

// choose visits the events that the change selects.
func (o *Operator) choose(
	ctx context.Context, change *Change, anyTarget bool, visit func(*event.Event) error,
) (omissions searchOmissions, err error) {
	if err := o.resolve(ctx, &change.Query); err != nil {
		return omissions, err
	}
	named := len(change.IDs) > 0 || change.Seq != 0
	if !named && change.Text == "" && change.Filter == (store.Filter{Before: change.Before}) {
		return omissions, invalid("name the events by their IDs, or give at least one filter")
	}
	if change.Confirmation != nil {
		// The dry run applied Since. A relative one has advanced by now, and would exclude confirmed events.
		change.Since = 0
	}
	search := change.Query
	search.wholeValues = !change.Substring
	if anyTarget {
		search.Target = ""
	}
	confirmed := func(evt *event.Event) error {
		if change.Confirmation.covers(evt) {
			return visit(evt)
		}
		return nil
	}
	if named || change.Confirmation == nil {
		return o.each(ctx, search, confirmed)
	}
	// The search is not made again: bodies do not change, and the gaps between the events can be skipped.
	for rest := change.Confirmation.Seqs; len(rest) > 0 && err == nil; {
		search.Before = rest[len(rest)-1] + 1
		var page []*event.Event
		if page, err = o.Store.List(ctx, search.Filter, min(len(rest), changeStep)); len(page) == 0 {
			break
		}
		for _, evt := range page {
			err = cmp.Or(err, confirmed(evt))
		}
		older, _ := slices.BinarySearch(rest, page[len(page)-1].Seq)
		rest = rest[:older]
	}
	return change.Confirmation.omissions, err
}

// update returns an action's apply for an edit in place. It checks each event
// again, since it may have been delivered after it was chosen.
func (o *Operator) update(
	ctx context.Context,
	change *Change,
	matches func(*event.Event) bool,
	obstacle func(*event.Event) string,
	edit func(*event.Event),
) func([]uint64, *Outcome) error {
	return func(seqs []uint64, outcome *Outcome) error {
		return o.Store.Update(ctx, seqs, func(evt *event.Event) bool {
			if change.Confirmation.appliedTo(evt) {
				outcome.addChanged(evt)
				return false
			}
			reason := obstacle(evt)
			if !matches(evt) {
				reason = changedMeanwhile
			}
			outcome.addResult(evt, change.stateOf(evt), reason)
			if reason == "" {
				edit(evt)
			}
			return reason == ""
		})
	}
}
