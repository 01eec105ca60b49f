// Package alert detects problems, keeps their state in the store, and sends notifications about them.
//
// A [Detector] runs the checks. A [Watcher] calls it periodically, merges its findings with those of the other nodes,
// and sends each notification from one node. Each [Kind] of problem is one call of defineKind in a kinds_*.go file.
package alert

import (
	"cmp"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// A Problem is something that an operator should act on. Its JSON is both stored and served by the admin API.
type Problem struct {
	Kind     Kind   `json:"kind"`
	Endpoint string `json:"endpoint,omitempty"`
	Target   string `json:"target,omitempty"`
	// Count is the number of affected events or requests, where that applies.
	Count int       `json:"count,omitempty"`
	Since time.Time `json:"since"`
	// Text says what is wrong, Reason is the latest error, and Command is the suggested command line.
	Text    string `json:"text"`
	Reason  string `json:"reason,omitempty"`
	Command string `json:"command,omitempty"`
	// State is the state of the affected events, if there are any.
	State event.State `json:"event_state,omitempty"`
	// OnAnotherNode marks a problem that only another node detects.
	OnAnotherNode bool `json:"on_another_node,omitempty"`
}

// Key identifies the problem, and is constant for as long as it is open.
func (p *Problem) Key() string {
	return string(cmp.Or(getDefinition(p.Kind).keyKind, p.Kind)) + " " + p.Endpoint + " " + p.Target
}

// Subject names the store, endpoint or target that the problem is about.
func (p Problem) Subject() string {
	if p.Target == "" || p.Target == event.DefaultTarget {
		return cmp.Or(p.Endpoint, "store")
	}
	return p.Endpoint + ", target " + p.Target
}

func (p *Problem) isShared() bool { return getDefinition(p.Kind).shared }
