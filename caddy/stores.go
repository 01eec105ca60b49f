package posterncaddy

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/postgres"
)

func init() {
	caddy.RegisterModule(new(BadgerStore))
	caddy.RegisterModule(new(PostgresStore))
}

// A StoreModule is a Caddy module in the namespace postern.stores.
type StoreModule interface {
	// Location names the data and nothing else. Configs that give the same one
	// share an open store. It is never logged.
	Location() string
	// NewStore returns the store, not yet started.
	NewStore(log *zap.Logger) store.Backend
}

// BadgerStore keeps events in a directory on this machine.
type BadgerStore struct {
	// The directory, which may hold placeholders such as `{env.DATA}`. The default
	// is `postern` beside Caddy's data directory, or inside it if that is a file
	// system of its own. Only one process can use it.
	Dir string `json:"dir,omitempty"`

	// formerDir is the default inside Caddy's data directory. It is empty if Dir was given.
	formerDir string
}

// CaddyModule returns the Caddy module information.
func (*BadgerStore) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "postern.stores.badger", New: func() caddy.Module { return new(BadgerStore) }}
}

// UnmarshalCaddyfile reads:
//
//	badger [<dir>]
func (s *BadgerStore) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	d.Args(&s.Dir)
	if d.NextArg() || d.NextBlock(0) {
		return d.Err("store badger takes one directory; put a path with spaces in quotes")
	}
	return nil
}

// Provision resolves the directory.
func (s *BadgerStore) Provision(caddy.Context) error {
	if strconv.IntSize < 64 {
		return errors.New(
			"the embedded store needs a 64-bit build of Caddy; use one, or choose `store postgres <url>` in the global postern block",
		)
	}
	dir, err := caddy.NewReplacer().ReplaceOrErr(s.Dir, true, true)
	if err != nil {
		return fmt.Errorf("the store's directory: %w", err)
	}
	if dir == "" {
		// Inside, `caddy storage export` would archive the payloads, and an import would overwrite a live store.
		if s.formerDir, err = filepath.Abs(filepath.Join(caddy.AppDataDir(), "postern")); err != nil {
			return err
		}
		dir = filepath.Join(s.formerDir, "..", "..", "postern")
	}
	s.Dir, err = filepath.Abs(dir)
	return err
}

// Location implements StoreModule.
func (s *BadgerStore) Location() string { return "badger " + s.Dir }

// NewStore implements StoreModule.
func (s *BadgerStore) NewStore(log *zap.Logger) store.Backend {
	return embedded.New(embedded.Options{Dir: s.Dir, FormerDir: s.formerDir, Logger: log})
}

// PostgresStore keeps events in a PostgreSQL database that several nodes can share.
type PostgresStore struct {
	// The connection URL, or better an `{env.*}` or `{file.*}` placeholder for it,
	// which keeps its password out of config dumps.
	URL string `json:"url"`

	resolved string
	config   *postgres.Config
}

// CaddyModule returns the Caddy module information.
func (*PostgresStore) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "postern.stores.postgres", New: func() caddy.Module { return new(PostgresStore) }}
}

// UnmarshalCaddyfile reads:
//
//	postgres <url>
func (s *PostgresStore) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if !d.AllArgs(&s.URL) || d.NextBlock(0) {
		return d.Err("store postgres takes one URL, such as {env.DATABASE_URL}")
	}
	return nil
}

var holdsPassword = regexp.MustCompile(`://[^/@]*:[^/@]+@|password\s*=`)

// Provision reads the URL. It does not connect.
func (s *PostgresStore) Provision(ctx caddy.Context) (err error) {
	log := zap.NewNop()
	if holdsPassword.MatchString(s.URL) {
		log = ctx.Logger()
	}
	if s.resolved, err = resolveSecret(s.URL, "store postgres", log); err == nil {
		s.config, err = postgres.ParseURL(s.resolved)
	}
	return err
}

// Location implements StoreModule.
func (s *PostgresStore) Location() string { return "postgres " + s.resolved }

// NewStore implements StoreModule.
func (s *PostgresStore) NewStore(log *zap.Logger) store.Backend { return postgres.New(s.config, log) }

var (
	_ StoreModule           = (*PostgresStore)(nil)
	_ caddy.Provisioner     = (*PostgresStore)(nil)
	_ caddyfile.Unmarshaler = (*PostgresStore)(nil)
	_ StoreModule           = (*BadgerStore)(nil)
	_ caddy.Provisioner     = (*BadgerStore)(nil)
	_ caddyfile.Unmarshaler = (*BadgerStore)(nil)
)
