package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

var (
	testQueue = event.QueueID{Endpoint: "shop", Target: event.DefaultTarget}
	start     = event.At(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	unlimited = store.ClaimOptions{Limit: 1000, Retries: 1000}
)

func getPartitionID(key uint64) event.PartitionID {
	return event.PartitionID{QueueID: testQueue, Key: key}
}

func putDelivery(s *Scheduler, key, seq uint64, schedule event.Schedule, now event.Time) {
	s.Apply([]event.QueueChange{{Partition: getPartitionID(key), Seq: seq, Schedule: schedule}}, now)
}

func removeDelivery(s *Scheduler, key, seq uint64, now event.Time) {
	s.Apply([]event.QueueChange{{Partition: getPartitionID(key), Seq: seq, Removed: true}}, now)
}

func claimSeqs(s *Scheduler, options store.ClaimOptions, now event.Time) (seqs []uint64) {
	leases, _ := s.Claim(testQueue, options, now)
	for _, lease := range leases {
		seqs = append(seqs, lease.Seq)
	}
	return seqs
}

func TestClaimLeasesEachHeadOnceOldestFirst(t *testing.T) {
	s := New()
	for seq, key := range []uint64{30, 10, 30, 20} {
		putDelivery(s, key, uint64(seq+1), event.Schedule{}, start)
	}
	assert.Equal(t, []uint64{1, 2, 4}, claimSeqs(s, unlimited, start))
	assert.Empty(t, claimSeqs(s, unlimited, start))
}

func TestALaterDeliveryBringsForwardOnlyAHeadThatIsNotStrict(t *testing.T) {
	s, due := New(), start.Add(time.Minute)
	putDelivery(s, 10, 1, event.Schedule{Due: due, IsRetry: true}, start)
	putDelivery(s, 20, 2, event.Schedule{Due: due, Strict: true}, start)
	leases, next := s.Claim(testQueue, unlimited, start)
	assert.Empty(t, leases)
	assert.Equal(t, due, next)

	putDelivery(s, 10, 3, event.Schedule{}, start)
	putDelivery(s, 20, 4, event.Schedule{}, start)

	assert.Equal(t, []uint64{1}, claimSeqs(s, unlimited, start))
	assert.Equal(t, []uint64{2}, claimSeqs(s, unlimited, due))
}

func TestAnExpiredLeaseIsStale(t *testing.T) {
	s := New()
	putDelivery(s, 10, 1, event.Schedule{}, start)
	leases, next := s.Claim(testQueue, store.ClaimOptions{Limit: 1, Duration: time.Minute}, start)
	require.Equal(t, start.Add(time.Minute), next)

	assert.Equal(t, []uint64{1}, claimSeqs(s, unlimited, next))
	assert.False(t, s.HasLease(getPartitionID(10), leases[0].ID))
	s.Release(getPartitionID(10), leases[0].ID, next)
	assert.Empty(t, claimSeqs(s, unlimited, next))
}

func TestALeaseOutlastsAReset(t *testing.T) {
	s := New()
	putDelivery(s, 10, 1, event.Schedule{}, start)
	leases, _ := s.Claim(testQueue, unlimited, start)

	s.Reset()
	putDelivery(s, 10, 1, event.Schedule{}, start)

	assert.Empty(t, claimSeqs(s, unlimited, start))
	s.Release(getPartitionID(10), leases[0].ID, start)
	assert.Equal(t, []uint64{1}, claimSeqs(s, unlimited, start))
}

func TestResumingAnEndpointNotifiesItsQueues(t *testing.T) {
	s, endpoint := New(), event.QueueID{Endpoint: testQueue.Endpoint}
	s.SetPaused(endpoint, true)
	putDelivery(s, 10, 1, event.Schedule{}, start)
	changed := s.Watch(testQueue)
	assert.Empty(t, claimSeqs(s, unlimited, start))

	s.SetPaused(endpoint, false)

	select {
	case <-changed:
	default:
		t.Error("the Watch channel is not closed")
	}
	assert.Equal(t, []uint64{1}, claimSeqs(s, unlimited, start))
}

func TestSettingTheClockBackDoesNotLengthenAWait(t *testing.T) {
	for name, claimTime := range map[string]event.Time{"not yet due": start, "due": start.Add(time.Minute)} {
		t.Run(name, func(t *testing.T) {
			s := New()
			putDelivery(s, 10, 1, event.Schedule{Due: start.Add(time.Minute), IsRetry: true}, start)
			require.Empty(t, claimSeqs(s, store.ClaimOptions{Limit: 1}, claimTime), "no retry may be claimed")

			assert.Equal(t, []uint64{1}, claimSeqs(s, unlimited, start.Add(-time.Hour)))
		})
	}
}

// Callers read the clock before they take the lock, so the times that the scheduler gets are not monotonic.
func TestRandomOperationsNeverLoseAPartition(t *testing.T) {
	for _, maxLag := range []int{0, 3} {
		t.Run(fmt.Sprint("maxLag=", maxLag), func(t *testing.T) {
			for seed := range uint64(2000) {
				checkRandomOperations(t, seed, maxLag)
			}
		})
	}
}

// checkRandomOperations compares a scheduler with a model. Each time lags by up to maxLag microseconds.
func checkRandomOperations(t *testing.T, seed uint64, maxLag int) {
	const keyCount = 3
	s, random, clock := New(), rand.New(rand.NewPCG(seed, 1)), start
	var members [keyCount][]uint64
	leases := map[uint64]Lease{}
	addLease := func(lease Lease) {
		require.NotContains(t, leases, lease.Key, "seed %d", seed)
		require.Equal(t, slices.Min(members[lease.Key]), lease.Seq, "seed %d", seed)
		leases[lease.Key] = lease
	}
	for range 40 {
		clock += event.Time(random.IntN(2))
		now, key := clock-event.Time(random.IntN(maxLag+1)), random.Uint64N(keyCount)
		seq := (1+random.Uint64N(3))*keyCount + key
		switch random.IntN(8) {
		case 0, 1, 2:
			due := []event.Time{0, now + 1, now + 3}[random.IntN(3)]
			schedule := event.Schedule{Due: due, Strict: random.IntN(3) == 0, IsRetry: random.IntN(2) == 0}
			putDelivery(s, key, seq, schedule, now)
			members[key] = append(members[key], seq)
		case 3:
			removeDelivery(s, key, seq, now)
			members[key] = slices.DeleteFunc(members[key], func(member uint64) bool { return member == seq })
		case 4:
			options := store.ClaimOptions{Limit: random.IntN(2), Retries: random.IntN(2), Newest: random.IntN(4) == 0}
			claimed, _ := s.Claim(testQueue, options, now)
			for _, lease := range claimed {
				addLease(lease)
			}
		case 5:
			if lease, ok := s.ClaimPartition(getPartitionID(key), now); ok {
				addLease(lease)
			}
		case 6:
			if _, ok := s.Advance(getPartitionID(key), leases[key].ID, now); !ok {
				delete(leases, key)
			}
		case 7:
			s.Release(getPartitionID(key), leases[key].ID, now)
			delete(leases, key)
		}
	}
	claimed, _ := s.Claim(testQueue, unlimited, clock.Add(time.Second))
	for _, lease := range claimed {
		addLease(lease)
	}
	for key, seqs := range members {
		if len(seqs) > 0 {
			require.Contains(t, leases, uint64(key), "seed %d: the partition cannot be claimed", seed)
		}
	}
}
