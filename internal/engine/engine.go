// Package engine is Postern's runtime without Caddy. It owns a store and its
// dispatchers, and makes them follow whichever config is active.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/delivery"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/encrypted"
	"github.com/caddy-postern/postern/internal/version"
)

// A stop waits this long in all. Caddy holds its config lock meanwhile, so a hung
// script or a stalled disk must not make it endless. The store gets the last part.
const (
	shutdownTimeout   = 28 * time.Second
	storeCloseTimeout = 3 * time.Second
)

// A Config is what one loaded config gives the engine. Nothing in it changes once it has started.
type Config struct {
	alert.Config
	Log *zap.Logger
	// Declarations has every endpoint's name.
	Declarations directory.Declarations
	// Store knows the endpoints by this config's names. Engine.Attach sets it.
	Store *directory.Directory
	// Keys encrypt what is stored.
	Keys encrypted.Keys
	// Activate, if set, is called when the config becomes active.
	Activate func()
	// Jobs run for as long as it is active.
	Jobs []func(context.Context)
	// EventDied, if set, is called for each dead event, one at a time. It may block.
	EventDied func(monitor.Activity)
}

// A Node is one process among those that share a store.
type Node struct {
	alert.Node
	// SpoolDir holds the request bodies that do not fit in memory while they are received.
	SpoolDir string
}

// An Engine belongs to the process, so that two configs, which run side by side
// during a reload, share one store and one dispatcher for each target.
type Engine struct {
	Backend *encrypted.Store
	// Store knows the endpoints by the names in the active config.
	Store   *directory.Directory
	Monitor *monitor.Monitor
	// Refusals holds the requests that this process has recently refused.
	Refusals *intake.Refusals
	Detector *alert.Detector
	Watcher  *alert.Watcher
	// Log writes to the logs of the active config.
	Log *zap.Logger

	logs     *logSwitch
	stopping func() bool
	// stopBegan is nil until the process has begun to stop.
	stopBegan atomic.Pointer[time.Time]
	storeID   atomic.Pointer[string]
	settings  settingsCache
	memory    *delivery.MemoryBudget
	spoolDir  string
	// activeConfig is the config that deliveries follow, or last did.
	activeConfig atomic.Pointer[Config]

	mu          sync.Mutex
	dispatchers map[event.QueueID]*delivery.Dispatcher
	// configs are those that have started. The oldest is active: Caddy stops it
	// only when its successor is certain, so a reload that fails delivers nothing.
	configs []*Config
	// cancelJobs ends the background work of the active config.
	cancelJobs context.CancelFunc
	background sync.WaitGroup
}

// New returns an engine that touches nothing until a config starts. Stopping reports
// whether the process has begun to stop, which can be long before the config is stopped.
func New(newStore func(*zap.Logger) store.Backend, log *zap.Logger, node Node, stopping func() bool) *Engine {
	e := &Engine{logs: newLogSwitch(log), stopping: stopping, dispatchers: map[event.QueueID]*delivery.Dispatcher{}}
	e.Log = e.logs.logger()
	e.Backend = encrypted.Wrap(newStore(e.Log))
	e.Store = directory.New(e.Backend, nil)
	e.Monitor = monitor.New(e.Log)
	e.memory = delivery.NewMemoryBudget()
	e.settings.store = e.Store
	e.storeID.Store(new(rand.Text()))
	e.activeConfig.Store(new(Config))
	e.spoolDir = node.SpoolDir
	e.Refusals = new(intake.Refusals)
	e.Detector = alert.NewDetector(e.Store, e.Monitor, func() *alert.Config { return &e.GetActiveConfig().Config })
	e.Watcher = alert.NewWatcher(e.Detector, node.Node, e.Log, stopping)
	return e
}

// GetActiveConfig returns the config that deliveries follow, or last did. It is empty until the first Start.
func (e *Engine) GetActiveConfig() *Config { return e.activeConfig.Load() }

// GetRunningAttempts returns how many of a queue's attempts this process is making, and when the oldest began.
func (e *Engine) GetRunningAttempts(queue event.QueueID) (int, time.Time) {
	return e.dispatcher(queue).UnderWay()
}

// Attach gives a config its Store. It touches no file.
func (e *Engine) Attach(config *Config) { config.Store = directory.New(e.Backend, config.Declarations) }

// NewIntake returns the handler for the requests to one of a config's endpoints.
func (e *Engine) NewIntake(config *Config, at *endpoint.Endpoint) *intake.Intake {
	return intake.New(at, intake.Services{
		Store: config.Store, Queues: e, Monitor: e.Monitor, Refusals: e.Refusals, Log: e.Log,
		SpoolDir: e.spoolDir,
	})
}

// AwaitAttempt implements intake.Queues.
func (e *Engine) AwaitAttempt(evt *event.Event, limit time.Duration) {
	e.dispatcher(event.QueueID{Endpoint: evt.Endpoint, Target: event.DefaultTarget}).AwaitAttempt(evt, limit)
}

func (e *Engine) dispatcher(queue event.QueueID) *delivery.Dispatcher {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.dispatcherLocked(queue)
}

func (e *Engine) dispatcherLocked(queue event.QueueID) *delivery.Dispatcher {
	if e.dispatchers[queue] == nil {
		e.dispatchers[queue] = delivery.NewDispatcher(delivery.Options{
			Queue: queue, Store: e.Store, Monitor: e.Monitor.Endpoint(queue.Endpoint).Target(queue.Target),
			Keys: e.signingKeys, Stopping: e.stopping, Memory: e.memory,
		})
	}
	return e.dispatchers[queue]
}

// Start opens the store unless an earlier config has. The config becomes active once those before it have stopped.
func (e *Engine) Start(config *Config) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.configs = append(e.configs, config)
	if len(e.configs) == 1 {
		config.Log.Info("starting", zap.String("version", version.String()))
		e.activateConfig(config)
	}
	e.Store.Start()
}

// Stop hands the deliveries to the next config. The store stays open for requests
// that are still being served. A config that has not started is ignored.
func (e *Engine) Stop(config *Config) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := slices.Index(e.configs, config)
	if i < 0 {
		return
	}
	e.configs = slices.Delete(e.configs, i, i+1)
	if i > 0 {
		return
	}
	e.cancelJobs()
	for _, dispatcher := range e.dispatchers {
		dispatcher.SetTarget(nil)
	}
	if len(e.configs) > 0 {
		e.activateConfig(e.configs[0])
	}
}

// activateConfig makes config the active one. The caller holds mu.
func (e *Engine) activateConfig(config *Config) {
	e.logs.use(config.Log)
	e.activeConfig.Store(config)
	e.Store.Follow(config.Store)
	e.Backend.Use(config.Keys)
	if config.Activate != nil {
		config.Activate()
	}
	var ctx context.Context
	ctx, e.cancelJobs = context.WithCancel(context.Background())
	e.background.Go(func() { e.run(ctx, config) })
	e.background.Go(func() { e.Watcher.Run(ctx, &config.Config) })
	e.background.Go(func() { e.forwardDeadEvents(ctx, config) })
	e.background.Go(func() { e.noteStop(ctx) })
	for _, job := range config.Jobs {
		e.background.Go(func() { job(ctx) })
	}
}

// forwardDeadEvents calls config.EventDied for each dead event. It has a goroutine of its own, so that many dead
// events cannot delay the report of a problem.
func (e *Engine) forwardDeadEvents(ctx context.Context, config *Config) {
	for {
		select {
		case death := <-e.Monitor.Deaths:
			if config.EventDied != nil {
				config.EventDied(death)
			}
		case <-ctx.Done():
			return
		}
	}
}

// noteStop starts the clock on a stop. Caddy may first wait for its requests, and they for a stalled store.
func (e *Engine) noteStop(ctx context.Context) {
	for running := true; running; {
		running = backoff.Sleep(ctx, 500*time.Millisecond)
		if e.stopping() {
			e.stopBegan.CompareAndSwap(nil, new(time.Now()))
			return
		}
	}
}

// dispatch starts an endpoint's deliveries, unless its config is no longer active.
func (e *Engine) dispatch(ctx context.Context, at *endpoint.Endpoint) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, target := range at.Targets {
		if ctx.Err() == nil {
			e.dispatcherLocked(target.Queue()).SetTarget(target)
		}
	}
}

// Close waits for the attempts under way and closes the store. Every config must have stopped.
func (e *Engine) Close() error {
	defer e.Monitor.Feed.Close()
	stopBegan := cmp.Or(e.stopBegan.Load(), new(time.Now()))
	ctx, cancel := context.WithDeadline(context.Background(), stopBegan.Add(shutdownTimeout-storeCloseTimeout))
	defer cancel()
	e.mu.Lock()
	dispatchers := maps.Clone(e.dispatchers)
	e.mu.Unlock()
	for queue, dispatcher := range dispatchers {
		if dispatcher.Stop(ctx) != nil {
			e.Log.Warn("stopping with attempts under way; they will be repeated",
				zap.String("endpoint", queue.Endpoint), zap.String("target", queue.Target))
		}
	}
	closed := make(chan error, 1)
	go func() {
		e.Watcher.Close()
		saving, cancel := context.WithTimeout(context.Background(), storeCloseTimeout/2)
		defer cancel()
		e.Monitor.Traffic.Save(saving, e.Store, true)
		err := e.Store.Close()
		e.background.Wait()
		closed <- err
	}()
	deadline, _ := ctx.Deadline()
	select {
	case err := <-closed:
		return err
	case <-time.After(max(0, time.Until(deadline)) + storeCloseTimeout):
		e.Log.Warn("the store has stalled and was left open, which loses nothing")
		return nil
	}
}
