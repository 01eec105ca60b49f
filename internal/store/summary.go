package store

import (
	"cmp"
	"iter"
	"slices"

	"github.com/caddy-postern/postern/internal/event"
)

// A Facet is something that events are counted by.
type Facet struct {
	Endpoint string
	// Target is empty to count an event once, however many of its deliveries are in the State.
	Target string
	// State is empty, along with Target, to count every event.
	State event.State
}

// ListFacets returns those under which an event counts, given its event.Event.TargetStates.
func ListFacets(endpoint string, targetStates iter.Seq2[string, event.State]) []Facet {
	eventFacets := []Facet{{Endpoint: endpoint}}
	var targetFacets []Facet
	add := func(target string, state event.State) {
		if facet := (Facet{endpoint, "", state}); !slices.Contains(eventFacets, facet) {
			eventFacets = append(eventFacets, facet)
		}
		if target != "" {
			targetFacets = append(targetFacets, Facet{endpoint, target, state})
		}
	}
	for target, state := range targetStates {
		add(target, state)
		if state == event.Held {
			add(target, event.Pending)
		}
	}
	return append(eventFacets, targetFacets...)
}

// A Count is the number of events with a facet.
type Count struct {
	Events int
	// Oldest is when the first of them was received. It is needed only for the pending facet of a target.
	Oldest event.Time
}

// Counts has every facet that has events.
type Counts map[Facet]Count

// Add counts more events under a facet. oldest may be zero.
func (c Counts) Add(facet Facet, events int, oldest event.Time) {
	count := c[facet]
	c[facet] = Count{count.Events + events, earlierOf(count.Oldest, oldest)}
}

// earlierOf ignores a zero time.
func earlierOf(a, b event.Time) event.Time { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// A Summary describes one endpoint.
type Summary struct {
	Settings Settings
	// Events is how many there are. The Tally counts each under every state that one of its deliveries is in.
	Events int
	Tally
	// Targets counts the deliveries to each target that has any.
	Targets map[string]*Tally
}

// A Tally counts by state.
type Tally struct {
	Counts map[event.State]int
	// OldestPending is when the first of the pending events was received.
	OldestPending event.Time
}

// Summaries has one for each endpoint, by name.
type Summaries map[string]Summary

// Target returns the tally of one target, which is empty if it has no deliveries.
func (s Summary) Target(name string) Tally {
	if tally := s.Targets[name]; tally != nil {
		return *tally
	}
	return Tally{}
}

// Add takes in the count of one of the endpoint's facets.
func (s *Summary) Add(facet Facet, count Count) {
	if facet.State == "" {
		s.Events += count.Events
		return
	}
	tally := &s.Tally
	if facet.Target != "" {
		if s.Targets == nil {
			s.Targets = map[string]*Tally{}
		}
		tally = cmp.Or(s.Targets[facet.Target], new(Tally))
		s.Targets[facet.Target] = tally
	}
	if tally.Counts == nil {
		tally.Counts = map[event.State]int{}
	}
	tally.Counts[facet.State] += count.Events
	if facet.State == event.Pending {
		tally.OldestPending = earlierOf(tally.OldestPending, count.Oldest)
		s.OldestPending = earlierOf(s.OldestPending, count.Oldest)
	}
}
