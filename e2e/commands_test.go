package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var adminCommands = []string{
	"status",
	"list",
	"show evt_1",
	"tail",
	"replay evt_1",
	"discard evt_1",
	"pause stripe",
	"resume stripe",
}

func TestCommandsSayThatTheServerCannotBeReached(t *testing.T) {
	t.Parallel()
	expectUnreachable := func(t *testing.T, s *server, cause string) {
		for _, command := range adminCommands {
			output := s.posternFails(strings.Fields(command)...)
			assert.Contains(t, output.Stderr, s.Admin, command)
			assert.Contains(t, output.Stderr, cause, command)
			assert.Empty(t, output.Stdout, command)
		}
	}
	t.Run("Caddy is down", func(t *testing.T) {
		t.Parallel()
		s := newServer(t)
		expectUnreachable(t, s, "not running")
		assert.Contains(t, s.posternFails("check", s.URL(hookPath)).Stderr, "connection refused")
	})
	t.Run("the admin API is off", func(t *testing.T) {
		t.Parallel()
		s := newServer(t)
		s.global = "admin off"
		s.start(endpoint())
		expectUnreachable(t, s, "admin off")
	})
}

func TestCommandsNameWhatIsUnknown(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t)
	for command, expected := range map[string]string{
		"show evt_1":             "never seen",
		"replay evt_1":           "never seen",
		"discard evt_1 --yes":    "never seen",
		"pause strpe":            "no endpoint is named",
		"resume strpe":           "no endpoint is named",
		"list --endpoint strpe":  "no endpoint is named",
		"tail --endpoint strpe":  "no endpoint is named",
		"list --since yesterday": "neither a duration",
		"stauts":                 "unknown command",
	} {
		assert.Contains(t, s.posternFails(strings.Fields(command)...).Stderr, expected, command)
	}

	s.stop()
	s.start("respond ok")
	s.reload("respond again")
	assert.Contains(t, s.posternFails("status").Stderr, "no postern endpoint")
}

func TestAddressFlagChoosesTheServer(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t)
	s.accept(newEvent("evt_1"))

	assert.Equal(t, strings.Fields("evt_1"), newServer(t).list("--address", s.Admin).ids())
}

func TestTerminalEscapesAreShownAsText(t *testing.T) {
	t.Parallel()
	// A colour, an 8-bit CSI, a bell and a change of direction, then a mark to find them by.
	const escapes = "\x1b[31m\u009b2J\a\u202eMARK"
	quoted, err := json.Marshal(escapes)
	require.NoError(t, err)
	hostile := func(id string) request {
		e := newEvent(id).ofType("type.@").forCustomer("cus_@")
		e.objectID, e.description = "ch_@", id
		return signedRequest(bytes.ReplaceAll(e.body(), []byte("@"), bytes.Trim(quoted, `"`)))
	}
	expectText := func(command, output string) {
		t.Helper()
		assert.Contains(t, output, "MARK", command)
		assert.False(
			t,
			strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }),
			"%s printed %q",
			command,
			output,
		)
	}

	app := startApp(t)
	s := startServer(t, endpoint(app.target()), `respond "`+escapes+`"`)
	app.hold()
	text, asJSON := s.tail(), s.tail("--json")
	s.expect(accepted, hostile("evt_1"))
	app.next().answerWith(reply{status: http.StatusOK, body: escapes})
	s.expect(accepted, hostile("evt_2"))
	app.next().finish()
	s.awaitDelivered(newEvent("evt_1"), newEvent("evt_2"))

	expectText("tail", nthLine(t, text, 2).Text)
	expectText("tail --json", nthLine(t, asJSON, 2).Text)
	for _, command := range []string{"list", "show evt_1", "replay evt_1 --dry-run"} {
		expectText(command, s.postern(strings.Fields(command)...))
		expectText(command+" --json", s.postern(strings.Fields(command+" --json")...))
	}
	assert.Equal(t, escapes, s.show(newEvent("evt_1")).Timeline[1].Reply, "JSON must still decode to the original")
	expectText("an error", s.posternFails("discard", escapes).Stderr)

	// Status quotes the ID of the last event that failed. No header can carry an
	// escape, so this ID has only what can reach the app.
	s.expect(
		accepted,
		signedRequest(bytes.ReplaceAll(newEvent("evt_@").body(), []byte("@"), []byte(`\u009b2J\u202eMARK`))),
	)
	app.next().answer(http.StatusInternalServerError)
	s.logged(match{"msg": "delivery failed"})
	expectText("status", s.postern("status"))
	expectText("status --json", s.postern("status", "--json"))

	// Send and check quote whatever answers them.
	expectText("send", s.postern("send", s.URL("/page"), "--secret-env", string(mainSecret)))
	expectText("check", s.posternFails("check", s.URL("/page")).Stdout)
}
