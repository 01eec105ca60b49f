package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// This is the README's first screen.
func TestExampleAcceptsDeliversAndDropsADuplicate(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile("../Caddyfile.example")
	require.NoError(t, err)
	s := newServer(t)
	s.Env = append(s.Env,
		"STRIPE_WEBHOOK_SECRET="+mainSecret.value(),
		"PORT="+harness.Port(s.Addr),
		"APP_PORT="+harness.Port(freeAddr(t)))
	require.NoError(t, s.Start(newTimeoutContext(t), string(example)))
	url := "http://localhost:" + harness.Port(s.Addr) + "/webhooks/stripe"

	assert.Contains(t, s.postern("send", url, "--id", "evt_first"), "accepted")
	s.logged(match{"msg": "event delivered", "event_id": "evt_first"})

	assert.Contains(t, s.postern("send", url, "--id", "evt_first"), "duplicate")
	s.logged(match{"msg": "event received", "event_id": "evt_first", "outcome": "duplicate"})
}
