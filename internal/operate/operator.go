// Package operate is what an operator can ask and do. The admin API, the
// commands and the console are all views of it.
//
// Results hold senders' and apps' text as it came. Whoever shows it must escape it.
package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/suggest"
)

// An Operator works on one store.
type Operator struct {
	Store   store.Store
	Monitor *monitor.Monitor
	Logger  *zap.Logger
	// Config returns the active config.
	Config func() *alert.Config
	// UnderWay returns how many of a queue's attempts this process is making, and when the oldest began.
	UnderWay func(event.QueueID) (int, time.Time)
	// Refusals are this process's, and Intake returns what can judge them again.
	Refusals *intake.Refusals
	Intake   func(*endpoint.Endpoint) *intake.Intake
	// Detector finds this process's problems. ListOpenProblems returns those that any node has recorded as open.
	Detector         *alert.Detector
	ListOpenProblems func() []alert.Problem

	mu sync.Mutex
	// storedUse caches the store's answer to when a secret was last used.
	storedUse map[secretUse]storedUse
}

// A mistake is an error in what was asked, with the HTTP status that says so.
type mistake struct {
	status int
	text   string
}

func (m *mistake) Error() string { return m.text }

func invalid(format string, args ...any) error {
	return &mistake{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) error {
	return &mistake{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

// HTTPStatus returns the status that fits an error of this package.
func HTTPStatus(err error) int {
	if asked, ok := errors.AsType[*mistake](err); ok {
		return asked.status
	}
	if errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrBusy) {
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// CheckEndpoint accepts a name that is in the config or in the store.
func (o *Operator) CheckEndpoint(ctx context.Context, name string) error {
	configured := o.Config().Endpoints
	if configured[name] != nil {
		return nil
	}
	summaries, err := o.Store.Summarize(ctx)
	if _, stored := summaries[name]; stored || err != nil {
		return err
	}
	return unknownName("endpoint", name, alert.ListEndpointNames(configured, summaries))
}

// checkTarget does the same for a target of one endpoint, or with none named, of any. No name passes.
func (o *Operator) checkTarget(ctx context.Context, within, name string) error {
	if name == "" {
		return nil
	}
	configured := o.Config().Endpoints
	summaries, err := o.Store.Summarize(ctx)
	var names []string
	for _, owner := range alert.ListEndpointNames(configured, summaries) {
		if within == "" || within == owner {
			names = append(names, alert.ListTargetNames(configured[owner], summaries[owner])...)
		}
	}
	if err != nil || slices.Contains(names, name) {
		return err
	}
	slices.Sort(names)
	return unknownName("target", name, slices.Compact(names))
}

func unknownName(kind, name string, known []string) error {
	if len(known) > 0 {
		return notFound("no %s is named %q; %s", kind, name, suggest.Among(name, known))
	}
	return notFound("no %s is named %q", kind, name)
}

// SetPaused stops or resumes the deliveries to one target, or with none named, to all of an
// endpoint's. Intake goes on, attempts under way finish, and a pause survives a restart.
func (o *Operator) SetPaused(ctx context.Context, state PauseState, user string) error {
	if err := cmp.Or(
		o.CheckEndpoint(ctx, state.Endpoint),
		o.checkTarget(ctx, state.Endpoint, state.Target),
	); err != nil {
		return err
	}
	configured := o.Config().Endpoints[state.Endpoint]
	if state.Paused && configured != nil && !configured.HasQueue() {
		return invalid("%s has no queue to pause: without `to` or `deliver`, every event goes inline", state.Endpoint)
	}
	err := o.Store.Configure(ctx, state.Endpoint, func(s *store.Settings) {
		if state.Target == "" {
			s.Paused, s.PausedTargets = state.Paused, nil
			return
		}
		if s.Paused && !state.Paused {
			s.Paused, s.PausedTargets = false, alert.ListTargetNames(configured, store.Summary{})
		}
		s.PausedTargets = slices.DeleteFunc(s.PausedTargets, func(name string) bool { return name == state.Target })
		if state.Paused {
			s.PausedTargets = append(s.PausedTargets, state.Target)
		}
	})
	if err != nil {
		return err
	}
	message := "deliveries resumed"
	if state.Paused {
		message = "deliveries paused"
	}
	o.Logger.Info(
		message,
		zap.String("endpoint", state.Endpoint),
		zap.String("target", cmp.Or(state.Target, "all")),
		zap.String("user", user),
	)
	return nil
}

// optionalTime is nil for the zero time, which JSON then leaves out.
func optionalTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	t = t.UTC()
	return &t
}
