package e2e

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMinFreeDiskStopsIntakeAloneUntilItIsLowered(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	site := lines(endpoint(app.target()), `respond "page"`)
	s := startServer(t, site)
	waiting, refused := newEvent("evt_1"), newEvent("evt_2")
	s.accept(waiting)

	s.global = block("postern", "min_free_disk 1EiB")
	s.reload(site)
	s.awaitListener(get("/"))
	assert.NotEmpty(t, s.expect("503 store_unavailable", refused.request()).header.Get("Retry-After"))
	assert.Contains(
		t,
		s.logged(match{"msg": "disk is low, so new events are refused", "level": "error"}).Field("error"),
		"min_free_disk",
	)
	s.expect("200 page", get("/"))
	app.start()
	app.expect(waiting)

	s.global = block("postern", "min_free_disk 64MiB")
	s.reload(site)
	s.awaitListener(get("/"))
	s.accept(refused)
	app.expect(refused)
	s.logged(match{"msg": "disk has room again"})
}

func TestRefusalLogsAreLimitedAndTheRestCounted(t *testing.T) {
	t.Parallel()
	const burst, perSecond, forged = 100, 10, 400
	s, _ := startQueue(t)
	r := newEvent("evt_1").request()
	started := time.Now()
	for range forged {
		s.expect("401 signature_mismatch", r.signedBy(otherSecret))
	}
	allowed := burst + perSecond*time.Since(started).Seconds()

	// A flood of one reason hides no other.
	id := s.expect("401 missing_header", r.unsigned()).reply.RequestID
	s.logged(match{"msg": "request refused", "request_id": id})

	written := len(s.Log.Find(match{"msg": "request refused", "reason": "signature_mismatch"}))
	assert.LessOrEqual(t, float64(written), allowed+1)
	total := written
	for n := 1; total < forged; n++ {
		line, err := s.Log.WaitNth(
			newTimeoutContext(t),
			match{"msg": "log lines left out", "of": "request refused", "kind": "signature_mismatch"},
			n,
		)
		require.NoError(t, err, "only %d of %d refusals are written or counted", total, forged)
		count, err := strconv.Atoi(line.Field("count"))
		require.NoError(t, err)
		total += count
	}
	assert.Equal(t, forged, total)
}
