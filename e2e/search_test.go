package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTextFindsAndErasesOnePersonsEvents(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		site := block("postern "+hookPath+" github", mainSecret.option(), startApp(t).target())
		s.start(site)
		s.postern("pause", "github")
		s.expect(accepted, fromGitHub("plain", `{"email":"ADA@example.com"}`))
		s.expect(
			accepted,
			fromGitHub("other", `{"email":"bo@example.com","name":"ada"}`).withHeader("X-Note", "ada@example.com"),
		)
		s.expect(accepted, fromGitHub("form", "email=ada%40example.com"))
		s.withGlobal("encrypt " + strings.Repeat("ab", 32)).load(site)
		s.expect(accepted, fromGitHub("encrypted", `{"to":"ada@example.com"}`))
		s.expect(
			accepted,
			fromGitHub(
				"gzip",
				string(gzipped(t, []byte(`{"cc":"ada@example.com"}`))),
			).withHeader(
				"Content-Encoding",
				"gzip",
			),
		)

		page := s.list("--text", "Ada@example.com", "--limit", "3")
		assert.Equal(t, []string{"gzip", "encrypted", "form"}, page.ids())
		assert.Equal(t, []string{"plain"}, s.list("--text", "Ada@example.com", "--before", fmt.Sprint(page.Next)).ids())

		s.withGlobal().load(site)
		assert.Contains(
			t,
			s.postern("discard", "--text", "ada@example.com", "--dry-run"),
			"2 bodies could not be searched",
		)
		s.withGlobal("encrypt " + strings.Repeat("ab", 32)).load(site)
		assert.Contains(t, s.postern("discard", "--text", "ada@example.com", "--yes"), "Discarded 4 events")
		assert.Empty(t, s.list("--text", "ada@example.com").ids())
		assert.Equal(t, []string{"other"}, s.list("--state", "pending").ids())
	})
}
