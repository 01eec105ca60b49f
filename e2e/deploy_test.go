package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// startExample runs a Caddyfile from deploy on loopback, after replacing each old text with its new one.
func (s *server) startExample(example string, oldNew ...string) {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "deploy", example, "Caddyfile"))
	require.NoError(s.t, err)
	config := string(content)
	for i := 0; i < len(oldNew); i += 2 {
		require.Contains(s.t, config, oldNew[i])
		config = strings.ReplaceAll(config, oldNew[i], oldNew[i+1])
	}
	s.Env = append(s.Env, "STRIPE_WEBHOOK_SECRET="+mainSecret.value())
	require.NoError(s.t, s.Start(newTimeoutContext(s.t), config))
}

// loopbackSite opens a site block that answers on addr to any Host.
func loopbackSite(addr string) string { return ":" + harness.Port(addr) + " {\nbind 127.0.0.1" }

func fetchPage(t *testing.T, url string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(newTimeoutContext(t), http.MethodGet, url, nil)
	require.NoError(t, err)
	response, err := client.Do(req)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func TestContainerExamplesTakeWebhooksAndServeMetricsWhileTheAppIsDown(t *testing.T) {
	t.Parallel()
	for example, written := range map[string]struct{ site, app, secret string }{
		"kubernetes": {":8080 {", "shop-app:3000", "{file./etc/postern/stripe}"},
		"compose":    {"{$SITE_ADDRESS} {", "app:3000", "{env.STRIPE_WEBHOOK_SECRET}"},
	} {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			s, app, metrics := newServer(t), newApp(t), freeAddr(t)
			s.startExample(example,
				written.site, loopbackSite(s.Addr),
				":9180 {", loopbackSite(metrics),
				"/webhooks/stripe", hookPath,
				written.app, app.addr,
				written.secret, "{file."+writeFile(t, t.TempDir(), "stripe", mainSecret.value())+"}")
			e := newEvent("evt_outage")

			s.accept(e)
			s.expectMetrics(samples{`app_up{endpoint="stripe",target="default"}`: 0})
			assert.Contains(t, fetchPage(t, "http://"+metrics+"/metrics"), metricPrefix+`problems{kind="app_down"} 1`)
			assert.Empty(t, fetchPage(t, "http://"+metrics+"/postern/events"))
			assert.NotContains(t, fetchPage(t, s.URL("/metrics")), metricPrefix)

			app.start()
			app.expect(e)
		})
	}
}

func TestPackagedCaddyfileRunsAsItIs(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.startExample("packages", "\n:80 {", "\n"+loopbackSite(s.Addr))

	assert.Contains(t, fetchPage(t, s.URL("/")), "Caddy is running")
}
