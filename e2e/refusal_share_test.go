package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusalsAtOneEndpointDoNotEvictAnothersAndDropsAreReported(t *testing.T) {
	t.Parallel()
	b, app := startBrowser(t), startApp(t)
	flooded := endpointAt("/flooded", "name flooded", thirdSecret.option())
	s := startServer(t, endpointAt(hookPath, otherSecret.option(), app.target()), flooded, openConsole(consolePath))
	e := newEvent("evt_1")
	s.expect("401 signature_mismatch", e.request())
	// These exceed the 32 MiB for refusals, and come from the same address as the event.
	const floodCount = 80
	large := signedRequest([]byte(strings.Repeat("x", 512<<10))).at("/flooded")
	for range floodCount {
		s.expect("401 signature_mismatch", large)
	}

	list := posternJSON[struct {
		Total   int
		Dropped map[string]int
	}](s, "refused", "--endpoint", "flooded")
	require.Less(t, list.Total, floodCount)
	assert.Equal(t, map[string]int{"flooded": floodCount - list.Total}, list.Dropped)
	const warning = "refusals at flooded were dropped at the memory limit"
	assert.Contains(t, s.postern("refused", "--limit", "1"), warning)
	assert.Contains(t, s.posternFails("refused", "--retry").Stdout, warning)
	assert.NotContains(t, s.postern("refused", "--endpoint", "stripe"), "dropped")
	b.open(s.URL(consolePath + "?view=refused&endpoint=flooded&limit=1"))
	assert.Contains(t, b.text(".strip.warn"), warning)

	s.reload(endpoint(app.target()), flooded, openConsole(consolePath))
	assert.Contains(t, s.postern("refused", "--endpoint", "stripe", "--retry"), "1 accepted")
	app.expect(e)
	assert.Equal(t, "No refused request is in memory.\n", s.postern("refused", "--endpoint", "stripe"))
}
