package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const oldKey, newKey = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f", "//////////////////////////////////////////8="

// withGlobal adds lines to the global postern block for the next start or reload.
func (s *server) withGlobal(options ...string) *server {
	store := regexp.MustCompile(`(?m)^store .*`).FindString(s.global)
	s.global = block("postern", store, lines(options...))
	return s
}

// storedBytes returns all that the store has on disk, or in its tables.
func (s *server) storedBytes() (all string) {
	s.t.Helper()
	i := slices.IndexFunc(s.Env, func(pair string) bool { return strings.HasPrefix(pair, databaseVariable+"=") })
	if i < 0 {
		files, _ := filepath.Glob(filepath.Join(s.storeDir(), "*", "*"))
		for _, file := range files {
			content, _ := os.ReadFile(file) // Badger may have deleted it meanwhile
			all += string(bytes.TrimRight(content, "\x00"))
		}
		return all
	}
	connection, err := pgx.Connect(s.t.Context(), s.Env[i][len(databaseVariable)+1:])
	require.NoError(s.t, err)
	defer func() { _ = connection.Close(context.Background()) }()
	require.NoError(
		s.t,
		connection.QueryRow(
			s.t.Context(),
			`SELECT string_agg(encode(bytes, 'escape'), '') FROM (SELECT message FROM postern_messages
		UNION ALL SELECT reply FROM postern_replies UNION ALL SELECT event FROM postern_events UNION ALL SELECT value FROM postern_values
		UNION ALL SELECT delivery FROM postern_deliveries) AS stored (bytes)`,
		).Scan(
			&all,
		),
	)
	return all
}

func TestEncryptKeepsRequestsAndRepliesOutOfStoresAndBackups(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := startApp(t)
		plain, secret := newEvent("evt_plain"), newEvent("evt_secret")
		plain.description = "storedBeforeTheKey"
		s.start(endpoint(app.target()))
		s.accept(plain)
		s.awaitDelivered(plain)
		app.expect(plain)

		app.hold()
		s.withGlobal("encrypt " + oldKey).load(endpoint(app.target()))
		s.expect(accepted, secret.request().at(hookPath+"?urlM4rk").withHeader("X-Note", "headerM4rk"))
		app.expect(secret).answerWith(reply{status: http.StatusOK, body: replyMark})
		s.awaitDelivered(secret)

		backup := s.postern("backup")
		stored := s.storedBytes()
		require.Contains(t, stored, plain.description)
		assert.NotContains(t, backup, plain.description)
		for _, mark := range []string{payloadMark, replyMark, "urlM4rk", "headerM4rk"} {
			assert.False(t, strings.Contains(stored, mark) || strings.Contains(backup, mark), mark)
		}
		assert.Regexp(t, "urlM4rk(?s:.*)"+replyMark, s.postern("show", secret.id))
		assert.Equal(t, string(plain.body()), s.postern("show", plain.id, "--body"))

		// Elsewhere, without the key, the event is held and not lost.
		other := newServer(t).withGlobal("encrypt " + newKey)
		other.start(endpoint(app.target(), shortRetry))
		other.postern("restore", writeFile(t, t.TempDir(), "backup", backup))
		other.postern("replay", secret.id)
		other.awaitProblem("held_events")
		assert.Equal(t, "locked", other.show(secret).Body)
		other.withGlobal("encrypt "+newKey, "encrypt "+oldKey).reload(endpoint(app.target()))
		assert.Equal(t, "headerM4rk", app.expect(secret).Header.Get("X-Note"))
		other.awaitNoProblem("held_events")
	})
}

func TestANodeWithoutTheNewKeyChangesNoOrder(t *testing.T) {
	t.Parallel()
	database, app := newDatabase(t), startApp(t)
	oldNode := newNode(t, database).withGlobal("encrypt " + oldKey)
	rotatedNode := newNode(t, database).withGlobal("encrypt "+newKey, "encrypt "+oldKey)
	oldNode.start(endpoint(app.target()))
	rotatedNode.start(endpoint(app.target()))
	oldNode.postern("pause", "stripe")
	var events []event
	for i := range 20 {
		events = append(events, newEvent(fmt.Sprint("evt_", i)).forCustomer("cus_1"))
		[]*server{rotatedNode, oldNode}[i%2].accept(events[i])
	}

	// Only the old node runs, so it is the one to find the first event.
	rotatedNode.stop()
	oldNode.postern("resume", "stripe")
	oldNode.waitUntil("a held event", func() bool { return len(oldNode.list("--state", "held").Events) > 0 })
	rotatedNode.restart()
	for _, expected := range events {
		app.expect(expected)
	}
}
