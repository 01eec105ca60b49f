package operate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/alert/notify"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
)

// Status is the state of the whole inbox.
type Status struct {
	Problems []alert.Problem `json:"problems"`
	// Notifications has each notify and heartbeat URL. NobodyIsTold is set if events are queued and there is none.
	Notifications []notify.Status `json:"notifications"`
	NobodyIsTold  bool            `json:"nobody_is_told,omitempty"`

	Store     alert.StoreStatus `json:"store"`
	Endpoints []EndpointStatus  `json:"endpoints"`
}

// An AppState says whether events can go to an app. It is a monitor.HealthState, or one of these.
type AppState string

const (
	// AppInline has no queue.
	AppInline AppState = "inline"
	// AppAbsent has events but is not in the config.
	AppAbsent AppState = "not_configured"
)

// worstFirst decides which of its targets' states an endpoint shows.
var worstFirst = []AppState{
	AppState(monitor.Down),
	AppState(monitor.Failing),
	AppState(monitor.Up),
	AppState(monitor.Unknown),
	AppInline,
	AppAbsent,
}

// QueueStatus is the state of one target, or of all of an endpoint's together. The
// app's state, the attempts and the last error are what this process has seen.
type QueueStatus struct {
	Name string `json:"name"`
	// Counts has every state. Held counts those of the pending that cannot go out.
	Counts               map[event.State]int `json:"counts,omitempty"`
	Held                 int                 `json:"held"`
	OldestPendingSeconds float64             `json:"oldest_pending_seconds"`

	App AppState `json:"app"`
	// DownSince is set while the app is down or failing.
	DownSince *time.Time       `json:"down_since,omitempty"`
	LastTry   *time.Time       `json:"last_try,omitempty"`
	Paused    bool             `json:"paused"`
	LastError *monitor.Failure `json:"last_error,omitempty"`
}

// HasPending reports whether any delivery is pending.
func (q QueueStatus) HasPending() bool { return q.Counts[event.Pending] > 0 }

// TargetStatus is the state of one target.
type TargetStatus struct {
	QueueStatus
	// Waiting says why its pending deliveries have not gone out.
	Waiting string `json:"waiting,omitempty"`
}

// EndpointStatus is the state of one endpoint. What is recent is what this process has seen since it started.
type EndpointStatus struct {
	QueueStatus
	Provider string `json:"provider,omitempty"`
	// Observing means that nothing is enforced, and that the refusals are only what would have been.
	Observing bool           `json:"observing,omitempty"`
	Targets   []TargetStatus `json:"targets"`
	// LastUnreadable is the latest event whose ID or type could not be read.
	LastUnreadable *monitor.Failure `json:"last_unreadable,omitempty"`

	// Refusals counts the last hour's by reason.
	Refusals map[string]int `json:"refusals"`
	// Passed counts the last hour's requests that were not refused.
	Passed      int              `json:"passed"`
	LastRefusal *monitor.Failure `json:"last_refusal,omitempty"`
	// LastRefusals has the latest for each of the last hour's reasons.
	LastRefusals        map[string]*monitor.Failure `json:"last_refusals,omitempty"`
	VerificationFailing bool                        `json:"verification_failing"`
	Secrets             []SecretStatus              `json:"secrets"`
	// Offers are secrets that a handshake brought, until a request has passed.
	Offers []monitor.Offer `json:"offered_secrets,omitempty"`
	// Config is given only when the status is of this one endpoint.
	Config *endpoint.Description `json:"config,omitempty"`
}

// Refused counts the last hour's refusals.
func (e EndpointStatus) Refused() (total int) {
	for _, count := range e.Refusals {
		total += count
	}
	return total
}

// PartlyPaused reports whether a target is paused and the endpoint as a whole is not.
func (e EndpointStatus) PartlyPaused() bool {
	return !e.Paused && slices.ContainsFunc(e.Targets, func(t TargetStatus) bool { return t.Paused })
}

// Unused reports whether the endpoint is known to have had no event.
func (e EndpointStatus) Unused() bool {
	return e.Counts != nil && e.Passed == 0 &&
		!slices.ContainsFunc(event.States, func(state event.State) bool { return e.Counts[state] > 0 })
}

// SeveralTargets reports whether the endpoint has any target but the default one.
func (e EndpointStatus) SeveralTargets() bool {
	return slices.ContainsFunc(e.Targets, func(t TargetStatus) bool { return t.Name != event.DefaultTarget })
}

// SecretStatus says when a secret last verified an event.
type SecretStatus struct {
	Name string `json:"name"`
	// LastUsed is absent if it verified none of the events that are remembered.
	LastUsed *time.Time `json:"last_used,omitempty"`
}

// A StatusQuery narrows a status.
type StatusQuery struct {
	// Endpoint, if set, is the only one to describe. The store's problems still count.
	Endpoint string
	// Brief leaves out the secrets where there are several endpoints, since each takes a search.
	Brief bool
}

// ParseStatusQuery reads endpoint and brief.
func ParseStatusQuery(values url.Values) (StatusQuery, error) {
	brief, err := parseSwitch(values, "brief")
	return StatusQuery{strings.TrimSpace(values.Get("endpoint")), brief}, err
}

// Status fails only for an unknown endpoint: it matters most when the store is down.
func (o *Operator) Status(ctx context.Context, query StatusQuery) (*Status, error) {
	findings := o.Detector.FindProblems(ctx, time.Second)
	config := findings.Config
	names := alert.ListEndpointNames(config.Endpoints, findings.Summaries)
	status := &Status{
		Problems:      findings.MergeProblems(o.ListOpenProblems()),
		Store:         findings.Store,
		Notifications: []notify.Status{},
		Endpoints:     []EndpointStatus{},
	}
	if only := query.Endpoint; only != "" {
		if !slices.Contains(names, only) {
			return nil, unknownName("endpoint", only, names)
		}
		names = []string{only}
		status.Problems = slices.DeleteFunc(status.Problems, func(p alert.Problem) bool {
			return cmp.Or(p.Endpoint, only) != only
		})
	}
	for _, destination := range config.ListDestinations() {
		status.Notifications = append(status.Notifications, destination.Status())
	}
	for _, name := range names {
		configured := config.Endpoints[name]
		described := o.endpointStatus(name, configured, findings.Summaries)
		described.VerificationFailing = slices.ContainsFunc(status.Problems, func(p alert.Problem) bool {
			return p.Kind == alert.SignaturesFailing && p.Endpoint == name
		})
		if configured != nil && (!query.Brief || len(names) == 1) {
			described.Secrets = o.secretStatus(ctx, configured, findings.Summaries[name].Events > 0)
		}
		if configured != nil && configured.Describe != nil && len(names) == 1 {
			described.Config = new(configured.Describe())
		}
		status.Endpoints = append(status.Endpoints, described)
		status.NobodyIsTold = status.NobodyIsTold ||
			(len(status.Notifications) == 0 && configured != nil && configured.HasQueue() && !configured.Observe)
	}
	return status, nil
}

// trafficReadTimeout keeps a stalled store from blocking a page that has a chart.
const trafficReadTimeout = 5 * time.Second

// Traffic returns the figures for a chart of one endpoint, or with none named, of all.
func (o *Operator) Traffic(ctx context.Context, name string, span monitor.Range) ([]monitor.Interval, error) {
	ctx, cancel := context.WithTimeout(ctx, trafficReadTimeout)
	defer cancel()
	return o.Monitor.Traffic.Read(ctx, o.Store, cmp.Or(name, monitor.AllEndpoints), span)
}

// queueStatus leaves the counts out unless they are known.
func queueStatus(name string, tally store.Tally, known bool) QueueStatus {
	status := QueueStatus{Name: name, App: AppAbsent, Held: tally.Counts[event.Held]}
	if known {
		status.Counts = map[event.State]int{}
		for _, state := range event.States {
			status.Counts[state] = tally.Counts[state]
		}
	}
	if tally.OldestPending != 0 {
		status.OldestPendingSeconds = max(0, event.Now().Sub(tally.OldestPending).Round(time.Millisecond).Seconds())
	}
	return status
}

// endpointStatus takes nil for an endpoint that is not configured, and for summaries that cannot be had.
func (o *Operator) endpointStatus(
	name string,
	configured *endpoint.Endpoint,
	summaries store.Summaries,
) EndpointStatus {
	summary, watched := summaries[name], o.Monitor.Endpoint(name)
	recent := watched.Recent()
	status := EndpointStatus{
		QueueStatus: queueStatus(
			name,
			summary.Tally,
			summaries != nil,
		),
		LastUnreadable: recent.LastUnreadable,
		LastRefusals:   recent.LastRefusals,
		Targets:        []TargetStatus{},
		Secrets:        []SecretStatus{},
		Offers:         recent.Offers,
	}
	status.Paused, status.LastError = summary.Settings.Paused, recent.LastError
	status.Passed, status.Refusals = watched.LastHour()
	for reason, last := range recent.LastRefusals {
		if status.LastRefusal == nil || last.Time.After(status.LastRefusal.Time) {
			status.LastRefusal = &monitor.Failure{
				Time:    last.Time,
				EventID: last.EventID,
				Text:    reason + ": " + last.Text,
			}
		}
	}
	maps.DeleteFunc(
		status.LastRefusals,
		func(reason string, _ *monitor.Failure) bool { return status.Refusals[reason] == 0 },
	)
	if configured != nil {
		status.Provider, status.App, status.Observing = configured.Verifier.Provider().Name, AppInline, configured.Observe
	}
	for _, targetName := range alert.ListTargetNames(configured, summary) {
		tally := summary.Target(targetName)
		if configured.Target(targetName) == nil && tally.Counts[event.Pending]+tally.Counts[event.Dead] == 0 {
			continue
		}
		target := TargetStatus{QueueStatus: queueStatus(targetName, tally, summaries != nil)}
		target.Paused = summary.Settings.IsPaused(targetName)
		if configured.Target(targetName) != nil {
			health, lastError := watched.Target(targetName).Health()
			target.App, target.DownSince, target.LastTry, target.LastError = AppState(
				health.State,
			), optionalTime(
				health.Since,
			), optionalTime(
				health.LastTry,
			), lastError
		}
		target.Waiting = o.whyQueueWaits(name, &target.QueueStatus)
		if slices.Index(worstFirst, target.App) < slices.Index(worstFirst, status.App) {
			status.App, status.DownSince, status.LastTry = target.App, target.DownSince, target.LastTry
		}
		status.Targets = append(status.Targets, target)
	}
	return status
}

func (o *Operator) whyQueueWaits(owner string, target *QueueStatus) string {
	var reasons []string
	waiting := target.Counts[event.Pending] - target.Held
	if target.Held > 0 {
		reasons = append(reasons, fmt.Sprint(target.Held, " held"))
	}
	if count, since := o.UnderWay(event.QueueID{Endpoint: owner, Target: target.Name}); count > 0 && waiting > 0 {
		reasons, waiting = append(
			reasons,
			fmt.Sprint(count, " with an attempt under way, the oldest since ", stamp(since)),
		), waiting-count
	}
	why := "for a retry, a delay, an earlier event or a free slot"
	switch {
	case target.App == AppAbsent:
		why = "because the target is not in the config"
	case target.Paused:
		why = "because deliveries are paused"
	case target.DownSince != nil:
		why = "because the app is " + string(target.App)
	}
	if waiting > 0 {
		reasons = append(reasons, fmt.Sprint(waiting, " ", why))
	}
	return strings.Join(reasons, "; ")
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
