// Package posterncaddy joins Postern to Caddy: its modules, their Caddyfile
// syntax, and their life across reloads.
package posterncaddy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/catchup"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/engine"
	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/internal/iplist"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/encrypted"
)

func init() {
	caddy.RegisterModule(new(App))
	httpcaddyfile.RegisterGlobalOption("postern", parseGlobalOption)
}

// engines holds one for each store location.
var engines = caddy.NewUsagePool()

// A pooledEngine is an engine and its one operator, which both outlive configs.
type pooledEngine struct {
	*engine.Engine
	operator *operate.Operator
}

func newOperator(e *engine.Engine) *operate.Operator {
	return &operate.Operator{
		Store:            e.Store,
		Monitor:          e.Monitor,
		Logger:           e.Log,
		Config:           func() *alert.Config { return &e.GetActiveConfig().Config },
		UnderWay:         e.GetRunningAttempts,
		Refusals:         e.Refusals,
		Intake:           func(at *endpoint.Endpoint) *intake.Intake { return e.NewIntake(e.GetActiveConfig(), at) },
		Detector:         e.Detector,
		ListOpenProblems: e.Watcher.ListOpenProblems,
	}
}

// Destruct runs when the last config that used the engine is gone.
func (p pooledEngine) Destruct() error { return p.Close() }

// App owns the store and the deliveries. It exists whenever a config has an
// endpoint, and needs no settings.
type App struct {
	// Where events are kept. The default is the `badger` store.
	StoreRaw json.RawMessage `json:"store,omitempty" caddy:"namespace=postern.stores inline_key=module"`
	// The free space in bytes below which the embedded store takes no new events.
	// The default is 128 MiB plus a quarter of the store's index, and 1 KiB for each pending delivery.
	MinFreeDisk int64 `json:"min_free_disk,omitempty"`
	// The URLs that are told of problems: a chat or other webhook, or `smtp://` or `smtps://`
	// with `from=` and `to=`. Each is a secret, so prefer `{env.*}` or `{file.*}`.
	Notify []Secret `json:"notify,omitempty"`
	// How long an app must be down or failing before a message is sent. The default is 1m.
	NotifyAfter *caddy.Duration `json:"notify_after,omitempty"`
	// A URL that is fetched each minute while no problem is open.
	Heartbeat *Secret `json:"heartbeat,omitempty"`
	// Keys that encrypt stored requests and replies: 32 bytes each, in hex or base64.
	// The first encrypts, and all decrypt. The default is no encryption.
	Encrypt []Secret `json:"encrypt,omitempty"`

	log       *zap.Logger
	engine    *engine.Engine
	engineKey string
	operator  *operate.Operator
	config    *engine.Config
	// embedded is nil for another kind of store. StoreChosen is whether the config named one.
	embedded    *embedded.Store
	storeChosen bool
	// handlers lists each endpoint's, by name. One directive yields several when its
	// site has several addresses or it is in a snippet.
	handlers map[string][]*Handler
	// handlersByPath lists them by their paths in lower case, and nameOwners has one by each present or former name.
	handlersByPath map[string][]*Handler
	nameOwners     map[string]*Handler
	// secretOwners has an endpoint's name by the fingerprint of each secret. It is nil once one has proved shared.
	secretOwners map[string]string
	// published holds the address lists in use, by provider.
	published map[string]*iplist.List
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "postern", New: func() caddy.Module { return new(App) }}
}

// Provision touches no file, so that `caddy validate` works beside a running server.
func (a *App) Provision(ctx caddy.Context) error {
	a.log = ctx.Logger()
	a.handlers = map[string][]*Handler{}
	a.handlersByPath = map[string][]*Handler{}
	a.nameOwners = map[string]*Handler{}
	a.secretOwners = map[string]string{}
	a.published = map[string]*iplist.List{}
	a.config = &engine.Config{
		Log:          a.log,
		Declarations: directory.Declarations{},
		Jobs:         []func(context.Context){a.rememberStore},
	}
	a.config.Endpoints, a.config.Backfillers = map[string]*endpoint.Endpoint{}, map[string]*catchup.Backfiller{}
	if err := cmp.Or(registerMetrics(ctx), a.provisionAlerts(ctx)); err != nil {
		return err
	}
	for i, written := range a.Encrypt {
		text, err := resolveSecret(written.Value, written.Source, a.log)
		var key encrypted.Key
		if err == nil {
			key, err = encrypted.ParseKey(text)
		}
		if err != nil {
			return fmt.Errorf("encrypt %d%s: %w", i+1, written.Source.inBrackets(), err)
		}
		a.config.Keys = append(a.config.Keys, key)
	}
	if a.storeChosen = a.StoreRaw != nil; !a.storeChosen {
		a.StoreRaw = json.RawMessage(`{"module":"badger"}`)
	}
	loaded, err := ctx.LoadModule(a, "StoreRaw")
	if err != nil {
		return fmt.Errorf("loading the store: %w", err)
	}
	module, ok := loaded.(StoreModule)
	if !ok {
		return fmt.Errorf("%T is not a Postern store", loaded)
	}
	if _, isEmbedded := module.(*BadgerStore); a.MinFreeDisk != 0 && !isEmbedded {
		return errors.New("min_free_disk applies only to the embedded store; remove it")
	}
	if err := checkMinFreeDisk(a.MinFreeDisk); err != nil {
		return fmt.Errorf("min_free_disk: %w", err)
	}
	return a.useStore(module)
}

// useStore takes the engine for a store's location from the pool.
func (a *App) useStore(module StoreModule) error {
	pooled, _, err := engines.LoadOrNew(module.Location(), func() (caddy.Destructor, error) {
		// Caddy stops its apps in any order, and the HTTP server's stop can take long.
		node := thisNode(module.Location())
		node.SpoolDir = caddy.AppDataDir()
		made := engine.New(module.NewStore, a.log, node, caddy.Exiting)
		// It starts them in any order too, so a request may come before this app has started.
		made.Backend.Use(a.config.Keys)
		return pooledEngine{Engine: made, operator: newOperator(made)}, nil
	})
	if err != nil {
		return err
	}
	a.engine, a.engineKey = pooled.(pooledEngine).Engine, module.Location()
	a.operator = pooled.(pooledEngine).operator
	a.engine.Attach(a.config)
	a.embedded, _ = a.engine.Backend.Backend.(*embedded.Store)
	if a.embedded != nil {
		a.config.Activate = func() { a.embedded.SetMinFree(a.MinFreeDisk) }
	}
	return nil
}

func checkMinFreeDisk(size int64) error {
	if size != 0 && size < embedded.LowestMinFree {
		return errors.New("it must be at least 64MiB, or a full disk could crash Caddy")
	}
	return nil
}

// Start opens the store unless an earlier config has.
func (a *App) Start() error {
	// A config with no endpoint and no store of its own looks after the events that an earlier one left.
	last := (&BadgerStore{Dir: lastStore()})
	if len(a.handlers) == 0 && !a.storeChosen && last.Dir != "" && last.Dir != a.embedded.Dir() {
		unused := a.engineKey
		if err := a.useStore(last); err != nil {
			return err
		}
		if _, err := engines.Delete(unused); err != nil {
			return err
		}
	}
	a.engine.Start(a.config)
	return nil
}

// Stop hands the deliveries to the next config. The store stays open for
// requests that are still being served.
func (a *App) Stop() error {
	a.engine.Stop(a.config)
	return nil
}

// Cleanup closes the store if no other config uses it. Caddy also calls it
// after a failed Provision, and without Stop.
func (a *App) Cleanup() error {
	if a.engine == nil {
		return nil
	}
	a.engine.Stop(a.config)
	_, err := engines.Delete(a.engineKey)
	return err
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
