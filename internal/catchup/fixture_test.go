package catchup

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	apiKey    = "rk_test_k3yM4rk"
	ownSecret = "whsec_own"
	// every is the period of a rig's periodic backfill.
	every = 10 * time.Second
)

// A rig is a Backfiller on a real store and a fake clock. Its endpoint was first served a week ago.
type rig struct {
	*storetest.Fixture
	*Backfiller
	logs    *observer.ObservedLogs
	options Options
}

// clockTransport tells the server the fake time. It keeps no connection open, since that would stop the clock.
type clockTransport struct{}

func (clockTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(apitest.ClockHeader, time.Now().Format(time.RFC3339Nano))
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
}

// run gives scenario a rig for an API that the test has started.
func run(t *testing.T, providerName, apiURL string, scenario func(t *testing.T, r *rig)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		provider, err := verifier.Lookup(providerName)
		require.NoError(t, err)
		checker, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{{Value: ownSecret}}})
		require.NoError(t, err)
		at := &endpoint.Endpoint{Name: providerName, Verifier: checker, Path: "/hook"}
		at.Default = &endpoint.Target{Name: event.DefaultTarget, Endpoint: at}
		at.Targets = []*endpoint.Target{at.Default}

		core, logs := observer.New(zap.InfoLevel)
		r := &rig{
			logs:    logs,
			options: Options{URL: apiURL, Key: apiKey, Log: zap.New(core), transport: clockTransport{}},
		}
		r.Fixture = storetest.NewFixture(
			t,
			func() store.Backend { return embedded.New(embedded.Options{Dir: dir, Logger: zap.NewNop()}) },
		)
		r.Ctx = t.Context()
		r.Backfiller = &Backfiller{Endpoint: at, SpoolDir: t.TempDir()}
		r.reload()
		r.configure(func(settings *store.Settings) { settings.FirstServed = event.At(ago(7 * 24 * time.Hour)) })
		scenario(t, r)
		assert.NotContains(t, fmt.Sprint(logs.All()), apiKey)
	})
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

// pass moves the fake clock on, and returns once all that was due has happened.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// reload replaces the Backfiller, as a new config does.
func (r *rig) reload() {
	r.Backfiller = &Backfiller{
		Endpoint:      r.Endpoint,
		Store:         r.Fixture.Store,
		Monitor:       monitor.New(zap.NewNop()).Endpoint(r.Endpoint.Name),
		Log:           r.options.Log,
		PublicURL:     &url.URL{Scheme: "https", Host: "shop.example", Path: "/hook"},
		SpoolDir:      r.SpoolDir,
		Every:         every,
		DeclaredScope: store.TestAccount,
	}
	r.Monitor.Expect(monitor.Backfilled)
	var err error
	r.options.Secrets = r.Keys()
	r.options.Store = r.Fixture.Store
	r.Source, err = APIs[r.Endpoint.Name].Open(r.options)
	require.NoError(r.T, err)
}

func (r *rig) configure(change func(*store.Settings)) {
	require.NoError(r.T, r.Fixture.Store.Configure(r.Ctx, r.Endpoint.Name, change))
}

// lastDay is a request such as an operator makes.
func lastDay() Request {
	return Request{Period: Period{Since: event.At(ago(24 * time.Hour))}, Progress: func(int, int) {}}
}

// backfill runs a request that must succeed, and returns its outcome without the time.
func (r *rig) backfill(request Request) Outcome {
	r.Helper()
	outcome, err := r.Run(r.Ctx, request)
	require.NoError(r.T, err)
	o := *outcome
	assert.Equal(
		r.T,
		o.Listed,
		o.Unwanted+o.Seen+o.Earlier+o.Foreign+o.Duplicates+o.Admitted+o.Requested+o.Missing,
		"the counts add up",
	)
	o.Since = time.Time{}
	return o
}

// backfillFails returns the text of the error.
func (r *rig) backfillFails() string {
	r.Helper()
	_, err := r.Run(r.Ctx, lastDay())
	require.Error(r.T, err)
	assert.NotContains(r.T, err.Error(), apiKey)
	return err.Error()
}

// startPeriodic returns once the first run has ended or is waiting.
func (r *rig) startPeriodic() (stop func()) {
	ctx, cancel := context.WithCancel(r.Ctx)
	var running sync.WaitGroup
	running.Go(func() { r.RunPeriodically(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(stop)
	synctest.Wait()
	return stop
}

// receive stores a webhook as intake would.
func (r *rig) receive(header http.Header, body string) event.Verdict {
	r.Helper()
	message := &event.Message{
		Method: http.MethodPost,
		Host:   "shop.example",
		URI:    "/hook?shop=1",
		Header: header,
		Body:   []byte(body),
	}
	verified, err := r.Endpoint.Reread(
		&event.Record{Event: &event.Event{Secrets: endpoint.Refs(r.Keys())}, Message: message},
	)
	require.NoError(r.T, err)
	verified.Destination = dedupe.Destination{Host: "shop.example", Path: "/hook", Query: "shop=1", OnePath: true}
	evt := r.Endpoint.NewEvent(verified, []string{r.Endpoint.Name})
	r.Endpoint.Route(evt, verified, false)
	admission, err := r.Fixture.Store.Admit(r.Ctx, &event.Arrival{Event: evt, Message: message})
	require.NoError(r.T, err)
	return admission.Verdict
}

// backfilled returns the records that a backfill stored, oldest first.
func (r *rig) backfilled() (records []*event.Record) {
	require.NoError(r.T, store.Each(r.Ctx, r.Fixture.Store, store.Filter{}, func(evt *event.Event) error {
		if !evt.Backfilled {
			return nil
		}
		record, err := r.Fixture.Store.Load(r.Ctx, evt.Seq)
		records = append(records, record)
		return err
	}))
	slices.Reverse(records)
	return records
}

func (r *rig) backfilledBodies() (bodies []string) {
	for _, record := range r.backfilled() {
		bodies = append(bodies, string(record.Message.Body))
	}
	return bodies
}

func (r *rig) timesLogged(message string) int { return r.logs.FilterMessage(message).Len() }

// ok is a 200 with this body.
func ok(body string) apitest.Reply { return apitest.Reply{Status: http.StatusOK, Body: body} }
