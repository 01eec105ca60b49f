package posterncaddy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/alert/notify"
	"github.com/caddy-postern/postern/internal/monitor"
)

// defaultNotifyAfter lets an ordinary deploy pass in silence.
const defaultNotifyAfter = time.Minute

func (c *Config) watchRules() []rule {
	return []rule{{"expect_every", c.ExpectEvery < 0, positive}}
}

// provisionDestination resolves a secret URL, and passes it to notify.New or notify.NewHeartbeat.
func (a *App) provisionDestination(
	name string, secret *Secret, newDestination func(name, address string) (*notify.Destination, error),
) (*notify.Destination, error) {
	address, err := resolveSecret(secret.Value, secret.Source, a.log)
	var destination *notify.Destination
	if err == nil {
		destination, err = newDestination(name, address)
	}
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", name, secret.Source.inBrackets(), err)
	}
	return destination, nil
}

// provisionAlerts says in the engine's config who is told of problems.
func (a *App) provisionAlerts(ctx caddy.Context) error {
	for i := range a.Notify {
		destination, err := a.provisionDestination(fmt.Sprint("notify #", i+1), &a.Notify[i], notify.New)
		if err != nil {
			return err
		}
		hasSameURL := func(other *notify.Destination) bool { return other.ID == destination.ID }
		if !slices.ContainsFunc(a.config.Notify, hasSameURL) {
			a.config.Notify = append(a.config.Notify, destination)
		}
	}
	if a.Heartbeat != nil {
		heartbeat, err := a.provisionDestination("heartbeat", a.Heartbeat, notify.NewHeartbeat)
		if err != nil {
			return err
		}
		a.config.Heartbeat = heartbeat
	}
	a.config.NotifyAfter = time.Duration(*cmp.Or(a.NotifyAfter, new(caddy.Duration(defaultNotifyAfter))))
	if a.config.NotifyAfter < 0 {
		return errors.New("notify_after: it cannot be negative")
	}
	return a.provisionEvents(ctx)
}

// ownEventNames are those that some problems have beside the general ones, by whether the problem is open.
var ownEventNames = map[alert.Kind]map[bool]string{
	alert.AppDown:           {true: "postern_app_down", false: "postern_app_up"},
	alert.AppFailing:        {true: "postern_app_down", false: "postern_app_up"},
	alert.SignaturesFailing: {true: "postern_verification_failing", false: "postern_verification_recovered"},
}

func (a *App) provisionEvents(ctx caddy.Context) error {
	module, err := ctx.App("events")
	if err != nil {
		return err
	}
	events := module.(*caddyevents.App)
	a.config.EventDied = func(death monitor.Activity) {
		events.Emit(ctx, "postern_event_dead", map[string]any{
			"endpoint":   death.Endpoint,
			"target":     death.Target,
			"event_id":   death.EventID,
			"event_type": death.EventType,
			"reason":     death.Detail,
		})
	}
	a.config.ProblemChanged = func(problem *alert.Problem, open bool) {
		for _, name := range []string{map[bool]string{true: "postern_problem_opened", false: "postern_problem_resolved"}[open], ownEventNames[problem.Kind][open]} {
			if name != "" {
				events.Emit(ctx, name, map[string]any{
					"kind": string(
						problem.Kind,
					),
					"endpoint": problem.Endpoint,
					"target":   problem.Target,
					"count":    strconv.Itoa(problem.Count),
					"text":     problem.Text,
					"reason":   problem.Reason,
				})
			}
		}
	}
	return nil
}
