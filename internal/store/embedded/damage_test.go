package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

var trials = flag.Int("trials", 24, "the number of seeded trials in each test of damage")

// createPopulatedStore returns the files of a store with events in every state,
// as a kill and as a clean stop leave them, and its records.
func createPopulatedStore(t *testing.T) (killed, stopped string, expected []*event.Record) {
	killed, stopped = t.TempDir(), t.TempDir()
	f := storetest.NewFixture(t, opener(t.TempDir()))
	for round := range 3 {
		f.Restart() // which puts the last round in a table
		f.Fill(70, func(i int) sample {
			return sample{
				ID: fmt.Sprint(round, "-", i), Object: fmt.Sprint("o", round, i), Filtered: i%10 == 0,
				Body: bytes.Repeat(fmt.Append(nil, i, " "), 100),
			}
		})
		leases, _, err := f.Store.Claim(f.Ctx, storetest.Queue, store.ClaimOptions{Limit: 30})
		require.NoError(t, err)
		for i, lease := range leases {
			f.Conclude(lease, []event.State{event.Delivered, event.Delivered, event.Dead}[i%3])
		}
	}
	require.NoError(t, f.Store.Configure(f.Ctx, "other", func(s *store.Settings) { s.Paused = true }))
	expected = f.ExportAll()
	dir := f.Backend.(*Store).location.dir()
	copyStore(t, killed, dir)
	f.Restart(func() { copyStore(t, stopped, dir) })
	return killed, stopped, expected
}

// readStoreFiles leaves out the ballast, and most of the zeros at the end of Badger's logs.
func readStoreFiles(t *testing.T, dir string) map[string][]byte {
	names, err := fs.Glob(os.DirFS(dir), "*/*")
	require.NoError(t, err)
	files := map[string][]byte{}
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // a compaction has deleted it
		}
		require.NoError(t, err)
		if kind := filepath.Ext(name); kind == ".mem" || kind == ".vlog" {
			content = content[:min(len(content), len(bytes.TrimRight(content, "\x00"))+4096)]
		}
		files[name] = content
	}
	return files
}

// copyStore copies the files as of one moment. Badger may be compacting, so it reads them until two reads are equal.
func copyStore(t *testing.T, to, from string) {
	var previous map[string][]byte
	files := readStoreFiles(t, from)
	for !maps.EqualFunc(previous, files, bytes.Equal) {
		previous, files = files, readStoreFiles(t, from)
	}
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(to, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(to, name), content, 0o600))
	}
}

// damageFile damages one of the files that match a pattern, and says how.
func damageFile(t *testing.T, random *rand.Rand, pattern string, kinds int) string {
	names, err := filepath.Glob(pattern)
	require.NoError(t, err)
	name := names[random.IntN(len(names))]
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	switch kind, at := random.IntN(kinds), random.IntN(max(len(content), 1)); {
	case kind < 3 && len(content) > 0:
		content[at] ^= 1 << random.IntN(8)
		require.NoError(t, os.WriteFile(name, content, 0o600))
		return fmt.Sprint("flipped a bit of ", filepath.Base(name), " at ", at)
	case kind == 3:
		require.NoError(t, os.Truncate(name, int64(at)))
		return fmt.Sprint("cut ", filepath.Base(name), " at ", at)
	default:
		require.NoError(t, os.Remove(name))
		return "deleted " + filepath.Base(name)
	}
}

func newStoreWithoutBallast(dir string) *Store {
	eventStore := New(Options{Dir: dir, Logger: zap.NewNop()})
	eventStore.disk.measure = func(string) (int64, error) { return baseReserve + ballastSize/2, nil }
	return eventStore
}

// waitForRebuild returns once every block of the index can be read.
func waitForRebuild(f *storetest.Fixture) {
	f.Helper()
	require.Eventually(f, func() bool {
		return store.Each(f.Ctx, f.Store, store.Filter{}, func(*event.Event) error { return nil }) == nil
	}, time.Minute, time.Millisecond)
}

// openDamaged returns a store's records once it has finished any rebuild.
func openDamaged(t *testing.T, dir string) (*storetest.Fixture, []*event.Record) {
	f := storetest.NewFixture(t, func() store.Backend { return newStoreWithoutBallast(dir) })
	waitForRebuild(f)
	return f, f.ExportAll()
}

func TestDamageToTheIndexLosesNothing(t *testing.T) {
	t.Parallel()
	killed, stopped, expected := createPopulatedStore(t)
	for seed := range uint64(*trials) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			dir, random := t.TempDir(), rand.New(rand.NewPCG(seed, 1))
			copyStore(t, dir, []string{killed, stopped}[seed%2])
			t.Log(damageFile(t, random, filepath.Join(dir, "index", []string{"*", "0*", "*.sst"}[random.IntN(3)]), 5))
			f, got := openDamaged(t, dir)
			require.Equal(t, expected, got)
			leases, _, err := f.Store.Claim(f.Ctx, storetest.Queue, storetest.Everything)
			require.NoError(t, err)
			assert.Len(t, leases, 99)
			for _, record := range expected {
				found, err := f.Store.Find(f.Ctx, record.Event.Identity.IDs[0])
				require.NoError(t, err)
				require.Equal(t, record.Event.Seq, found.Event.Seq)
			}
			summaries, err := f.Store.Summarize(f.Ctx)
			require.NoError(t, err)
			assert.True(t, summaries["other"].Settings.Paused)
		})
	}
}

func TestAFlippedBitInASegmentAffectsOneEventAtMost(t *testing.T) {
	t.Parallel()
	killed, _, expected := createPopulatedStore(t)
	for seed := range uint64(*trials) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			dir := t.TempDir()
			copyStore(t, dir, killed)
			t.Log(damageFile(t, rand.New(rand.NewPCG(seed, 2)), filepath.Join(dir, "segments", "*"), 3))
			if seed%2 == 0 {
				require.NoError(t, os.RemoveAll(filepath.Join(dir, "index")))
			}
			f, got := openDamaged(t, dir)
			changed := slices.DeleteFunc(slices.Clone(expected), func(record *event.Record) bool {
				i := slices.IndexFunc(got, func(r *event.Record) bool { return r.Event.Seq == record.Event.Seq })
				return i >= 0 && assert.ObjectsAreEqual(record.Event, got[i].Event) &&
					assert.ObjectsAreEqual(record.Message, got[i].Message)
			})
			require.LessOrEqual(t, len(changed), 1)
			if len(changed) == 1 {
				assert.Regexp(t, "bodies cannot be read|records in the segments are damaged", f.Store.DescribeDamage())
			}
		})
	}
}

func TestADamagedRowGivesADeadEventThatCanBeShown(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := storetest.NewFixture(t, opener(dir))
	received := binary.BigEndian.AppendUint64(nil, uint64(f.Accept(sample{ID: "a"}).Received))
	f.Restart(func() {
		names, err := filepath.Glob(filepath.Join(dir, "segments", "*"))
		require.NoError(t, err)
		content, err := os.ReadFile(names[0])
		require.NoError(t, err)
		content[bytes.LastIndex(content, []byte(storetest.Endpoint))] ^= 0x80
		content[bytes.LastIndex(content, received)] ^= 0x40
		require.NoError(t, os.WriteFile(names[0], content, 0o600))
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "index")))
	})

	records := f.ExportAll()

	require.Len(t, records, 1)
	assert.Equal(t, event.Dead, storetest.State(records[0].Event))
	assert.True(t, utf8.ValidString(records[0].Event.Endpoint))
	assert.LessOrEqual(t, records[0].Event.Received, event.Now())
}

func TestARebuildIsReportedUntilItIsDismissed(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "a"}, sample{ID: "secret"})
	r.Update(2, storetest.Discard)
	r.Expire(0)
	r.Restart(func() { require.NoError(t, os.RemoveAll(filepath.Join(r.dir, "index"))) })
	r.waitUntilOpen()
	r.Claim("a")
	r.Admit(sample{ID: "secret"}, event.VerdictDuplicate)
	assert.False(t, r.containsText("body of secret"))
	r.Restart()
	assert.Contains(t, r.Store.DescribeDamage(), "rebuilt")
	require.NoError(t, os.RemoveAll(filepath.Join(r.dir, "damaged")))
	assert.Empty(t, r.Store.DescribeDamage())
}

func TestAStoreWhoseDirectoryIsEmptiedSaysSoAndStartsAfresh(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "a"})
	require.NoError(t, os.RemoveAll(r.dir))
	r.requireRefusal(sample{ID: "b"}, "deleted or replaced")
	r.waitUntilOpen()
	r.Accept(sample{ID: "b"})
	r.Claim("b")
	assert.Contains(t, r.Store.DescribeDamage(), "deleted or replaced")
}

func TestAWriteThatTimedOutBeforeItBeganIsDropped(t *testing.T) {
	r := newHarness(t)
	stalled, resume, first := make(chan struct{}), make(chan struct{}), make(chan error)
	stall := func(log *segmentlog.Log) error {
		close(stalled)
		<-resume
		return log.Sync()
	}
	r.sync.Store(&stall)
	go func() {
		_, err := r.Store.Admit(r.Ctx, sample{ID: "a"}.Arrival())
		first <- err
	}()
	<-stalled
	gone, cancel := context.WithCancel(r.Ctx)
	cancel()
	_, err := r.Store.Admit(gone, sample{ID: "b"}.Arrival())
	require.ErrorIs(t, err, store.ErrUnavailable)
	close(resume)
	require.NoError(t, <-first)
	r.Accept(sample{ID: "b"})
}
