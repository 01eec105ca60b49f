package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const metricPrefix = "caddy_postern_"

// samples holds Postern's part of a scrape, by name and labels without the
// prefix: `paused{endpoint="stripe",target="default"}`.
type samples map[string]float64

func (s *server) scrape() samples {
	s.t.Helper()
	req, err := http.NewRequestWithContext(newTimeoutContext(s.t), http.MethodGet, "http://"+s.Admin+"/metrics", nil)
	require.NoError(s.t, err)
	response, err := client.Do(req)
	require.NoError(s.t, err)
	defer response.Body.Close()
	a := readAnswer(response)
	require.Equal(s.t, http.StatusOK, a.code, a.outcome())

	scraped := samples{}
	for line := range strings.SplitSeq(a.body, "\n") {
		if sample, ours := strings.CutPrefix(line, metricPrefix); ours {
			space := strings.LastIndexByte(sample, ' ')
			scraped[sample[:space]], err = strconv.ParseFloat(sample[space+1:], 64)
			require.NoError(s.t, err, line)
		}
	}
	return scraped
}

// expectMetrics requires these samples, and returns the scrape that had them. It
// polls, because a counter may move just after the log line that a test waited for.
func (s *server) expectMetrics(expected samples) samples {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(10 * time.Millisecond) {
		all, got := s.scrape(), samples{}
		for series := range expected {
			if value, ok := all[series]; ok {
				got[series] = value
			}
		}
		if assert.ObjectsAreEqual(expected, got) || time.Now().After(deadline) {
			require.Equal(s.t, expected, got)
			return all
		}
	}
}
