package e2e

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMetricsCountEverythingAndSurviveReloads(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	site := endpointAt(hookPath, app.target(), mainSecret.labelled("live"), otherSecret.labelled("unused"))
	s := startServer(t, site)
	first, waiting := newEvent("evt_1"), newEvent("evt_2")
	s.accept(first)
	s.awaitDelivered(first)
	s.expect(duplicate, first.request())
	s.expect("401 signature_mismatch", first.request().signedBy(thirdSecret))
	s.postern("pause", "stripe")
	s.expect(accepted, waiting.request().signedAt(time.Now().Add(-100*time.Second), mainSecret))

	check := func() {
		t.Helper()
		all := s.expectMetrics(samples{
			`requests_total{endpoint="stripe",outcome="accepted"}`:                   2,
			`requests_total{endpoint="stripe",outcome="duplicate"}`:                  1,
			`requests_total{endpoint="stripe",outcome="signature_mismatch"}`:         1,
			`requests_total{endpoint="stripe",outcome="stale_timestamp"}`:            0,
			`attempts_total{endpoint="stripe",outcome="delivered",target="default"}`: 1,
			`attempts_total{endpoint="stripe",outcome="failed",target="default"}`:    0,
			`events{endpoint="stripe",state="delivered"}`:                            1,
			`events{endpoint="stripe",state="pending"}`:                              1,
			`events{endpoint="stripe",state="dead"}`:                                 0,
			`queue_latency_seconds_count{endpoint="stripe",target="default"}`:        1,
			`attempt_duration_seconds_count{endpoint="stripe",target="default"}`:     1,
			`secret_last_used_timestamp_seconds{endpoint="stripe",secret="unused"}`:  0,
			`paused{endpoint="stripe",target="default"}`:                             1,
			`app_up{endpoint="stripe",target="default"}`:                             1,
			`store_up`: 1,
		})
		assert.Positive(t, all[`oldest_pending_seconds{endpoint="stripe",target="default"}`])
		assert.Positive(t, all[`store_free_bytes`])
		assert.InDelta(t, 100, all[`clock_skew_seconds{endpoint="stripe"}`], waitTimeout.Seconds())
		assert.InDelta(
			t,
			time.Now().Unix(),
			all[`secret_last_used_timestamp_seconds{endpoint="stripe",secret="live"}`],
			60,
		)
		for series := range all {
			assert.NotRegexp(t, `evt_|charge\.|cus_`, series, "a label holds a sender's text")
		}
	}
	check()

	s.reload(site, "respond changed")
	check()

	// One reload fails while it is provisioned, and one later, while it starts.
	require.ErrorContains(
		t,
		s.Reload(newTimeoutContext(t), s.config(endpointAt(hookPath, "secret {env.POSTERN_UNSET}"))),
		"POSTERN_UNSET",
	)
	check()
	_, takenPort, err := net.SplitHostPort(app.addr)
	require.NoError(t, err)
	require.ErrorContains(
		t,
		s.Reload(newTimeoutContext(t), s.config(site)+block("http://:"+takenPort, "respond ok")),
		"address already in use",
	)
	check()

	s.postern("resume", "stripe")
	s.expectMetrics(
		samples{
			`attempts_total{endpoint="stripe",outcome="delivered",target="default"}`: 2,
			`oldest_pending_seconds{endpoint="stripe",target="default"}`:             0,
		},
	)
}

func TestBrokenStoreShowsInMetricsAndStatus(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.global = storeAt(filepath.Join(writeFile(t, t.TempDir(), "volume", ""), "inbox"))
	s.start(endpoint(newApp(t).target()))
	s.expect("503 store_unavailable", newEvent("evt_1").request())

	s.expectMetrics(samples{`store_up`: 0, `requests_total{endpoint="stripe",outcome="store_unavailable"}`: 1})
	assert.Contains(t, s.posternFails("status").Stdout, "store: UNAVAILABLE")
	assert.Contains(
		t,
		s.posternFails("show", "evt_1").Stderr,
		"store unavailable",
		"it must not claim that the event was never seen",
	)
}
