package operate

import (
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
)

func TestTimesAreReadAsPeopleAndPagesWriteThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		morning := time.Date(2026, 1, 31, 9, 30, 0, 0, time.UTC)
		for text, expected := range map[string]time.Time{
			"2026-01-31T09:30:00Z":      morning,
			"2026-01-31T10:30:00+01:00": morning,
			"2026-01-31 09:30:00 utc":   morning,
			"2026-01-31t09:30":          morning,
			"2026-01-31":                morning.Truncate(24 * time.Hour),
			"30 min":                    time.Now().Add(-30 * time.Minute),
			"1h30m":                     time.Now().Add(-90 * time.Minute),
			"2 Days ago":                time.Now().Add(-48 * time.Hour),
		} {
			got, err := ParseTime(text)
			require.NoError(t, err, text)
			assert.Equal(t, event.At(expected), got, text)
		}
	})
}

func TestSameDateInSinceAndUntilIsThatWholeDay(t *testing.T) {
	query, err := ParseQuery(values(t, "since=2026-01-31&until=2026-01-31"))

	require.NoError(t, err)
	assert.Equal(t, 24*time.Hour, query.Until.Sub(query.Since))
}

// Ignoring any of these would change more events than were meant.
func TestDoubtfulChangeIsRefused(t *testing.T) {
	for query, expected := range map[string]string{
		"stat=dead":                          `unknown parameter "stat"`,
		"state=dead&state=pending":           "more than once",
		"state=failed":                       "states are",
		"state=dead&object=":                 "object is empty",
		"state=dead&limit=1":                 "takes no limit",
		"since=yesterday":                    "since: ",
		"since=2026-02-01&until=2026-01-31":  "not later than since",
		"seq=0":                              "above zero",
		"state=dead&confirmation=abc.def":    "confirmation is damaged",
		"text=" + strings.Repeat("a", 10000): "at most",
	} {
		_, err := ParseChange(values(t, query))
		require.ErrorContains(t, err, expected)
		assert.Equal(t, http.StatusBadRequest, HTTPStatus(err), query)
	}
}

func TestTextSearchIgnoresCaseAndStopsAtAFullPage(t *testing.T) {
	run(t, func(r *rig) {
		r.Accept(
			sample{ID: "a", Body: []byte(`{"email":"Ada@example.com"}`)},
			sample{ID: "b"},
			sample{ID: "c", Body: []byte("ADA@EXAMPLE.COM")},
		)

		assert.Equal(r, []string{"c", "a"}, r.list("text=ada@example.com"))
		assert.Equal(r, []string{"c"}, r.list("text=ada@example.com&limit=1"))
		assert.Empty(r, r.list("text=ada@example.com&state=dead"))
	})
}

func TestEventCreatedPastTheYear9999CanBeListed(t *testing.T) {
	run(t, func(r *rig) {
		r.Update(r.Accept(sample{ID: "a"}).Seq, func(evt *event.Event) { evt.Created = math.MaxInt64 })
		page, err := r.operator.List(r.Ctx, Query{Limit: 1})
		require.NoError(r, err)

		_, err = json.Marshal(page)

		assert.NoError(r, err)
	})
}
