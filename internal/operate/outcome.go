package operate

import (
	"cmp"
	"slices"

	"github.com/caddy-postern/postern/internal/event"
)

// maxListedEvents bounds Outcome.Events.
const maxListedEvents = 50

// An Outcome is what a change did, or in a dry run, would do.
type Outcome struct {
	DryRun  bool `json:"dry_run"`
	Matched int  `json:"matched"`
	Changed int  `json:"changed"`
	// Events lists the newest of the changed events, newest first.
	Events []ChangedEvent `json:"events,omitempty"`
	// States counts the changed events by the state that they were in.
	States map[event.State]int `json:"states"`
	// Skipped counts the others by reason.
	Skipped map[string]int `json:"skipped,omitempty"`
	// PartialMatches counts the events that were left out because they have the text only inside a longer value.
	PartialMatches int      `json:"partial_matches,omitempty"`
	Warnings       []string `json:"warnings,omitempty"`
	// Confirmation is set by a dry run. Given back as that parameter, it limits the
	// change to the same events, and makes it happen only once.
	Confirmation *Confirmation `json:"confirmation,omitempty"`
	// Endpoints are those of the matched events.
	Endpoints []string `json:"endpoints,omitempty"`
}

// A ChangedEvent identifies one event of an Outcome.
type ChangedEvent struct {
	Seq      uint64 `json:"seq"`
	Endpoint string `json:"endpoint"`
	ID       string `json:"id"`
	Type     string `json:"type"`
}

// CountUnlisted returns how many changed events are not in Events.
func (o *Outcome) CountUnlisted() int { return o.Changed - len(o.Events) }

// addResult counts an event as skipped if obstacle is set, and otherwise as changed from state.
func (o *Outcome) addResult(evt *event.Event, state event.State, obstacle string) {
	if obstacle != "" {
		o.Skipped[obstacle]++
		return
	}
	o.States[state]++
	o.addChanged(evt)
}

// addChanged gives the same Events in any order of calls, so a dry run and its change list the same ones.
func (o *Outcome) addChanged(evt *event.Event) {
	o.Changed++
	index, _ := slices.BinarySearchFunc(o.Events, evt.Seq, func(listed ChangedEvent, seq uint64) int {
		return cmp.Compare(seq, listed.Seq)
	})
	changed := ChangedEvent{Seq: evt.Seq, Endpoint: evt.Endpoint, ID: evt.ID, Type: evt.Type}
	o.Events = slices.Insert(o.Events, index, changed)
	o.Events = o.Events[:min(len(o.Events), maxListedEvents)]
}

// AddSkipped counts the events that the dry run skipped, which its confirmation leaves out.
func (o *Outcome) AddSkipped(skipped map[string]int) {
	for reason, count := range skipped {
		if o.Skipped == nil {
			o.Skipped = map[string]int{}
		}
		o.Skipped[reason] += count
		o.Matched += count
	}
}
