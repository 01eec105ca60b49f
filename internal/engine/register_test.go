package engine

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

// A failingBackend refuses to write one key while isFailing is set.
type failingBackend struct {
	store.Backend
	key       string
	isFailing atomic.Bool
}

func (b *failingBackend) UpdateValue(ctx context.Context, key string, change func([]byte) []byte) error {
	if key == b.key && b.isFailing.Load() {
		return errors.New("injected error")
	}
	return b.Backend.UpdateValue(ctx, key, change)
}

// newTestEndpoint returns an endpoint whose app sends the endpoint's name to delivered.
func newTestEndpoint(t *testing.T, e *Engine, name string, delivered chan<- string) *endpoint.Endpoint {
	stripe, err := verifier.Lookup("stripe")
	require.NoError(t, err)
	checker, err := verifier.New(
		stripe,
		verifier.Options{Secrets: []verifier.Secret{{Value: "whsec_a", Label: "live"}}},
	)
	require.NoError(t, err)
	at := &endpoint.Endpoint{Name: name, Verifier: checker, StoreID: e.StoreID}
	at.Default = &endpoint.Target{
		Name: event.DefaultTarget, Endpoint: at, Concurrency: 1, RetryFor: endpoint.DefaultRetryFor,
		Sink: sink.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
			delivered <- name
			w.WriteHeader(http.StatusOK)
			return nil
		}),
	}
	at.Targets = []*endpoint.Target{at.Default}
	return at
}

func TestARegistrationErrorIsLoggedAndStopsOnlyItsEndpoint(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		backend := &failingBackend{
			Backend: embedded.New(embedded.Options{Dir: dir, Logger: zap.NewNop()}),
			key:     store.SettingsPrefix + "broken",
		}
		backend.isFailing.Store(true)
		core, logs := observer.New(zap.ErrorLevel)
		config := &Config{Log: zap.New(core), Declarations: directory.Declarations{"broken": "", "healthy": ""}}
		e := New(func(*zap.Logger) store.Backend { return backend }, config.Log, Node{}, func() bool { return false })
		delivered := make(chan string, len(config.Declarations))
		config.Endpoints = map[string]*endpoint.Endpoint{}
		for name := range config.Declarations {
			config.Endpoints[name] = newTestEndpoint(t, e, name, delivered)
		}
		e.Attach(config)
		e.Start(config)
		defer func() {
			e.Stop(config)
			assert.NoError(t, e.Close())
		}()
		for name := range config.Declarations {
			_, err := e.Store.Admit(t.Context(), storetest.Sample{ID: "evt_1", Endpoint: name}.Arrival())
			require.NoError(t, err)
		}

		time.Sleep(10 * time.Second)
		require.Len(t, delivered, 1)
		assert.Equal(t, "healthy", <-delivered)
		assert.Equal(
			t,
			1,
			logs.FilterField(zap.String("endpoint", "broken")).FilterMessageSnippet("cannot start").Len(),
		)

		backend.isFailing.Store(false)
		assert.Equal(t, "broken", <-delivered)
	})
}
