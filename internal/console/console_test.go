package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/operate"
)

// These tests cover states that are slow to bring about in the real binary. The
// rest is in e2e, in a browser.

func rendered[T any](t *testing.T, p page[T], content T) string {
	t.Helper()
	recorder := httptest.NewRecorder()
	require.NoError(t, p.render(&visit{w: recorder, user: User{Name: "operator"}}, http.StatusOK, content))
	return recorder.Body.String()
}

func TestPagesDoNotPassUnknownCountsForZero(t *testing.T) {
	content := statusContent{Status: &operate.Status{
		Problems:  []alert.Problem{{Kind: alert.StoreFailing, Text: "The store cannot be written to."}},
		Endpoints: []operate.EndpointStatus{{QueueStatus: operate.QueueStatus{Name: "shop", App: operate.AppInline}}},
	}, Chart: chart{Partial: true}}
	for _, html := range []string{rendered(t, overviewPage, content), rendered(t, endpointPage, content)} {
		assert.Contains(t, html, "cannot be written to")
		for _, untrue := range []string{"No problems", "Nothing is waiting", "first event", "No requests", "view=pause"} {
			assert.NotContains(t, html, untrue)
		}
	}
}

func TestALongBodyIsIndentedOnlyAsFarAsItIsShown(t *testing.T) {
	indented, isJSON := indent([]byte("[" + strings.Repeat("1,", 1<<20) + "1]"))
	assert.True(t, isJSON)
	assert.Less(t, len(indented), 4*maxShownBody)
}

func TestWhatIsNotJSONIsShownAsItCame(t *testing.T) {
	for _, body := range []string{`{"a": 1`, `{"a": 1} tail`, "[\xff]", "", strings.Repeat("[", 9000) + strings.Repeat("]", 9000)} {
		assert.Equal(t, shownBody{Text: body}, showBody(&event.Message{Body: []byte(body)}))
	}
}

func TestAMissingBodySaysWhy(t *testing.T) {
	for state, expected := range map[operate.BodyState]string{
		operate.BodyExpired: "has expired", operate.BodyDiscarded: "was discarded", operate.BodyDamaged: "is damaged",
	} {
		html := rendered(t, eventPage, eventContent{Detail: operate.Detail{Event: operate.Event{Body: state}}})
		assert.Contains(t, html, "The body "+expected)
		assert.NotContains(t, html, "view=replay")
		assert.NotContains(t, html, "view=body")
	}
}

func TestOneFailureShowsAmongManySuccesses(t *testing.T) {
	c := newChart(
		monitor.Ranges[0],
		[]monitor.Interval{
			{Figures: monitor.Figures{Delivered: 100_000, Failed: 1}},
			{Figures: monitor.Figures{Delivered: 1}},
			{},
		},
	)

	assert.Equal(t, []bar{{"delivered", 0, c.Axis}, {"failed", c.Axis + 1, minSideHeight}}, c.Columns[0].Bars)
	assert.Equal(t, []bar{{"delivered", c.Axis - minBarHeight, minBarHeight}}, c.Columns[1].Bars)
	assert.Empty(t, c.Columns[2].Bars)
}

func TestSentenceLeavesNamesAlone(t *testing.T) {
	assert.Equal(t, "The app answered 500.", sentence("the app answered 500"))
	assert.Equal(t, "retry_for ran out.", sentence("retry_for ran out."))
}
