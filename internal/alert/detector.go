package alert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
)

// A Detector runs the check of every kind of problem against one store. It is safe for concurrent use.
type Detector struct {
	// Immutable once set.
	store     store.Store
	monitor   *monitor.Monitor
	getConfig func() *Config

	writeProbe writeProbe
	queueHeads queueHeadCache
}

// NewDetector returns a detector that calls getConfig for the active config at the start of each detection.
func NewDetector(eventStore store.Store, processMonitor *monitor.Monitor, getConfig func() *Config) *Detector {
	return &Detector{store: eventStore, monitor: processMonitor, getConfig: getConfig}
}

// Findings are the result of one detection in this process.
type Findings struct {
	Problems []Problem
	Store    StoreStatus
	// Summaries is nil if the store cannot be read.
	Summaries store.Summaries
	// Config is the config that the checks used.
	Config *Config

	store      store.Store
	monitor    *monitor.Monitor
	queueHeads *queueHeadCache
}

// An endpointScope is the input of a check of one configured endpoint.
type endpointScope struct {
	*Findings
	endpoint *endpoint.Endpoint
}

// A targetScope is the input of a check of one target.
type targetScope struct {
	*Findings
	queue event.QueueID
	tally store.Tally
	// target is nil, and health is zero, if the target is not in the config.
	target *endpoint.Target
	health monitor.Health
}

// FindProblems runs every check. It writes to the store unless a probe has succeeded within maxProbeAge.
func (d *Detector) FindProblems(ctx context.Context, maxProbeAge time.Duration) *Findings {
	f := &Findings{Config: d.getConfig(), store: d.store, monitor: d.monitor, queueHeads: &d.queueHeads}
	readCtx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	summaries, err := d.store.Summarize(readCtx)
	if err == nil {
		f.Summaries = summaries
	}
	f.Store = d.getStoreStatus(ctx, maxProbeAge, err)
	f.runStoreChecks()
	for _, name := range ListEndpointNames(f.Config.Endpoints, f.Summaries) {
		configured := f.Config.Endpoints[name]
		if configured != nil {
			f.runEndpointChecks(readCtx, configured)
		}
		for _, target := range ListTargetNames(configured, f.Summaries[name]) {
			f.runTargetChecks(readCtx, event.QueueID{Endpoint: name, Target: target})
		}
	}
	return f
}

func (f *Findings) runStoreChecks() {
	for _, defined := range definitions {
		if defined.checkStore == nil {
			continue
		}
		for _, problem := range defined.checkStore(f) {
			f.addProblem(defined.kind, problem)
		}
	}
}

func (f *Findings) runEndpointChecks(ctx context.Context, configured *endpoint.Endpoint) {
	scope := &endpointScope{Findings: f, endpoint: configured}
	for _, defined := range definitions {
		if defined.checkEndpoint == nil {
			continue
		}
		for _, problem := range defined.checkEndpoint(ctx, scope) {
			problem.Endpoint = configured.Name
			f.addProblem(defined.kind, problem)
		}
	}
}

func (f *Findings) runTargetChecks(ctx context.Context, queue event.QueueID) {
	scope := &targetScope{
		Findings: f,
		queue:    queue,
		tally:    f.Summaries[queue.Endpoint].Target(queue.Target),
		target:   f.Config.Endpoints[queue.Endpoint].Target(queue.Target),
	}
	if scope.target != nil {
		scope.health, _ = f.monitor.Endpoint(queue.Endpoint).Target(queue.Target).Health()
	}
	for _, defined := range definitions {
		if defined.checkTarget == nil {
			continue
		}
		for _, problem := range defined.checkTarget(ctx, scope) {
			problem.Endpoint, problem.Target = queue.Endpoint, queue.Target
			problem.Command = fmt.Sprintf("list --endpoint %s --target %s --state %s",
				queue.Endpoint, queue.Target, problem.State)
			f.addProblem(defined.kind, problem)
		}
	}
}

// addProblem appends a check's result. Since defaults to now, and Command, which is a subcommand, to "status".
func (f *Findings) addProblem(kind Kind, problem Problem) {
	problem.Kind = kind
	problem.Since = cmp.Or(problem.Since, time.Now()).UTC()
	problem.Command = "caddy postern " + cmp.Or(problem.Command, "status")
	f.Problems = append(f.Problems, problem)
}

func (f *Findings) getLoopStatus(endpointName, targetName string) monitor.LoopStatus {
	return f.monitor.Endpoint(endpointName).Target(targetName).LoopStatus()
}

// isResolved reports whether a problem that is not among the findings is known to have ended. Its absence is not
// enough: the store may be unreadable, or this process may only just have started.
func (f *Findings) isResolved(problem *Problem) bool {
	if isResolved := getDefinition(problem.Kind).isResolved; isResolved != nil {
		return isResolved(f, problem)
	}
	return f.Summaries != nil
}

// MergeProblems returns the findings and those of the recorded problems that may still be open, the most urgent first.
func (f *Findings) MergeProblems(recorded []Problem) []Problem {
	merged := append([]Problem{}, f.Problems...)
	indexByKey := map[string]int{}
	for i := range merged {
		indexByKey[merged[i].Key()] = i
	}
	for _, problem := range recorded {
		i, found := indexByKey[problem.Key()]
		switch {
		case found && problem.Since.Before(merged[i].Since):
			merged[i].Since = problem.Since
		case !found && (!f.isResolved(&problem) || problem.OnAnotherNode):
			merged = append(merged, problem)
		}
	}
	slices.SortStableFunc(merged, func(a, b Problem) int {
		return cmp.Compare(getDefinition(a.Kind).rank, getDefinition(b.Kind).rank)
	})
	return merged
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
