package e2e

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/load"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

const (
	databaseVariable = "POSTERN_DATABASE_URL"
	storeUnavailable = "503 store_unavailable"
	// repeatsPerNode is the most that a crash may repeat: twice the default concurrency.
	repeatsPerNode = 8
)

var postgresStore = block("postern", "store postgres {env."+databaseVariable+"}")

// sharedCluster serves the tests that leave the server running, since making one takes seconds.
var sharedCluster struct {
	once    sync.Once
	cluster *pgtest.Cluster
	err     error
}

func closeSharedCluster() error {
	if sharedCluster.cluster == nil {
		return nil
	}
	return sharedCluster.cluster.Close()
}

// newDatabase returns the URL of an empty database.
func newDatabase(t *testing.T) string {
	t.Helper()
	sharedCluster.once.Do(func() { sharedCluster.cluster, sharedCluster.err = pgtest.Find(context.Background()) })
	pgtest.Need(t, sharedCluster.err)
	database, drop, err := sharedCluster.cluster.NewDatabase(t.Context())
	require.NoError(t, err)
	t.Cleanup(drop)
	return database
}

// startCluster returns a server that the test may stop. Its password is always pgtest.Password.
func startCluster(t *testing.T) *pgtest.Cluster {
	t.Helper()
	cluster, err := pgtest.New(t.Context(), "")
	pgtest.Need(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return cluster
}

func parseURL(t *testing.T, address string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	return parsed
}

// newNode is newServer on a database. When the test ends, its log must hold
// neither the password nor a body of the traffic.
func newNode(t *testing.T, database string) *server {
	t.Helper()
	s := newServer(t)
	s.global = postgresStore
	// The name tells this node's connections from the others'.
	s.Env = append(s.Env, databaseVariable+"="+database, "PGAPPNAME="+s.Addr)
	t.Cleanup(func() {
		s.Kill()
		for _, banned := range []string{pgtest.Password, load.Marker} {
			if strings.Contains(s.Log.String(), banned) {
				t.Errorf("the log contains %q", banned)
			}
		}
	})
	return s
}

// startNodes starts nodes all at once, and waits until each has opened the store.
func startNodes(t *testing.T, database string, count int, directives ...string) []*server {
	t.Helper()
	nodes, errs := make([]*server, count), make([]error, count)
	for i := range nodes {
		nodes[i] = newNode(t, database)
	}
	ctx := newTimeoutContext(t)
	var starting sync.WaitGroup
	for i, s := range nodes {
		starting.Go(func() { errs[i] = s.Start(ctx, s.config(directives...)) })
	}
	starting.Wait()
	for i, s := range nodes {
		require.NoError(t, errs[i])
		s.logged(match{"msg": "store is open"})
	}
	return nodes
}

// startPair runs an app, and two nodes that queue for it.
func startPair(t *testing.T, database string, options ...string) (a, b *server, app *app) {
	t.Helper()
	app = startApp(t)
	nodes := startNodes(t, database, 2, endpoint(app.target(), lines(options...)), openConsole(consolePath))
	return nodes[0], nodes[1], app
}

// eachConnection runs a test on an empty database, reached directly and through a transaction pooler.
func eachConnection(t *testing.T, test func(t *testing.T, database string)) {
	t.Helper()
	t.Run("direct", func(t *testing.T) {
		t.Parallel()
		test(t, newDatabase(t))
	})
	t.Run("PgBouncer", func(t *testing.T) {
		t.Parallel()
		test(t, startPgBouncer(t, newDatabase(t)))
	})
}

// awaitStored waits until the inbox has that many events delivered and none
// pending. A log line would not do, since any node may be the one to write it.
func (s *server) awaitStored(delivered int) {
	s.t.Helper()
	s.expectMetrics(samples{eventsIn("delivered"): float64(delivered), eventsIn("pending"): 0})
}

func eventsIn(state string) string { return fmt.Sprintf(`events{endpoint="stripe",state=%q}`, state) }

// eachStore runs a test on a server that has not started, with each kind of store.
func eachStore(t *testing.T, test func(t *testing.T, s *server)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, newServer(t))
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		test(t, newNode(t, newDatabase(t)))
	})
}
