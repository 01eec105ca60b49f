package e2e

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Users have stores like testdata/store1.zip, which the first release wrote. If a
// test of it fails, fix the code or add a migration; never make the fixture again.
func (s *server) useFirstReleaseStore() {
	t := s.t
	archive, err := zip.OpenReader("testdata/store1.zip")
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, os.CopyFS(filepath.Join(s.DataDir(), "caddy", "postern"), archive))
}

func TestAStoreOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	s, app := newServer(t), startApp(t)
	s.useFirstReleaseStore()
	require.NotEmpty(t, filesContaining(t, s.DataDir(), "fixtureToken"))
	const forGood = "keep 36500d\nremember 36500d"
	s.start(
		endpointAt(hookPath, "secret whsec_fixture live", app.target(), forGood),
		block("postern /adyen adyen", "secret abcd", app.target(), forGood),
		block("postern /github github", "secret fixture", app.target(), forGood),
	)

	for _, id := range []string{"evt_first", "evt_second"} {
		d := app.next()
		assert.Equal(t, id, d.id)
		require.NoError(t, d.verify("whsec_fixture"))
	}
	s.expectMetrics(samples{
		eventsIn("delivered"): 3,
		eventsIn("pending"):   1,
		eventsIn("dead"):      1,
		eventsIn("duplicate"): 1,
		eventsIn("filtered"):  1,
		eventsIn("discarded"): 1,
	})
	assert.Equal(t, []string{"evt_held"}, s.list("--state", "held").ids())
	assert.Contains(t, s.postern("show", "evt_dead"), "reply 500")
	assert.True(t, s.statusOf("github").Paused)
	assert.Empty(t, filesContaining(t, s.DataDir(), "fixtureToken"), "a discarded event's query was in the old index")

	// The first release gave these two the same key.
	for status, outcome := range map[string]string{"Undefended": "duplicate", "Lost": "accepted"} {
		assert.Equal(
			t,
			outcome,
			s.send(fromAdyen(status).at("/adyen").onHost("shop.example")).header.Get(outcomeHeader),
		)
	}
}
