package alert

import (
	"maps"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/alert/notify"
	"github.com/caddy-postern/postern/internal/catchup"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/store"
)

// A Config says what is checked and who is notified. It is immutable once active.
type Config struct {
	// Endpoints is keyed by name. Backfillers has an entry for each endpoint that has an API key.
	Endpoints   map[string]*endpoint.Endpoint
	Backfillers map[string]*catchup.Backfiller
	// Notify receives the notifications. Heartbeat, if set, is fetched while no problem is open.
	Notify    []*notify.Destination
	Heartbeat *notify.Destination
	// NotifyAfter is how long an app must be unhealthy, or signatures invalid, before a notification is sent.
	NotifyAfter time.Duration
	// ProblemChanged, if set, is called in a goroutine of its own when a problem opens or is resolved.
	ProblemChanged func(problem *Problem, open bool)
}

// ListDestinations returns Notify, followed by Heartbeat if it is set.
func (c *Config) ListDestinations() []*notify.Destination {
	if c.Heartbeat == nil {
		return c.Notify
	}
	return append(slices.Clone(c.Notify), c.Heartbeat)
}

// isFormerName reports whether name is the RenamedFrom of a configured endpoint.
func (c *Config) isFormerName(name string) bool {
	for _, configured := range c.Endpoints {
		if configured.RenamedFrom == name {
			return true
		}
	}
	return false
}

// ListEndpointNames returns the sorted names of the endpoints that are configured or still have events.
func ListEndpointNames(configured map[string]*endpoint.Endpoint, summaries store.Summaries) []string {
	names := slices.Collect(maps.Keys(configured))
	for name, summary := range summaries {
		if configured[name] == nil && summary.Events > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ListTargetNames returns an endpoint's targets in config order, and then those that only have deliveries.
// configured is nil for an endpoint that is not in the config.
func ListTargetNames(configured *endpoint.Endpoint, summary store.Summary) (names []string) {
	if configured != nil {
		for _, target := range configured.Targets {
			names = append(names, target.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(summary.Targets)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
