package e2e

import (
	"context"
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
)

// php is a real PHP-FPM with a site whose one script is testdata/php/index.php.
// The script reports each event to a stand-in app and waits for its answer, so
// a test watches and steers PHP through that app.
type php struct {
	t      *testing.T
	binary string
	addr   string
	root   string
	app    *app
}

// newPHP returns a PHP-FPM that is down.
func newPHP(t *testing.T) *php {
	t.Helper()
	p := &php{t: t, binary: findPHPFPM(t), addr: freeAddr(t), root: t.TempDir(), app: startApp(t)}
	require.NoError(t, os.CopyFS(p.root, os.DirFS("testdata/php")))
	return p
}

func startPHP(t *testing.T) *php {
	t.Helper()
	p := newPHP(t)
	p.start()
	return p
}

func findPHPFPM(t *testing.T) string {
	t.Helper()
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin") {
		if found, _ := filepath.Glob(filepath.Join(dir, "php-fpm*")); len(found) > 0 {
			return found[0]
		}
	}
	const reason = "no php-fpm* on PATH or in /usr/sbin; install the php-fpm package"
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
	return ""
}

func (p *php) start() {
	t := p.t
	t.Helper()
	dir := t.TempDir()
	config := writeFile(t, dir, "php-fpm.conf", fmt.Sprintf(`[global]
error_log = %s
[site]
listen = %s
pm = static
pm.max_children = 4
catch_workers_output = yes
env[STRIPE_WEBHOOK_SECRET] = %s
env[REPORT_TO] = %s
`, filepath.Join(dir, "error.log"), p.addr, mainSecret.value(), p.app.addr))

	// The test's own context ends before cleanup and would kill the master
	// process, leaving its workers behind.
	ctx := context.WithoutCancel(t.Context())
	var log harness.Log
	process, err := harness.StartProcess(exec.CommandContext(ctx, p.binary,
		"--nodaemonize", "--force-stderr", "--allow-to-run-as-root", "-n", "--fpm-config", config), &log)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(ctx, waitTimeout)
		defer cancel()
		assert.NoError(t, process.Stop(ctx))
		if t.Failed() {
			t.Logf("PHP-FPM's log:\n%s", &log)
		}
	})
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "ready to handle connections") },
		waitTimeout, 10*time.Millisecond, "PHP-FPM did not start")
}

// fastcgi returns the directive that sends requests to PHP.
func (p *php) fastcgi() string { return "php_fastcgi " + p.addr }
