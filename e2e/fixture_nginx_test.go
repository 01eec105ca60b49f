package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// startNginx runs a real nginx in front of an app, and returns the option that queues for it.
func startNginx(t *testing.T, behind *app) (target string) {
	t.Helper()
	return startNginxFor(t, behind.addr)
}

// startNginxFor is startNginx for any upstream address.
func startNginxFor(t *testing.T, upstream string) (target string) {
	t.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("nginx is not installed")
	}
	require.NoError(t, err)
	dir, addr := t.TempDir(), freeAddr(t)
	config := writeFile(t, dir, "nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	server { listen %s; location / { proxy_pass http://%s; } }
}`, addr, upstream))
	var log harness.Log
	process, err := harness.StartProcess(
		exec.CommandContext(t.Context(), program, "-p", dir, "-c", config, "-e", "stderr"),
		&log,
	)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	require.Eventually(t, func() bool {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
		return err == nil && connection.Close() == nil
	}, waitTimeout, 10*time.Millisecond, "nginx did not start: %s", &log)
	return "to " + addr
}
