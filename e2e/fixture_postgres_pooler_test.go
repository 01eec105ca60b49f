package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

func findPgBouncer(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const reason = "no pgbouncer on PATH or in /usr/sbin; install the pgbouncer package"
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
	return ""
}

// startPgBouncer returns the URL of a database behind a transaction pooler. Its
// few connections go round in turn, so that anything kept in a session would show.
func startPgBouncer(t *testing.T, database string) string {
	t.Helper()
	program, addr, target := findPgBouncer(t), freeAddr(t), parseURL(t, database)
	// PgBouncer refuses to be root, and another user cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "postern-pgbouncer-") //nolint:usetesting // see above
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	password, _ := target.User.Password()
	users := writeFile(t, dir, "users", fmt.Sprintf("%q %q\n", target.User.Username(), password))
	config := writeFile(t, dir, "pgbouncer.ini", fmt.Sprintf(`[databases]
%s = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 5
server_round_robin = 1
`, filepath.Base(target.Path), target.Hostname(), cmp.Or(target.Port(), "5432"), harness.Port(addr), users))
	for _, path := range []string{dir, users, config} {
		require.NoError(t, os.Chmod(path, 0o755))
	}

	cmd := exec.CommandContext(t.Context(), program, config)
	pgtest.DropRoot(cmd)
	var log harness.Log
	process, err := harness.StartProcess(cmd, &log)
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("PgBouncer's log:\n%s", &log)
		}
	})
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "process up") },
		waitTimeout, 10*time.Millisecond, "PgBouncer did not start")
	target.Host, target.RawQuery = addr, "sslmode=disable"
	return target.String()
}
