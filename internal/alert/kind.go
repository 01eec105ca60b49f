package alert

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// A Kind is a category of problem. Its value is stored, and appears in metrics, notifications and the admin API.
type Kind string

// A definition holds everything that is specific to one kind of problem.
type definition struct {
	kind Kind
	// rank orders problems for display. The lowest is the most urgent.
	rank int

	// Exactly one check is set. It returns the open problems, and the detector sets their Kind.
	// checkStore runs once in each detection.
	checkStore func(*Findings) []Problem
	// checkEndpoint runs for each configured endpoint. The detector also sets Endpoint.
	checkEndpoint func(context.Context, *endpointScope) []Problem
	// checkTarget runs for each target that is configured or has deliveries. The detector also sets Endpoint,
	// Target, and a Command that lists the events in the problem's State.
	checkTarget func(context.Context, *targetScope) []Problem

	// isResolved reports whether a problem that the check no longer returns is known to have ended.
	// If it is nil, that is so whenever the store is readable.
	isResolved func(*Findings, *Problem) bool
	// resolvedText is the text of the notification that the problem has ended.
	resolvedText string
	// notifyDelay returns how long the problem must be open before its first notification, given
	// Config.NotifyAfter. If it is nil, there is no delay.
	notifyDelay func(notifyAfter time.Duration) time.Duration

	// shared is set if the check reads only the store, so that all nodes get the same result.
	shared bool
	// keyKind, if set, replaces kind in Problem.Key. A change between the two kinds then resolves nothing.
	keyKind Kind
}

// definitions is sorted by rank. It is immutable after package initialization.
var definitions []*definition

// defineKind registers a kind of problem. Call it only in the initializer of a package-level variable.
func defineKind(added definition) Kind {
	definitions = append(definitions, &added)
	slices.SortStableFunc(definitions, func(a, b *definition) int { return cmp.Compare(a.rank, b.rank) })
	return added.kind
}

// getDefinition returns the defaults for an unknown kind, which a node with a newer release may have stored.
func getDefinition(kind Kind) *definition {
	for _, candidate := range definitions {
		if candidate.kind == kind {
			return candidate
		}
	}
	return &definition{kind: kind, resolvedText: "The problem has ended."}
}

// ListKinds returns every kind of problem, the most urgent first.
func ListKinds() []Kind {
	kinds := make([]Kind, len(definitions))
	for i, defined := range definitions {
		kinds[i] = defined.kind
	}
	return kinds
}
