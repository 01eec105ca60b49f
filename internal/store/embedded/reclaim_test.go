package embedded

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

func (r *harness) readFiles(pattern string) (contents [][]byte) {
	paths, err := filepath.Glob(filepath.Join(r.dir, pattern))
	require.NoError(r, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(r, err)
		contents = append(contents, content)
	}
	return contents
}

// containsText reports whether text is in any file of the store.
func (r *harness) containsText(text string) bool {
	return bytes.Contains(bytes.Join(r.readFiles("[is]*/*"), nil), []byte(text))
}

func (r *harness) measureSize(pattern string) int { return len(bytes.Join(r.readFiles(pattern), nil)) }

func TestAWaitingEventPinsNothing(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "dead"}, sample{ID: "pending"})
	r.Conclude(r.Claim("dead", "pending")[0], event.Dead)
	r.Fill(600, func(i int) sample {
		return sample{ID: fmt.Sprint(i), Filtered: true, Body: bytes.Repeat([]byte("expiring "), 400)}
	})
	require.Greater(t, r.measureSize("segments/*"), 2_000_000)

	r.Expire(event.DefaultKeep)
	assert.Less(t, r.measureSize("segments/*"), 250_000, "only rows are left")
	assert.False(t, r.containsText("expiring"))

	r.Restart()
	assert.Equal(t, "body of pending", string(r.Claim("pending")[0].Message.Body))
	assert.Equal(t, "reply to dead", string(r.Load(1).Replies[1]))
}

func TestADiscardedBodyAndItsRepliesAreErasedAmongLiveOnes(t *testing.T) {
	r := newHarness(t)
	before, secret := r.Accept(sample{ID: "before"}), r.Accept(sample{ID: "secret"})
	r.Conclude(r.Claim("before", "secret")[1], event.Dead)
	after := r.Accept(sample{ID: "after"})
	require.True(t, r.containsText("body of secret") && r.containsText("reply to secret"))

	r.Update(secret.Seq, storetest.Discard)
	r.Restart() // a crash before the sweep must not keep it
	r.Expire(0)
	assert.False(t, r.containsText("body of secret") || r.containsText("reply to secret"))
	assert.FileExists(t, r.getSegmentPath(1))
	assert.Equal(t, "body of before", string(r.Load(before.Seq).Message.Body))
	assert.Equal(t, "body of after", string(r.Load(after.Seq).Message.Body))
	r.Admit(sample{ID: "secret"}, event.VerdictDuplicate)
}

func TestAQuietIndexShrinks(t *testing.T) {
	r := newHarness(t)
	r.Fill(20_000, func(i int) sample { return sample{ID: fmt.Sprint("evt_old", i), Filtered: true} })
	r.Accept(sample{ID: "pending"})
	r.Restart()
	require.Greater(t, r.measureSize("index/*.sst"), 2_000_000)

	r.Expire(event.DefaultRemember)
	r.Expire(event.DefaultRemember + time.Minute)
	assert.Less(t, r.measureSize("index/*.sst"), 20_000)
	assert.False(t, r.containsText("evt_old"))
	r.Claim("pending")
}

func TestSweepsBesideTrafficLoseNothing(t *testing.T) {
	r := newHarness(t)
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
				if err := r.Store.Expire(r.Ctx, event.Now()); err != nil {
					<-stop
					stopped <- err
					return
				}
			}
		}
	}()
	for round := range 15 {
		events := r.Fill(100, func(i int) sample { return sample{ID: fmt.Sprint(round, "-", i), Filtered: i%(2+round%5) != 0} })
		for _, evt := range events {
			if storetest.State(evt) == event.Pending {
				require.Equal(t, "body of "+evt.ID, string(r.Load(evt.Seq).Message.Body))
			}
		}
	}
	close(stop)
	require.NoError(t, <-stopped)
	for _, record := range r.ExportAll() {
		if storetest.State(record.Event) == event.Pending {
			require.Equal(t, "body of "+record.Event.ID, string(record.Message.Body))
		}
	}
}
