package console

import (
	"net/http"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/caddy-postern/postern/internal/alert/notify"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/operate"
)

// maxShownProblems keeps the endpoints in sight when hundreds of them have the same trouble.
const maxShownProblems = 20

// statusContent is the overview, or the page of its one endpoint.
type statusContent struct {
	*operate.Status
	User  User
	Chart chart
	// MoreProblems counts those that were left out.
	MoreProblems int
}

// Free is empty if the store cannot know how much room it has.
func (c statusContent) Free() string {
	if free := c.Store.FreeBytes; free != nil {
		return humanize.IBytes(uint64(max(*free, 0)))
	}
	return ""
}

// Endpoint returns the only one.
func (c statusContent) Endpoint() *operate.EndpointStatus { return &c.Endpoints[0] }

// RowStates are those that an endpoint's row counts.
func (statusContent) RowStates() []event.State {
	return []event.State{event.Pending, event.Dead, event.Delivered}
}

// Unused reports whether no endpoint has had an event.
func (c statusContent) Unused() bool {
	return !slices.ContainsFunc(c.Endpoints, func(e operate.EndpointStatus) bool { return !e.Unused() })
}

// BrokenNotifications returns the destinations that are failing.
func (c statusContent) BrokenNotifications() []notify.Status {
	return slices.DeleteFunc(
		slices.Clone(c.Notifications),
		func(destination notify.Status) bool { return destination.Error == "" },
	)
}

var (
	overviewPage = newPage[statusContent]("overview.html")
	endpointPage = newPage[statusContent]("endpoint.html")
)

func (v *visit) overview() error { return v.showStatus(overviewPage, "") }

func (v *visit) endpoint() error {
	if name := v.params.Get("endpoint"); name != "" {
		return v.showStatus(endpointPage, name)
	}
	return v.redirect(link("overview"))
}

func (v *visit) showStatus(on page[statusContent], endpoint string) error {
	status, err := v.operator.Status(v.r.Context(), operate.StatusQuery{Endpoint: endpoint, Brief: true})
	if err != nil {
		return err
	}
	content := statusContent{Status: status, User: v.user, MoreProblems: max(0, len(status.Problems)-maxShownProblems)}
	status.Problems = status.Problems[:len(status.Problems)-content.MoreProblems]

	span := monitor.Ranges[max(0, slices.IndexFunc(monitor.Ranges, func(r monitor.Range) bool { return r.Name == v.params.Get("range") }))]
	intervals, err := v.operator.Traffic(v.r.Context(), endpoint, span)
	content.Chart = newChart(span, intervals)
	content.Chart.Partial = err != nil
	for _, other := range monitor.Ranges {
		content.Chart.Choices = append(
			content.Chart.Choices,
			choice{rangeNames[other.Name], linkWith(v.view, v.params, "range", other.Name), other == span},
		)
	}
	return on.render(v, http.StatusOK, content)
}

func (v *visit) setPaused(paused bool) error {
	state := operate.PauseState{Endpoint: v.params.Get("endpoint"), Target: v.params.Get("target"), Paused: paused}
	if err := v.operator.SetPaused(v.r.Context(), state, v.user.Name); err != nil {
		return err
	}
	name := state.Endpoint
	if state.Target != "" {
		name += " to " + state.Target
	}
	text := "Resumed deliveries for " + name + "."
	if paused {
		text = "Paused deliveries for " + name + ". Its events are still accepted and stored."
	}
	return v.finish(link("endpoint", "endpoint", state.Endpoint), receipt{Text: text})
}
