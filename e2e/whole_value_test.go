package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const erasedAddress = "ann@example.com"

// The IDs of the events that startWithSimilarAddresses stores, newest first.
var (
	wholeMatchIDs   = []string{"whole-gzip", "whole-form", "whole-sentence", "whole-json"}
	partialMatchIDs = []string{"partial-form", "partial-domain", "partial-dotted", "partial-prefix"}
)

type erasureOutcome struct {
	Events         []storedEvent
	PartialMatches int `json:"partial_matches"`
	Confirmation   string
}

func (o erasureOutcome) listIDs() []string { return eventPage{Events: o.Events}.ids() }

// startWithSimilarAddresses stores pending events that have erasedAddress as a whole value or inside a longer one.
func startWithSimilarAddresses(t *testing.T, s *server) {
	t.Helper()
	s.start(block("postern "+hookPath+" github", mainSecret.option(), startApp(t).target()), openConsole(consolePath))
	s.postern("pause", "github")
	compressed := string(gzipped(t, []byte(`{"to":"joann@example.com","cc":"ann\u0040example.com"}`)))
	for _, r := range []request{
		fromGitHub("whole-json", `{"email":"Ann@Example.com"}`),
		fromGitHub("partial-prefix", `{"email":"joann@example.com"}`),
		fromGitHub("whole-sentence", `{"note":"Write to\nann@example.com."}`),
		fromGitHub("partial-dotted", `{"email":"first.ann@example.com"}`),
		fromGitHub("partial-domain", `{"email":"ann@example.com.au"}`).withHeader("X-GitHub-Event", "issues"),
		fromGitHub("whole-form", "note=write+to+ann%40example.com"),
		fromGitHub("partial-form", "email=shop%2Bann%40example.com"),
		fromGitHub("whole-gzip", compressed).withHeader("Content-Encoding", "gzip"),
	} {
		s.expect(accepted, r)
	}
}

func TestDiscardByTextErasesOnlyWholeValues(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		startWithSimilarAddresses(t, s)
		assert.Len(t, s.list("--text", erasedAddress).Events, 8, "list matches substrings")

		preview := s.postern("discard", "--text", erasedAddress, "--dry-run")
		assert.Contains(t, preview, "Left out 4 events with the text only inside a longer word")
		assert.Regexp(t, "(?s)"+strings.Join(wholeMatchIDs, ".*"), preview)
		replay := posternJSON[erasureOutcome](s, "replay", "--text", erasedAddress, "--dry-run")
		assert.Equal(t, wholeMatchIDs, replay.listIDs())
		filtered := posternJSON[erasureOutcome](s, "discard", "--text", erasedAddress, "--type", "*sh", "--dry-run")
		assert.Equal(t, 3, filtered.PartialMatches, "the count respects the other filters")

		result := s.postern("discard", "--text", erasedAddress, "--yes")
		assert.Equal(t, strings.Replace(preview, "Would discard", "Discarded", 1), result)
		assert.Equal(t, wholeMatchIDs, s.list("--state", "discarded").ids())
		assert.Equal(t, partialMatchIDs, s.list("--state", "pending").ids())
		assert.Contains(t, s.postern("discard", "--text", erasedAddress), "Left out 4 events", "with no whole match")

		assert.Contains(t, s.posternFails("discard", "--state", "pending", "--substring").Stderr, "together with text")
		rest := posternJSON[erasureOutcome](s, "discard", "--text", erasedAddress, "--substring", "--yes")
		assert.Equal(t, partialMatchIDs, rest.listIDs())
		assert.Empty(t, s.list("--state", "pending").ids())
	})
}

func TestAdminAPIErasesTheEventsOfItsPreview(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	startWithSimilarAddresses(t, s)
	postDiscard := func(parameters string) erasureOutcome {
		address := "http://" + s.Admin + "/postern/discard?text=" + url.QueryEscape(erasedAddress) + parameters
		r, err := http.NewRequestWithContext(newTimeoutContext(t), http.MethodPost, address, nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		return decodeJSON[erasureOutcome](t, readAnswer(response).body)
	}
	preview := postDiscard("&dry_run=true")
	s.expect(accepted, fromGitHub("after-preview", `{"to":"ann@example.com"}`))

	result := postDiscard("&confirmation=" + preview.Confirmation)

	for _, outcome := range []erasureOutcome{preview, result} {
		assert.Equal(t, wholeMatchIDs, outcome.listIDs())
		assert.Equal(t, len(partialMatchIDs), outcome.PartialMatches)
	}
	assert.Equal(t, wholeMatchIDs, s.list("--state", "discarded").ids())
}

func TestConsoleErasesOnlyWholeValues(t *testing.T) {
	t.Parallel()
	b, s := startBrowser(t), newServer(t)
	startWithSimilarAddresses(t, s)
	b.open(s.URL(consolePath))
	b.search(erasedAddress)

	b.press("Discard all matching")
	assert.Contains(t, b.text(".partial"), "This leaves out 4 events")
	b.press("Include partial matches")
	assert.Equal(t, "Discard 8 events?", b.text("h1"))
	b.press("Match whole values only")
	assert.Equal(t, strings.Join(wholeMatchIDs, " "), b.text(".changed a"))
	b.press("Discard 4 events")

	assert.Contains(t, b.text(".receipt"), "Events: "+strings.Join(wholeMatchIDs, ", ")+".")
	assert.Contains(t, b.text(".receipt"), "Left out 4 events")
	assert.Equal(t, partialMatchIDs, s.list("--state", "pending").ids())

	b.search(erasedAddress)
	b.press("Discard all matching")
	assert.Equal(t, "Nothing to discard", b.text("h1"))
	b.press("Include partial matches")
	b.press("Discard 4 events")
	assert.Empty(t, s.list("--state", "pending").ids())
}

func TestDiscardByTextSearchesTheQueryOfARequestWithoutABody(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		s.start(block("postern "+hookPath+" gitea", mainSecret.option(), startApp(t).target()))
		s.postern("pause", "gitea")
		for id, address := range map[string]string{
			"whole": erasedAddress, "partial": "jo" + erasedAddress, "other": "bob@example.com",
		} {
			payload := `{"pusher":{"email":"` + address + `"}}`
			signature := hmac.New(sha256.New, []byte(mainSecret.value()))
			signature.Write([]byte(payload))
			target := s.URL(hookPath) + "?payload=" + url.QueryEscape(payload)
			push, err := http.NewRequestWithContext(newTimeoutContext(t), http.MethodGet, target, nil)
			require.NoError(t, err)
			push.Header.Set("X-Gitea-Signature", hex.EncodeToString(signature.Sum(nil)))
			push.Header.Set("X-Gitea-Delivery", id)
			push.Header.Set("X-Gitea-Event", "push")
			response, err := http.DefaultClient.Do(push)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, http.StatusOK, response.StatusCode)
		}
		assert.ElementsMatch(t, []string{"whole", "partial"}, s.list("--text", erasedAddress).ids())

		outcome := posternJSON[erasureOutcome](s, "discard", "--text", erasedAddress, "--yes")

		assert.Equal(t, []string{"whole"}, outcome.listIDs())
		assert.Equal(t, 1, outcome.PartialMatches)
		assert.Equal(t, []string{"partial"}, s.list("--text", erasedAddress).ids())
		assert.NotContains(t, s.postern("show", "whole", "--json"), "example.com")
	})
}
