package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type restoreOutcome struct{ Added, Known int }

// restoreFromPipe runs `caddy postern restore --json` with the backup on its standard input.
func (s *server) restoreFromPipe(backup string) (output string, err error) {
	s.t.Helper()
	path, err := binary()
	require.NoError(s.t, err)
	cmd := exec.CommandContext(newTimeoutContext(s.t), path, "postern", "restore", "--json", "--address", s.Admin)
	cmd.Stdin = strings.NewReader(backup)
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

// A backupRoute takes a backup of from, and returns the way to restore it.
type backupRoute func(t *testing.T, from *server) (restore func(into *server) restoreOutcome)

func throughFile(t *testing.T, from *server) func(*server) restoreOutcome {
	file := filepath.Join(t.TempDir(), "inbox.backup")
	from.postern("backup", file)
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	return func(into *server) restoreOutcome { return posternJSON[restoreOutcome](into, "restore", file) }
}

func throughPipes(t *testing.T, from *server) func(*server) restoreOutcome {
	backup := from.postern("backup")
	return func(into *server) restoreOutcome {
		output, err := into.restoreFromPipe(backup)
		require.NoError(t, err, output)
		return decodeJSON[restoreOutcome](t, output)
	}
}

func TestBackupUnderTrafficRestoresIntoAnotherServer(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]backupRoute{"file": throughFile, "pipes": throughPipes} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, oldApp := startQueue(t)
			delivered, pending := newEvent("evt_delivered"), newEvent("evt_pending")
			old.accept(delivered)
			oldApp.expect(delivered)
			old.awaitDelivered(delivered)
			old.postern("pause", "stripe")
			old.accept(pending)

			done, traffic := make(chan struct{}), make(chan []event, 1)
			go func() { traffic <- sendUntilClosed(t, old, pending.customer, done) }()
			stop := sync.OnceValue(func() []event {
				close(done)
				return <-traffic
			})
			defer stop()
			old.logged(match{"msg": "event received", "event_id": "evt_" + pending.customer + "_1"})
			restore := route(t, old)
			sent := stop()

			s, app := startQueue(t)
			outcome := restore(s)
			require.GreaterOrEqual(t, outcome.Added, 4, "all that was acknowledged before the backup")
			assert.Zero(t, outcome.Known)
			status := s.statusOf("stripe")
			assert.True(t, status.Paused)
			assert.Equal(t, outcome.Added-1, status.Counts["pending"])
			s.expect(duplicate, delivered.request())
			s.expect(duplicate, pending.request())
			assert.Empty(t, app.arrivals)

			// The traffic is there up to some moment, in order and with no gap.
			s.postern("resume", "stripe")
			app.expect(pending)
			for _, e := range sent[:outcome.Added-2] {
				app.expect(e)
			}
			assert.Equal(t, restoreOutcome{Known: outcome.Added}, restore(s))
			s.postern("resume", "stripe") // a restore brings the backup's pause each time
			s.expectNothingMore(app)
		})
	}
}

func TestCutOffBackupIsRefusedWhole(t *testing.T) {
	t.Parallel()
	old := startStill(t)
	const events = 20
	for i := range events {
		old.accept(newEvent(fmt.Sprint("evt_", i)))
	}
	whole := old.postern("backup")
	s, _ := startQueue(t)
	const message = "nothing was restored: not a whole Postern backup: it is cut off"
	// A backup ends with a length of zero and a SHA-256.
	const trailer = 4 + 32

	for _, length := range []int{0, 10, len(whole) / 2, len(whole) - trailer, len(whole) - 1} {
		cut := whole[:length]
		assert.Contains(
			t,
			s.posternFails("restore", writeFile(t, t.TempDir(), "cut.backup", cut)).Stderr,
			message,
			length,
		)

		output, err := s.restoreFromPipe(cut)
		require.Error(t, err, length)
		assert.Contains(t, output, message, length)

		// The command checks the stream itself, which would hide a server that did not.
		a := s.postToAdmin("/postern/restore", cut)
		assert.Equal(t, http.StatusBadRequest, a.code, length)
		assert.Contains(t, a.body, message, length)
	}
	assert.Empty(t, s.list().Events)
	assert.False(t, s.statusOf("stripe").Paused)

	assert.Equal(
		t,
		restoreOutcome{Added: events},
		decodeJSON[restoreOutcome](t, s.postToAdmin("/postern/restore", whole).body),
	)
}

func (s *server) postToAdmin(path, body string) answer {
	s.t.Helper()
	req, err := http.NewRequestWithContext(
		newTimeoutContext(s.t),
		http.MethodPost,
		"http://"+s.Admin+path,
		strings.NewReader(body),
	)
	require.NoError(s.t, err)
	response, err := client.Do(req)
	require.NoError(s.t, err)
	defer response.Body.Close()
	return readAnswer(response)
}
