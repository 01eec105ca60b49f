package modeltest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/engine"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/when"
	"github.com/caddy-postern/postern/verifier"
)

const endpointName = "shop"

// These are short because Badger's tickers make even fake time cost something.
const (
	timeout  = 2 * time.Second
	retryFor = 8 * time.Second
	keep     = 20 * time.Second
	remember = 90 * time.Second
)

const billing, analytics = "billing", "analytics"

var targets = []string{event.DefaultTarget, billing, analytics}

// A config is what a reload can change.
type config struct {
	// absent means that the endpoint has left the config.
	absent, noAnalytics bool
	concurrency         int
	interval            time.Duration
	secrets             []secret
}

func (c *config) has(target string) bool { return !c.absent && (target != analytics || !c.noAnalytics) }

// A process is the real engine. Nothing else in this package constructs a part of the product.
type process struct {
	*engine.Engine
	Operator *operate.Operator

	t      *testing.T
	apps   []*app
	config *engine.Config
	intake *intake.Intake
	// killed is closed by a crash, to end the attempts under way.
	killed chan struct{}
}

// A mortalStore records no result once its process is killed, and expires events only when the model does.
type mortalStore struct {
	store.Backend
	killed <-chan struct{}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (s mortalStore) Settle(
	ctx context.Context, lease *store.Lease, settlement store.Settlement,
) (*store.Lease, error) {
	if isClosed(s.killed) {
		settlement = store.Settlement{Change: func(*event.Event, *event.Delivery) {}, KeepLease: settlement.KeepLease}
	}
	return s.Backend.Settle(ctx, lease, settlement)
}

type modelKey struct{}

func byTheModel(ctx context.Context) context.Context { return context.WithValue(ctx, modelKey{}, true) }

func (s mortalStore) Expire(ctx context.Context, now event.Time) error {
	if ctx.Value(modelKey{}) == nil {
		return nil
	}
	return s.Backend.Expire(ctx, now)
}

func startProcess(t *testing.T, stored data, apps []*app) *process {
	p := &process{t: t, apps: apps, killed: make(chan struct{})}
	openBackend := func(log *zap.Logger) store.Backend { return mortalStore{stored.open(log), p.killed} }
	p.Engine = engine.New(openBackend, zap.NewNop(), engine.Node{}, func() bool { return isClosed(p.killed) })
	getConfig := func() *alert.Config { return &p.GetActiveConfig().Config }
	p.Operator = &operate.Operator{Store: p.Store, Monitor: p.Monitor, Logger: p.Log, Config: getConfig}
	return p
}

func (p *process) prepare(c config) (*engine.Config, *endpoint.Endpoint) {
	provider, err := verifier.Lookup("stripe")
	require.NoError(p.t, err)
	var options verifier.Options
	for _, s := range c.secrets {
		options.Secrets = append(options.Secrets, verifier.Secret{Value: s.value, Label: s.label})
	}
	at := &endpoint.Endpoint{
		Name: endpointName, MaxBody: endpoint.DefaultMaxBody,
		Retention: event.Retention{Keep: keep, Remember: remember},
		Filter:    endpoint.Filter{Events: []string{queuedType, awaitedType, inlineType}}, Inline: []string{inlineType},
		Wait: time.Second, WaitFor: []string{awaitedType}, StoreID: func() string { return "model" },
	}
	at.Verifier, err = verifier.New(provider, options)
	require.NoError(p.t, err)
	large, err := when.Compile("body.data.object.amount >= 2")
	require.NoError(p.t, err)
	filters := map[string]endpoint.Filter{
		billing: {Events: []string{queuedType, inlineType, unwantedType}}, analytics: {When: large},
	}
	prepared := &engine.Config{Log: zap.NewNop(), Declarations: directory.Declarations{}}
	for _, a := range p.apps {
		if c.has(a.name) {
			at.Targets = append(at.Targets, &endpoint.Target{
				Name: a.name, Endpoint: at, Sink: a.handler(p.killed), Filter: filters[a.name],
				Concurrency: c.concurrency, Interval: c.interval, Timeout: timeout, RetryFor: retryFor,
			})
			at.Default, prepared.Endpoints = at.Targets[0], map[string]*endpoint.Endpoint{endpointName: at}
		}
	}
	if !c.absent {
		prepared.Declarations[endpointName] = ""
	}
	p.Attach(prepared)
	return prepared, at
}

// load replaces the config as Caddy does: the new one starts before the old one stops.
func (p *process) load(c config) {
	next, at := p.prepare(c)
	p.Start(next)
	p.Stop(p.config)
	p.config, p.intake = next, p.NewIntake(next, at)
}

// An answer is what the provider is told.
type answer struct {
	status  int
	outcome string
}

func (p *process) post(body, signature string) answer {
	const address = "https://shop.example/hook"
	request := httptest.NewRequestWithContext(p.t.Context(), http.MethodPost, address, strings.NewReader(body))
	request.Header.Set("Stripe-Signature", signature)
	recorder := httptest.NewRecorder()
	receipt := p.intake.Serve(intake.Call{Writer: recorder, Request: request})
	return answer{recorder.Code, receipt.Outcome}
}

// stop lets the attempts under way finish.
func (p *process) stop() {
	p.Stop(p.config)
	require.NoError(p.t, p.Close())
}

// crash leaves the data as a kill would, knowing nothing of the attempts under way.
func (p *process) crash(stored data) {
	defer p.stop()
	defer close(p.killed)
	stored.freeze()
}
