// Package pgtest runs a throwaway PostgreSQL cluster on loopback, for tests and benchmarks.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// URLVariable names a server to use in place of a throwaway cluster. Its user must be able to create databases.
const URLVariable = "POSTERN_TEST_POSTGRES"

// ErrNotInstalled means that there are no PostgreSQL programs to run.
var ErrNotInstalled = errors.New("PostgreSQL's initdb was not found; install postgresql, or set " + URLVariable)

// Password is that of a throwaway cluster. It is easy to search a log for.
const Password = "pgS3cr3tM4rk"

// A Cluster is a server that databases can be made in.
type Cluster struct {
	// URL is that of its first database.
	URL string
	// programs and dir are empty for a server that somebody else runs.
	programs, dir string
	server        *harness.Process
}

// Find returns the server that URLVariable names, or else a new cluster.
func Find(ctx context.Context) (*Cluster, error) {
	if address := os.Getenv(URLVariable); address != "" {
		return &Cluster{URL: address}, nil
	}
	return New(ctx, "")
}

// Need ends a test if there is no cluster: by a skip if none is installed, except in CI.
func Need(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func findPrograms() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	// Debian keeps them off the PATH.
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", ErrNotInstalled
}

// New makes and starts a cluster with default settings, under parent or the temporary directory.
func New(ctx context.Context, parent string) (*Cluster, error) {
	programs, err := findPrograms()
	if err != nil {
		return nil, err
	}
	address, err := harness.FreeAddr()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "postern-pg-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		URL:      "postgres://postern:" + Password + "@" + address + "/postgres?sslmode=disable",
		programs: programs,
		dir:      dir,
	}
	passwordFile := filepath.Join(dir, "password")
	err = errors.Join(os.WriteFile(passwordFile, []byte(Password), 0o644), handOver(dir))
	if err == nil {
		err = c.run(
			ctx,
			"initdb",
			"--no-sync",
			"--username=postern",
			"--pwfile="+passwordFile,
			"--auth=scram-sha-256",
			"--encoding=UTF8",
			"--locale=C",
		)
	}
	if err == nil {
		settings := fmt.Sprintf(
			"listen_addresses = '127.0.0.1'\nport = %s\nunix_socket_directories = ''\nmax_connections = 300\n",
			harness.Port(address),
		)
		err = os.WriteFile(filepath.Join(dir, "data", "postgresql.auto.conf"), []byte(settings), 0o600)
	}
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return c, nil
}

func (c *Cluster) command(ctx context.Context, program string, arguments ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(c.programs, program), arguments...)
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), "PGDATA="+filepath.Join(c.dir, "data"))
	DropRoot(cmd)
	return cmd
}

func (c *Cluster) run(ctx context.Context, program string, arguments ...string) error {
	if output, err := c.command(ctx, program, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// Start starts a stopped cluster, and returns once it takes connections. The
// server is a child, so that it does not outlive a test that panics.
func (c *Cluster) Start(ctx context.Context) (err error) {
	log := new(harness.Log)
	if c.server, err = harness.StartProcess(c.command(context.WithoutCancel(ctx), "postgres"), log); err != nil {
		return err
	}
	for Exec(ctx, c.URL, "SELECT 1") != nil {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-c.server.Exited():
			return fmt.Errorf("postgres exited:\n%s", log)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Crash stops the cluster in immediate mode, so that its next start is a recovery.
func (c *Cluster) Crash(ctx context.Context) error {
	err := c.run(ctx, "pg_ctl", "stop", "--no-wait", "--mode=immediate")
	if err == nil {
		<-c.server.Exited()
	}
	return err
}

// Close ends and deletes a throwaway cluster.
func (c *Cluster) Close() error {
	if c.dir == "" {
		return nil
	}
	_ = c.Crash(context.Background()) // a test may have left it stopped
	return os.RemoveAll(c.dir)
}

// NewDatabase returns the URL of an empty database, and a function that drops it.
func (c *Cluster) NewDatabase(ctx context.Context) (address string, drop func(), err error) {
	name := "postern_test_" + strings.ToLower(rand.Text())
	parsed, err := url.Parse(c.URL)
	if err != nil {
		return "", nil, errors.New(URLVariable + " is not a URL")
	}
	parsed.Path = "/" + name
	drop = func() {
		// A throwaway cluster goes whole, which spares a checkpoint for each database.
		if c.dir == "" {
			_ = Exec(context.Background(), c.URL, "DROP DATABASE "+name+" WITH (FORCE)")
		}
	}
	return parsed.String(), drop, Exec(ctx, c.URL, "CREATE DATABASE "+name)
}

// Exec runs SQL on a connection of its own.
func Exec(ctx context.Context, address, sql string) error {
	connection, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	_, err = connection.Exec(ctx, sql)
	return errors.Join(err, connection.Close(ctx))
}
