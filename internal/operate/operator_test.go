package operate

import (
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

type sample = storetest.Sample

const analytics = "analytics"

var bothTargets = []string{event.DefaultTarget, analytics}

// A rig is an operator on a real store and a fake clock. Its one endpoint has both targets, and nothing delivers to them.
type rig struct {
	*storetest.Fixture
	operator *Operator
	endpoint *endpoint.Endpoint
}

func run(t *testing.T, scenario func(r *rig)) {
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		stripe, err := verifier.Lookup("stripe")
		require.NoError(t, err)
		checker, err := verifier.New(
			stripe,
			verifier.Options{Secrets: []verifier.Secret{{Value: "whsec_a", Label: "live"}}},
		)
		require.NoError(t, err)
		r := &rig{endpoint: &endpoint.Endpoint{Name: storetest.Endpoint, Verifier: checker}}
		for _, name := range bothTargets {
			r.endpoint.Targets = append(r.endpoint.Targets, &endpoint.Target{Name: name, Endpoint: r.endpoint})
		}
		r.endpoint.Default = r.endpoint.Targets[0]
		options := embedded.Options{Dir: dir, Logger: zap.NewNop()}
		r.Fixture = storetest.NewFixture(t, func() store.Backend { return embedded.New(options) })
		r.Ctx = t.Context()
		config := &alert.Config{
			Endpoints:   map[string]*endpoint.Endpoint{r.endpoint.Name: r.endpoint},
			NotifyAfter: time.Minute,
		}
		r.operator = &Operator{
			Store: r.Store, Monitor: monitor.New(zap.NewNop()), Logger: zap.NewNop(),
			Config: func() *alert.Config { return config },
		}
		r.operator.Detector = alert.NewDetector(r.Store, r.operator.Monitor, r.operator.Config)
		defer time.Sleep(time.Second) // for the count of log lines that were left out
		scenario(r)
	})
}

func values(t *testing.T, query string) url.Values {
	t.Helper()
	parsed, err := url.ParseQuery(query)
	require.NoError(t, err)
	return parsed
}

// list returns the IDs on one page.
func (r *rig) list(query string) (ids []string) {
	r.Helper()
	parsed, err := ParseQuery(values(r.T, query))
	require.NoError(r, err)
	page, err := r.operator.List(r.Ctx, parsed)
	require.NoError(r, err)
	for _, evt := range page.Events {
		ids = append(ids, evt.ID)
	}
	return ids
}

// kill adds dead events.
func (r *rig) kill(ids ...string) {
	r.Helper()
	for _, id := range ids {
		r.Accept(sample{ID: id})
		r.Conclude(r.Claim(id)[0], event.Dead)
	}
}

func (r *rig) pause(target string, paused bool) {
	r.Helper()
	require.NoError(
		r,
		r.operator.SetPaused(
			r.Ctx,
			PauseState{Endpoint: storetest.Endpoint, Target: target, Paused: paused},
			"operator",
		),
	)
}

func TestResumingOneTargetLeavesTheOthersPaused(t *testing.T) {
	run(t, func(r *rig) {
		r.pause("", true)
		r.Accept(sample{ID: "a", Targets: bothTargets})

		r.pause(analytics, false)

		r.ClaimNothing()
		r.ClaimFrom(analytics, storetest.Everything, "a")
	})
}

func TestMistypedNameIsNotFoundAndTheRightOneIsSuggested(t *testing.T) {
	run(t, func(r *rig) {
		err := r.operator.SetPaused(
			r.Ctx,
			PauseState{Endpoint: storetest.Endpoint, Target: "analytic", Paused: true},
			"operator",
		)

		require.ErrorContains(r, err, analytics)
		assert.Equal(r, http.StatusNotFound, HTTPStatus(err))
	})
}

func TestShowSaysWhyADeliveryWaits(t *testing.T) {
	run(t, func(r *rig) {
		why := func(id string) string {
			details, err := r.operator.Show(r.Ctx, Query{IDs: []string{id}})
			require.NoError(r, err)
			return details[0].Deliveries[0].Waiting.Reason
		}
		r.Accept(
			sample{ID: "first", Customer: "c"},
			sample{ID: "second", Customer: "c"},
			sample{ID: "later", Delay: time.Hour},
		)
		assert.Equal(r, "queued", why("first"))
		assert.Equal(r, "scheduled", why("later"))

		r.Claim("first")
		assert.Equal(r, "attempting", why("first"))
		assert.Equal(r, "behind", why("second"))

		r.operator.Monitor.Endpoint(
			storetest.Endpoint,
		).Target(
			event.DefaultTarget,
		).SetHealth(
			monitor.Health{State: monitor.Down},
		)
		assert.Equal(r, "app_down", why("second"))
		r.pause("", true)
		assert.Equal(r, "paused", why("second"))
		r.endpoint.Targets = nil
		assert.Equal(r, "not_configured", why("second"))
	})
}
