package e2e

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDamagedRecordIsDeadAndTheRestAreDelivered(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpoint(app.target()))
	first, damaged, last := newEvent("evt_1"), newEvent("evt_2"), newEvent("evt_3")
	damaged.description = "pay 100"
	s.postern("pause", "stripe")
	s.accept(first, damaged, last)
	s.stop()

	// The body stays valid JSON, so only the checksum can tell.
	segments := filesContaining(t, s.storeDir(), "pay 100")
	require.Len(t, segments, 1)
	content, err := os.ReadFile(segments[0])
	require.NoError(t, err)
	require.NoError(
		t,
		os.WriteFile(segments[0], bytes.Replace(content, []byte("pay 100"), []byte("pay 900"), 1), 0o600),
	)
	app.start()
	s.restart()
	s.postern("resume", "stripe")

	app.expect(first)
	app.expect(last)
	assert.Contains(
		t,
		s.logged(match{"msg": "event is dead", "level": "error", "event_id": damaged.id}).Field("reason"),
		"checksum",
	)
	assert.Equal(t, []string{damaged.id}, s.list("--state", "dead").ids())
	assert.Contains(t, s.postern("show", damaged.id), "checksum")

	// The provider's resend is the fix.
	s.accept(damaged)
	app.expect(damaged)
}

func TestPanickingHandlerFailsItsAttemptAlone(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, endpoint(block("deliver",
		block("@doomed", "header Postern-Event-Id evt_1", "header Postern-Attempt 1"),
		"abort @doomed",
		app.proxy(),
	)), `respond "page"`)
	doomed, bystander := newEvent("evt_1"), newEvent("evt_2")

	s.accept(doomed, bystander)

	assert.Contains(
		t,
		s.logged(match{"msg": "delivery failed", "event_id": doomed.id}).Field("reason"),
		"the handler panicked",
	)
	attempts := map[string]string{}
	for _, d := range app.expectAll(doomed, bystander) {
		attempts[d.id] = d.Header.Get("Postern-Attempt")
	}
	assert.Equal(t, map[string]string{doomed.id: "2", bystander.id: "1"}, attempts)
	s.expect("200 page", get("/"))
}
