package embedded

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

// blockFlushes makes each write to the index fail, as on a full disk, until unblock is called.
// It must be called before the first write to the open database, while the flusher is idle.
func (r *harness) blockFlushes() (unblock func()) {
	var isUnblocked atomic.Bool
	r.getDatabase().index.PrepareWrite = func() error {
		if isUnblocked.Load() {
			return nil
		}
		return errDiskFull
	}
	return func() { isUnblocked.Store(true) }
}

// A storeContents is all that must outlast a crash.
type storeContents struct {
	Records  []*event.Record
	Values   map[string][]byte
	SeqByKey map[dedupe.Key]uint64
	Counts   store.Counts
	// Heads has the Seq of each partition's head.
	Heads map[event.PartitionID]uint64
}

func readContents(f *storetest.Fixture) storeContents {
	contents := storeContents{SeqByKey: map[dedupe.Key]uint64{}, Heads: map[event.PartitionID]uint64{}}
	var err error
	contents.Values, err = f.Store.ListValues(f.Ctx, "")
	require.NoError(f, err)
	contents.Counts, err = f.Store.Count(f.Ctx)
	require.NoError(f, err)
	for _, exported := range f.ExportAll() {
		record := f.Load(exported.Event.Seq) // an encrypted store seals each export with a new nonce
		contents.Records = append(contents.Records, record)
		e := record.Event
		// A duplicate that changes nothing else is not written to the log.
		e.Copies, e.History = 0, nil
		for _, key := range e.Entry().Keys() {
			if found, err := f.Store.Find(f.Ctx, key); err == nil {
				contents.SeqByKey[key] = found.Event.Seq
			}
		}
		for i := range e.Deliveries {
			partition := e.Partition(&e.Deliveries[i])
			status, err := f.Store.GetPartitionStatus(f.Ctx, partition)
			require.NoError(f, err)
			contents.Heads[partition] = status.Head
		}
	}
	return contents
}

// runRandomWrites makes count writes of every kind, and leaves no lease. IDs repeat, so some arrivals are duplicates.
func runRandomWrites(f *storetest.Fixture, random *rand.Rand, count int) {
	targets := []string{event.DefaultTarget, "billing"}
	for range count {
		number := random.IntN(60)
		switch kind := random.IntN(10); {
		case kind < 5:
			_, err := f.Store.Admit(f.Ctx, sample{
				ID: fmt.Sprint("evt_", number), Object: fmt.Sprint("obj_", number),
				Customer: fmt.Sprint("cus_", number%7), Filtered: random.IntN(8) == 0, Targets: targets[:1+number%2],
			}.Arrival())
			require.NoError(f, err)
		case kind < 8:
			queue := event.QueueID{Endpoint: storetest.Endpoint, Target: targets[number%2]}
			leases, _, err := f.Store.Claim(f.Ctx, queue, store.ClaimOptions{Limit: 1, Retries: 1})
			require.NoError(f, err)
			for _, lease := range leases {
				f.Conclude(lease, []event.State{event.Delivered, event.Delivered, event.Dead}[random.IntN(3)])
			}
		case kind < 9:
			isDiscard := random.IntN(2) == 0
			f.Update(uint64(number), func(e *event.Event) {
				if e.Skipped != nil || !e.HasBody {
					return
				}
				if isDiscard {
					step := event.Step{At: storetest.Epoch, Kind: event.StepDiscard}
					e.Discard([]*event.Delivery{&e.Deliveries[0]}, step)
				} else {
					e.Deliveries[0].Requeue(event.Step{At: storetest.Epoch, Kind: event.StepReplay})
				}
			})
		default:
			value := bytes.Repeat([]byte{'v'}, random.IntN(3))
			require.NoError(f, store.SetValue(f.Ctx, f.Store, fmt.Sprint("key", number%5), value))
		}
	}
}

func TestACopyTakenBeforeTheIndexIsFlushedHasEveryAcknowledgedWrite(t *testing.T) {
	for seed := range uint64(max(*trials/4, 1)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newHarness(t), rand.New(rand.NewPCG(seed, 3))
			runRandomWrites(r.Fixture, random, 100*int(seed%2))
			r.Restart()
			defer r.blockFlushes()()
			runRandomWrites(r.Fixture, random, 100)
			if seed%3 > 0 {
				// The sweep moves and erases records that the stored index still refers to.
				r.Expire(0)
				runRandomWrites(r.Fixture, random, 50)
			}
			require.ErrorIs(t, r.getDatabase().index.Flush(), errDiskFull, "the index must be behind the log")
			expected := readContents(r.Fixture)

			for _, hasIndex := range []bool{true, false} {
				dir := t.TempDir()
				copyStore(t, dir, r.dir)
				if !hasIndex {
					require.NoError(t, os.RemoveAll(filepath.Join(dir, "index")))
				}
				copied, records := openDamaged(t, dir)
				require.Equal(t, expected, readContents(copied), "hasIndex=%t", hasIndex)
				assert.Equal(t, hasIndex, copied.Store.DescribeDamage() == "", copied.Store.DescribeDamage())
				assert.Greater(t, copied.Accept(sample{ID: "new"}).Seq, records[len(records)-1].Event.Seq)
			}
		})
	}
}

func TestRandomWritesAndSweepsSurviveARebuild(t *testing.T) {
	for seed := range uint64(max(*trials/6, 1)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newHarness(t), rand.New(rand.NewPCG(seed, 4))
			for range 5 {
				runRandomWrites(r.Fixture, random, 60)
				r.Expire([]time.Duration{0, event.DefaultKeep, event.DefaultRemember}[random.IntN(3)])
				if random.IntN(2) == 0 {
					r.Restart()
				}
			}
			expected := readContents(r.Fixture)
			require.Empty(t, r.Store.DescribeDamage())

			r.Restart(func() { require.NoError(t, os.RemoveAll(filepath.Join(r.dir, "index"))) })

			waitForRebuild(r.Fixture)
			require.Equal(t, expected, readContents(r.Fixture))
		})
	}
}

func TestACrashBetweenTheTransactionsOfAFlushLosesNothing(t *testing.T) {
	r, random := newHarness(t), rand.New(rand.NewPCG(1, 5))
	runRandomWrites(r.Fixture, random, 100)
	r.Restart()
	var isCopying atomic.Bool
	var copies []string
	db := r.getDatabase()
	db.index.PrepareWrite = func() error {
		if !isCopying.Load() {
			return errDiskFull
		}
		copies = append(copies, t.TempDir())
		copyStore(t, copies[len(copies)-1], r.dir)
		return nil
	}
	// These rows need several transactions, and still fit in one memtable, so no file changes during a copy.
	r.Fill(300, func(i int) sample { return sample{ID: fmt.Sprintf("%05000d", i), Customer: "cus_1"} })
	runRandomWrites(r.Fixture, random, 100)
	expected := readContents(r.Fixture)

	isCopying.Store(true)
	require.NoError(t, db.index.Flush())
	isCopying.Store(false)

	require.Greater(t, len(copies), 3)
	for _, dir := range copies {
		copied, _ := openDamaged(t, dir)
		require.Equal(t, expected, readContents(copied))
		copied.Restart()
		require.Equal(t, expected, readContents(copied))
		found, err := copied.Store.List(copied.Ctx, store.Filter{ID: fmt.Sprintf("%05000d", 299)}, 10)
		require.NoError(t, err)
		assert.Len(t, found, 1)
		assert.Empty(t, copied.Store.DescribeDamage())
	}
}

// Each block has a class for every endpoint, so a change to one row in each rewrites about a megabyte of blocks.
func TestAnIndexWriteOfAnySizeSucceeds(t *testing.T) {
	const endpointCount, eventCount = 250, 25_000
	r := newHarness(t)
	getEndpoint := func(i int) string { return fmt.Sprintf("endpoint-%021d", i%endpointCount) }
	for first := 0; first < eventCount; first += 1000 {
		// Import keeps the order, which concurrent senders would not.
		records := make([]*event.Record, 1000)
		for i := range records {
			arrival := sample{ID: fmt.Sprint(first + i), Endpoint: getEndpoint(i)}.Arrival()
			arrival.Event.HasBody = true
			records[i] = &event.Record{Event: arrival.Event, Message: arrival.Message}
		}
		r.Import(records, len(records))
	}
	var seqs []uint64
	for seq := uint64(1); seq <= eventCount; seq += endpointCount {
		seqs = append(seqs, seq)
	}
	r.Restart()
	var transactionCount atomic.Int64
	db := r.getDatabase()
	db.index.PrepareWrite = func() error {
		transactionCount.Add(1)
		return nil
	}

	require.NoError(t, r.Store.Update(r.Ctx, seqs, func(e *event.Event) bool {
		e.Deliveries[0].Conclude(event.Dead, "", storetest.Epoch)
		return true
	}))
	require.NoError(t, db.index.Flush())

	// A flush that fits in one transaction has a second for its checkpoint.
	require.Greater(t, transactionCount.Load(), int64(2), "the write must exceed Badger's limit on a transaction")
	checkCounts := func() {
		summaries, err := r.Store.Summarize(r.Ctx)
		require.NoError(t, err)
		require.Len(t, summaries, endpointCount)
		assert.Equal(t, map[event.State]int{event.Dead: len(seqs)}, summaries[getEndpoint(0)].Counts)
		for i := 1; i < endpointCount; i++ {
			require.Equal(t, map[event.State]int{event.Pending: len(seqs)}, summaries[getEndpoint(i)].Counts)
		}
		dead, err := r.Store.List(r.Ctx, store.Filter{State: event.Dead}, eventCount)
		require.NoError(t, err)
		assert.Len(t, dead, len(seqs))
	}
	checkCounts()
	r.Restart()
	checkCounts()
	assert.Empty(t, r.Store.DescribeDamage())
	r.Restart(func() { require.NoError(t, os.RemoveAll(filepath.Join(r.dir, "index"))) })
	waitForRebuild(r.Fixture)
	checkCounts()
}

// Badger refuses a key of more than 65,000 bytes.
func TestAnOversizedValueKeyDoesNotStopTheIndex(t *testing.T) {
	r := newHarness(t)
	_ = store.SetValue(r.Ctx, r.Store, strings.Repeat("k", 70_000), []byte("value")) // a refusal is correct too
	r.Accept(sample{ID: "a"})
	require.NoError(t, r.getDatabase().index.Flush())
}

func TestAPanicInACallbackFailsOnlyItsOwnWrite(t *testing.T) {
	r := newHarness(t)
	first := r.Accept(sample{ID: "a"})
	lease := r.Claim("a")[0]
	db, expected := r.getDatabase(), r.ExportAll()

	err := r.Store.Update(r.Ctx, []uint64{first.Seq}, func(e *event.Event) bool {
		storetest.Discard(e)
		panic("in Update")
	})
	require.ErrorContains(t, err, "in Update")
	err = r.Store.UpdateValue(r.Ctx, "key", func([]byte) []byte { panic("in UpdateValue") })
	require.ErrorContains(t, err, "in UpdateValue")
	_, err = r.Store.Settle(r.Ctx, lease, store.Settlement{Change: func(_ *event.Event, delivery *event.Delivery) {
		delivery.Conclude(event.Delivered, "", storetest.Epoch)
		panic("in Settle")
	}})
	require.ErrorContains(t, err, "in Settle")

	assert.Same(t, db, r.getDatabase(), "the database was reopened")
	assert.Equal(t, expected, r.ExportAll())
	r.Accept(sample{ID: "b"})
	r.Conclude(lease, event.Delivered)
	r.Restart()
	r.Claim("b")
}

func TestAPanicAfterStagingReopensTheStore(t *testing.T) {
	r := newHarness(t)
	r.Accept(sample{ID: "a"})

	err := r.Backend.(*Store).writes.Submit(r.Ctx, write{stage: func(b *batch) error {
		b.putValue("key", []byte("value"))
		panic("after staging")
	}})

	require.ErrorIs(t, err, store.ErrUnavailable)
	r.waitUntilOpen()
	r.Accept(sample{ID: "b"})
	r.Claim("a", "b")
}

func TestAPanicInAFlushReopensTheStore(t *testing.T) {
	r := newHarness(t)
	r.getDatabase().index.PrepareWrite = func() error { panic("in a flush") }

	r.Accept(sample{ID: "a"})

	r.waitUntilOpen()
	r.Claim("a")
}

func TestALostTailThatTheIndexLacksIsReported(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"truncated": func(path string) error { return os.Truncate(path, 0) },
		"deleted":   os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			r := newHarness(t)
			r.Accept(sample{ID: "indexed"})
			r.Restart()
			defer r.blockFlushes()()
			r.Accept(sample{ID: "unindexed"})
			dir := t.TempDir()
			copyStore(t, dir, r.dir)
			logEnd, err := os.ReadFile(filepath.Join(r.dir, "log-end"))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, "log-end"), logEnd, 0o600))
			segments, err := filepath.Glob(filepath.Join(dir, "segments", "*"))
			require.NoError(t, err)
			require.NoError(t, damage(segments[len(segments)-1]))

			copied, _ := openDamaged(t, dir)
			assert.Contains(t, copied.Store.DescribeDamage(), "has lost data that was synced")
		})
	}
}
