package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/internal/store/internal/groupcommit"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

type sample = storetest.Sample

// A harness is a store whose directory, disk and commits a test can tamper with.
type harness struct {
	*storetest.Fixture
	dir  string
	free atomic.Int64
	// sync, if set, replaces the next one.
	sync   atomic.Pointer[func(*segmentlog.Log) error]
	opened chan struct{}
}

func newHarness(t *testing.T) *harness {
	t.Parallel()
	r := &harness{dir: filepath.Join(t.TempDir(), "store"), opened: make(chan struct{}, 16)}
	r.free.Store(1 << 40)
	core, _ := observer.New(zap.InfoLevel)
	log := zap.New(core, zap.Hooks(func(entry zapcore.Entry) error {
		if entry.Message == "store is open" {
			r.opened <- struct{}{}
		}
		return nil
	}))
	r.Fixture = storetest.NewFixture(t, func() store.Backend {
		eventStore := New(Options{Dir: r.dir, Logger: log})
		eventStore.disk.measure = func(string) (int64, error) {
			if _, err := os.Stat(eventStore.disk.ballastPath()); err == nil {
				return r.free.Load(), nil
			}
			return r.free.Load() + ballastSize, nil
		}
		eventStore.syncLog = func(log *segmentlog.Log) error {
			if replacement := r.sync.Swap(nil); replacement != nil {
				return (*replacement)(log)
			}
			return log.Sync()
		}
		return eventStore
	})
	r.waitUntilOpen()
	return r
}

func (r *harness) waitUntilOpen() {
	r.Helper()
	select {
	case <-r.opened:
	case <-time.After(time.Minute):
		r.Fatal("the store did not open")
	}
}

func (r *harness) requireRefusal(s sample, cause string) {
	r.Helper()
	_, err := r.Store.Admit(r.Ctx, s.Arrival())
	require.ErrorIs(r, err, store.ErrUnavailable)
	require.ErrorContains(r, err, cause)
}

func (r *harness) getSegmentPath(id uint32) string {
	log, err := segmentlog.Open(filepath.Join(r.dir, "segments"))
	require.NoError(r, err)
	return log.Path(id)
}

// getDatabase returns the open database.
func (r *harness) getDatabase() (db *database) {
	require.NoError(r, r.Backend.(*Store).view(r.Ctx, func(open *database) error {
		db = open
		return nil
	}))
	return db
}

func TestEmptyLogFilesLeftByAKill(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "a"})
	r.Restart(func() {
		for _, name := range []string{"index/00007.mem", "index/00008.mem", "index/000009.vlog"} {
			require.NoError(t, os.WriteFile(filepath.Join(r.dir, name), nil, 0o600))
		}
		require.NoError(t, os.WriteFile(r.getSegmentPath(2), nil, 0o600))
	})
	r.Accept(sample{ID: "b"})
	r.Claim("a", "b")
	r.Expire(0)
	assert.NoFileExists(t, r.getSegmentPath(2))
}

func TestATornTailIsIgnoredAndErased(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "a"})
	r.Restart(func() {
		content, err := os.ReadFile(r.getSegmentPath(1))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(r.getSegmentPath(1), append(content, "half a body"...), 0o600))
	})
	r.Accept(sample{ID: "b"})
	r.Expire(0)
	assert.False(t, r.containsText("half a body"))
	assert.Equal(t, "body of a", string(r.Claim("a", "b")[0].Message.Body))
}

func TestADamagedRecordIsNeverHandedOut(t *testing.T) {
	for cause, damage := range map[string]func(path string, content []byte) error{
		"checksum": func(path string, content []byte) error {
			content[bytes.Index(content, []byte("body of a"))] ^= 1
			return os.WriteFile(path, content, 0o600)
		},
		"cut short": func(path string, content []byte) error {
			return os.Truncate(path, int64(bytes.Index(content, []byte("body of a"))))
		},
		"missing": func(path string, _ []byte) error { return os.Remove(path) },
	} {
		t.Run(cause, func(t *testing.T) {
			r := newHarness(t)
			r.Accept(sample{ID: "a"})
			r.Restart(func() {
				content, err := os.ReadFile(r.getSegmentPath(1))
				require.NoError(t, err)
				require.NoError(t, damage(r.getSegmentPath(1), content))
			})
			r.Accept(sample{ID: "b"})
			r.Expire(0)
			leases := r.Claim("a", "b")
			assert.Nil(t, leases[0].Message)
			assert.Contains(t, leases[0].Damage, cause)
			assert.Equal(t, "body of b", string(leases[1].Message.Body))
			assert.NotEmpty(t, r.Store.DescribeDamage())
		})
	}
}

func TestAfterAFailedCommitNothingIsAnsweredUntilAReopen(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "leased", Customer: "a"}, sample{ID: "behind", Customer: "a"})
	lease := r.Claim("leased")[0]

	// As when the sync fails: the entries are visible, but may not be durable.
	visibleButFailed := func(log *segmentlog.Log) error { return errors.Join(log.Sync(), errors.New("input/output error")) }
	r.sync.Store(&visibleButFailed)
	r.requireRefusal(sample{ID: "a"}, "input/output error")
	for {
		admission, err := r.Store.Admit(r.Ctx, sample{ID: "a"}.Arrival())
		if err == nil {
			assert.Len(t, r.opened, 1, "a duplicate was acknowledged before the store was reopened")
			assert.Equal(t, event.VerdictDuplicate, admission.Verdict)
			break
		}
		require.ErrorIs(t, err, store.ErrUnavailable)
	}

	r.Claim("a")
	r.Conclude(lease, event.Delivered)
	r.Claim("behind")
}

func TestAFailedSegmentWriteRemembersNothing(t *testing.T) {
	r := newHarness(t)
	fail := func(log *segmentlog.Log) error {
		// The copy keeps the active segment, so that its Sync writes to a closed file.
		stale := *log
		return errors.Join(log.Seal(), stale.Sync())
	}
	r.sync.Store(&fail)
	r.requireRefusal(sample{ID: "a"}, "closed")
	r.waitUntilOpen()
	r.Accept(sample{ID: "a"})
}

func TestAStalledDiskMakesTheStoreBusy(t *testing.T) {
	r := newHarness(t)
	stalled, resume := make(chan struct{}), make(chan struct{})
	stall := func(log *segmentlog.Log) error {
		close(stalled)
		<-resume
		return log.Sync()
	}
	r.sync.Store(&stall)
	results := make(chan error)
	admit := func() {
		_, err := r.Store.Admit(r.Ctx, sample{ID: "a"}.Arrival())
		results <- err
	}
	go admit()
	<-stalled
	eventStore := r.Backend.(*Store)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	idle := slices.Repeat([]write{{stage: func(*batch) error { return nil }}}, groupcommit.MaxWaiting)
	require.ErrorIs(t, eventStore.writes.Submit(gone, idle...), context.Canceled)
	go admit()
	require.ErrorIs(t, <-results, store.ErrBusy)
	close(resume)
	require.NoError(t, <-results)
}

func TestALowDiskStopsIntakeAndNothingElse(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "a"})
	r.free.Store(baseReserve - 1)
	r.requireRefusal(sample{ID: "b"}, "min_free_disk")
	_, err := r.Store.Reserve(r.Ctx, sample{ID: "b"}.Arrival().Event)
	require.ErrorIs(t, err, store.ErrUnavailable)

	r.Restart()
	r.Conclude(r.Claim("a")[0], event.Delivered)
	r.Backend.(*Store).SetMinFree(LowestMinFree)
	r.Accept(sample{ID: "b"})
}

func TestIntakeLeavesRoomToRecordABacklog(t *testing.T) {
	r := newHarness(t)
	r.Fill(100, func(i int) sample { return sample{ID: fmt.Sprint(i), Targets: []string{"a", "b"}} })

	r.free.Store(baseReserve + 199*bytesPerResult)
	r.requireRefusal(sample{ID: "more"}, "min_free_disk")
	r.Restart()
	r.requireRefusal(sample{ID: "more"}, "min_free_disk")
}

func TestAFullDiskCostsTheBallastAndThenTheStoreWaits(t *testing.T) {
	r := newHarness(t)
	ballast := filepath.Join(r.dir, "ballast")
	require.FileExists(t, ballast)
	r.Accept(sample{ID: "a"}, sample{ID: "b"})
	leases := r.Claim("a", "b")

	r.free.Store(0)
	r.Conclude(leases[0], event.Delivered)
	require.NoFileExists(t, ballast)

	r.free.Store(-ballastSize)
	_, err := r.Store.Settle(r.Ctx, leases[1], store.Settlement{})
	require.ErrorContains(t, err, "the disk is full")

	r.free.Store(0)
	r.Restart(func() { r.free.Store(-ballastSize) })
	r.requireRefusal(sample{ID: "c"}, "the disk is full")
	r.free.Store(1 << 40)
	r.waitUntilOpen()
	r.Claim("b")
	assert.FileExists(t, ballast)
}

func TestASecondStoreWaitsForTheFirst(t *testing.T) {
	r := newHarness(t)
	second := storetest.NewFixture(t, opener(r.dir))
	_, err := second.Store.Summarize(r.Ctx)
	require.ErrorContains(t, err, "another process is using this store")
	r.Accept(sample{ID: "a"})
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	r := newHarness(t)
	r.Restart(func() {
		db, err := badger.Open(badger.DefaultOptions(filepath.Join(r.dir, "index")).
			WithLogger(nil).WithCompression(options.None).WithMemTableSize(4 << 20).WithValueThreshold(1 << 10))
		require.NoError(t, err)
		value := []byte{index.Format + 1} // the CBOR of a small integer
		value = binary.BigEndian.AppendUint32(value, crc32.Checksum(value, crc32.MakeTable(crc32.Castagnoli)))
		require.NoError(t, db.Update(func(txn *badger.Txn) error { return txn.Set([]byte("!format"), value) }))
		require.NoError(t, db.Close())
	})
	r.requireRefusal(sample{ID: "a"}, "run the release that wrote it")
}

func TestFilesAreTheOwnersAlone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes")
	}
	r := newHarness(t)
	r.Accept(sample{ID: "a"})
	check := func() {
		require.NoError(t, filepath.Walk(r.dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				assert.Zero(t, info.Mode().Perm()&0o077, path)
			}
			return err
		}))
	}
	check()
	r.Restart(check)
}
