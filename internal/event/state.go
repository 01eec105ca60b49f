package event

import "iter"

// A State is that of a delivery, or of an event that has none.
type State string

// Pending and dead deliveries never expire. The others are finished.
const (
	Pending   State = "pending"
	Delivered State = "delivered"
	Dead      State = "dead"
	Duplicate State = "duplicate"
	Filtered  State = "filtered"
	Discarded State = "discarded"
	// Held is for filters and counts. A held delivery's own State is Pending, and it counts as both.
	Held State = "held"
)

// States lists every state but Held, in the order in which operators see them.
var States = []State{Pending, Delivered, Dead, Duplicate, Filtered, Discarded}

// Finished reports whether no more attempts are needed in this state.
func (s State) Finished() bool { return s != Pending && s != Dead && s != Held }

// Includes reports whether a filter on s selects the effective state other. An empty s selects any.
func (s State) Includes(other State) bool {
	return s == "" || s == other || (s == Pending && other == Held)
}

// TargetStates yields the target and the effective state of each delivery. For a skipped event it yields one pair,
// whose target is "", or DefaultTarget once it has been discarded.
func (e *Event) TargetStates(yield func(string, State) bool) {
	if e.Skipped != nil {
		yield(SkippedTarget(e.Skipped.State), e.Skipped.State)
		return
	}
	for i := range e.Deliveries {
		if !yield(e.Deliveries[i].Target, e.Deliveries[i].EffectiveState()) {
			return
		}
	}
}

// SkippedTarget returns the target under which an event with no deliveries is counted in this state.
func SkippedTarget(state State) string {
	if state == Filtered || state == Duplicate {
		return ""
	}
	return DefaultTarget
}

// HasState reports whether one of pairs has the target and the state. An empty one stands for any.
func HasState(pairs iter.Seq2[string, State], target string, state State) bool {
	for ownTarget, ownState := range pairs {
		if (target == "" || target == ownTarget) && state.Includes(ownState) {
			return true
		}
	}
	return false
}

// Has reports whether some delivery has the target and the state. An empty one stands for any.
func (e *Event) Has(target string, state State) bool { return HasState(e.TargetStates, target, state) }
