package modeltest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

// year separates every due time from the present, so that the real clock decides no result.
const year = 365 * 24 * time.Hour

// A replica is one backend in a comparison. Seqs differ between backends, so results name events by ID.
type replica struct {
	*storetest.Fixture
	seqByID map[string]uint64
	// leases has the same partitions in the same order in every replica.
	leases []*store.Lease
}

// A comparison gives both backends the same operations, and requires the same results.
type comparison struct {
	*journal
	random             *rand.Rand
	now                event.Time
	embedded, postgres *replica
	// endpoint is the present name of the only endpoint.
	endpoint string
	eventIDs []string
}

func newComparison(t *testing.T, seed uint64) *comparison {
	t.Parallel()
	c := &comparison{
		journal: &journal{t: t, began: time.Now()}, random: rand.New(rand.NewPCG(seed, 0)),
		now: event.Now(), endpoint: endpointName,
		embedded: &replica{Fixture: startStore(t, &dataDirectory{t, t.TempDir()}), seqByID: map[string]uint64{}},
		postgres: &replica{Fixture: startStore(t, newDatabase(t)), seqByID: map[string]uint64{}},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n", c.journal)
		}
	})
	c.declare(endpointName, "")
	return c
}

// compare runs operation on both backends, and returns the result that they agree on.
func (c *comparison) compare(description string, operation func(*replica) []string) []string {
	c.t.Helper()
	embeddedResult, postgresResult := operation(c.embedded), operation(c.postgres)
	c.notef("%s: %v", description, embeddedResult)
	require.Equal(c.t, embeddedResult, postgresResult, "%s: embedded is expected, PostgreSQL is actual", description)
	return embeddedResult
}

func (c *comparison) chooseTarget() string {
	return pick(c.random, []string{event.DefaultTarget, event.DefaultTarget, billing})
}

func (c *comparison) chooseBool() bool { return c.random.IntN(2) == 0 }

// newSchedule returns one that is due this many years from now, which may be negative. Zero is at once.
func (c *comparison) newSchedule(years int, isStrict bool) (retry event.Retry) {
	if years != 0 {
		const wait = 5 * year
		retry.Schedule(c.now.Add(time.Duration(years)*year-wait), wait, isStrict)
	}
	return retry
}

func (c *comparison) admit(endpoint, orderKey string, delayYears int) {
	id := fmt.Sprint("evt_", len(c.eventIDs)+1)
	c.eventIDs = append(c.eventIDs, id)
	description := fmt.Sprintf("admit %s at %s, order key %q, due in %d years", id, endpoint, orderKey, delayYears)
	c.compare(description, func(r *replica) []string {
		targets := []string{event.DefaultTarget, billing}
		arrival := storetest.Sample{ID: id, Endpoint: endpoint, Customer: orderKey, Targets: targets}.Arrival()
		for i := range arrival.Event.Deliveries {
			arrival.Event.Deliveries[i].Retry = c.newSchedule(delayYears, true)
		}
		admission, err := r.Store.Admit(r.Ctx, arrival)
		require.NoError(r, err)
		r.seqByID[id] = admission.Event.Seq
		return []string{string(admission.Verdict), admission.Event.Endpoint}
	})
}

func (c *comparison) admitRandomAt(endpoint string) {
	orderKey := pick(c.random, []string{"", "cus_a", "cus_a", "cus_b", "cus_c"})
	c.admit(endpoint, orderKey, pick(c.random, []int{0, 0, 0, 0, 0, -1, -2, 1}))
}

func (c *comparison) admitRandom() { c.admitRandomAt(c.endpoint) }

// requireHead checks the contract itself, which both backends could break alike.
func (c *comparison) requireHead(r *replica, lease *store.Lease) {
	require.Equal(r, "body of "+lease.Event.ID, string(lease.Message.Body))
	require.Equal(r, c.endpoint, lease.Event.Endpoint)
	retry := lease.Delivery().Retry
	require.False(r, retry.Strict && retry.Due > c.now, "%s was leased before its strict due time", lease.Event.ID)
	older, err := r.Store.List(r.Ctx, store.Filter{Endpoint: c.endpoint, Before: lease.Event.Seq}, len(c.eventIDs))
	require.NoError(r, err)
	for _, e := range older {
		delivery := e.Delivery(lease.Partition.Target)
		isAhead := delivery.Queued() && e.Partition(delivery).Key == lease.Partition.Key
		require.False(r, isAhead, "%s was leased before %s", lease.Event.ID, e.ID)
	}
}

// claim sets options.After to the Seq of the event afterID, unless that is empty.
func (c *comparison) claim(target string, options store.ClaimOptions, afterID string) []string {
	return c.compare(fmt.Sprintf("claim %s %+v after %q", target, options, afterID), func(r *replica) (ids []string) {
		options.After = r.seqByID[afterID]
		leases, _, err := r.Store.Claim(r.Ctx, event.QueueID{Endpoint: c.endpoint, Target: target}, options)
		require.NoError(r, err)
		slices.SortFunc(leases, func(a, b *store.Lease) int { return cmp.Compare(a.Event.Seq, b.Event.Seq) })
		for _, lease := range leases {
			c.requireHead(r, lease)
			ids = append(ids, lease.Event.ID)
		}
		r.leases = append(r.leases, leases...)
		return ids
	})
}

func (c *comparison) claimRandom() {
	options := store.ClaimOptions{Limit: 1 + c.random.IntN(4), Retries: c.random.IntN(3), RetriesLast: c.chooseBool()}
	var afterID string
	if c.random.IntN(5) == 0 {
		afterID, options.Newest = pick(c.random, c.eventIDs), c.chooseBool()
	}
	c.claim(c.chooseTarget(), options, afterID)
}

// useLease gives use the lease at index. use returns the lease that is held afterwards, or nil.
func (c *comparison) useLease(index int, description string, use func(*replica, *store.Lease) *store.Lease) []string {
	leased := c.embedded.leases[index]
	description = fmt.Sprintf("%s to %s: %s", leased.Event.ID, leased.Partition.Target, description)
	return c.compare(description, func(r *replica) []string {
		next := use(r, r.leases[index])
		if next == nil {
			r.leases = slices.Delete(r.leases, index, index+1)
			return nil
		}
		r.leases[index] = next
		return []string{next.Event.ID}
	})
}

func (c *comparison) advance(index int) []string {
	return c.useLease(index, "advance", func(r *replica, lease *store.Lease) *store.Lease {
		advanced, err := r.Store.Advance(r.Ctx, lease)
		require.NoError(r, err)
		if !advanced {
			return nil
		}
		return lease
	})
}

func (c *comparison) settle(index int, outcome string, settlement store.Settlement) []string {
	description := fmt.Sprintf("%s, KeepLease %t, ClaimNext %t", outcome, settlement.KeepLease, settlement.ClaimNext)
	return c.useLease(index, description, func(r *replica, lease *store.Lease) *store.Lease {
		next := r.ApplySettlement(lease, settlement)
		if settlement.KeepLease {
			return lease
		}
		if next != nil {
			c.requireHead(r, next)
		}
		return next
	})
}

func (c *comparison) recordSuccess(_ *event.Event, delivery *event.Delivery) {
	delivery.Attempts++
	delivery.Conclude(event.Delivered, "", c.now)
}

// chooseOutcome returns the description and the Change of a settlement.
func (c *comparison) chooseOutcome() (string, func(*event.Event, *event.Delivery)) {
	years, isStrict := pick(c.random, []int{-2, -1, 1, 2}), c.random.IntN(4) == 0
	retry := c.newSchedule(years, isStrict)
	retry.Failures = c.random.IntN(3)
	isHeld := false
	switch c.random.IntN(8) {
	case 0, 1, 2, 3:
		return "success", c.recordSuccess
	case 4:
		// Without a due time, a held delivery leaves the queue.
		years, isStrict, isHeld = pick(c.random, []int{0, 0, -1, 1}), true, true
		retry = c.newSchedule(years, isStrict)
	}
	description := fmt.Sprintf("due in %d years, strict %t, held %t, %d failures",
		years, isStrict, isHeld, retry.Failures)
	return description, func(_ *event.Event, delivery *event.Delivery) {
		if delivery.State == event.Pending {
			delivery.Attempts++
			delivery.Held, delivery.Retry = isHeld, retry
		}
	}
}

func (c *comparison) useRandomLease() {
	if len(c.embedded.leases) == 0 {
		c.claimRandom()
		return
	}
	index := c.random.IntN(len(c.embedded.leases))
	outcome, change := c.chooseOutcome()
	switch c.random.IntN(8) {
	case 0:
		c.useLease(index, "release", func(r *replica, lease *store.Lease) *store.Lease {
			r.Store.Release(lease)
			return nil
		})
	case 1:
		c.settle(index, outcome, store.Settlement{Change: change, KeepLease: true})
	case 2, 3:
		c.settle(index, outcome, store.Settlement{Change: change, KeepLease: true})
		c.advance(index)
	default:
		c.settle(index, outcome, store.Settlement{Change: change, ClaimNext: c.chooseBool()})
	}
}

func (c *comparison) updateRandom(action string, change func(*event.Delivery)) {
	id, target := pick(c.random, c.eventIDs), c.chooseTarget()
	c.compare(fmt.Sprintf("%s %s to %s", action, id, target), func(r *replica) []string {
		require.NoError(r, r.Store.Update(r.Ctx, []uint64{r.seqByID[id]}, func(e *event.Event) bool {
			change(e.Delivery(target))
			return true
		}))
		return nil
	})
}

func (c *comparison) replayRandom() {
	c.updateRandom("replay", func(d *event.Delivery) { d.Requeue(event.Step{At: c.now, Kind: event.StepRevival}) })
}

func (c *comparison) discardRandom() {
	c.updateRandom("discard", func(d *event.Delivery) { d.Conclude(event.Discarded, "", c.now) })
}

func (c *comparison) setPauses(isPaused bool, targets []string) {
	c.compare(fmt.Sprintf("set Paused %t, PausedTargets %v", isPaused, targets), func(r *replica) []string {
		require.NoError(r, r.Store.Configure(r.Ctx, c.endpoint, func(settings *store.Settings) {
			settings.Paused, settings.PausedTargets = isPaused, targets
		}))
		return nil
	})
}

func (c *comparison) pauseRandom() {
	c.setPauses(c.random.IntN(6) == 0, pick(c.random, [][]string{nil, nil, nil, {billing}, {event.DefaultTarget}}))
}

// declare loads a config that has one endpoint.
func (c *comparison) declare(name, renamedFrom string) {
	c.endpoint = name
	c.compare(fmt.Sprintf("declare %s, renamed from %q", name, renamedFrom), func(r *replica) []string {
		r.Store.Follow(directory.New(r.Backend, directory.Declarations{name: renamedFrom}))
		require.NoError(r, r.Store.Register(r.Ctx, name, func(*store.Settings) {}))
		movedCount, err := r.Store.MergeEvents(r.Ctx, name, "")
		require.NoError(r, err)
		for _, lease := range r.leases {
			lease.Event = new(*lease.Event)
			lease.Event.Endpoint = name
		}
		return []string{fmt.Sprint(movedCount, " moved")}
	})
}

func (c *comparison) renameRandom() {
	if name := pick(c.random, []string{endpointName, "store", "market"}); name != c.endpoint {
		c.declare(name, c.endpoint)
	}
}

// mergeRandom moves a new event from another endpoint into the partitions.
func (c *comparison) mergeRandom() {
	name, source := c.endpoint, fmt.Sprint("source_", len(c.eventIDs))
	c.declare(source, "")
	c.admitRandomAt(source)
	c.declare(name, source)
}

func (c *comparison) compareEvents() {
	c.compare("list", func(r *replica) (lines []string) {
		for _, record := range r.ExportAll() {
			e := record.Event
			lines = append(lines, fmt.Sprintf("%s %s %+v", e.Endpoint, e.ID, e.Deliveries))
		}
		summaries, err := r.Store.Summarize(r.Ctx)
		require.NoError(r, err)
		summary := summaries[c.endpoint]
		return append(lines, fmt.Sprint(summary.Tally, summary.Target(event.DefaultTarget), summary.Target(billing)))
	})
}

func TestBackendsAgree(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			c := newComparison(t, seed)
			operations := slices.Concat(
				slices.Repeat([]func(){c.admitRandom}, 6), slices.Repeat([]func(){c.claimRandom}, 9),
				slices.Repeat([]func(){c.useRandomLease}, 14), slices.Repeat([]func(){c.replayRandom}, 3),
				[]func(){c.discardRandom, c.pauseRandom, c.renameRandom, c.mergeRandom},
			)
			c.admitRandom()
			for range 2 * *steps {
				pick(c.random, operations)()
			}
			c.setPauses(false, nil)
			c.claim(event.DefaultTarget, storetest.Everything, "")
			c.claim(billing, storetest.Everything, "")
			c.compareEvents()
		})
	}
}

func TestUndelayedEventWaitsForDelayedPredecessor(t *testing.T) {
	c := newComparison(t, 0)
	c.admit(endpointName, "cus_a", 1)
	c.admit(endpointName, "cus_a", 0)
	c.admit(endpointName, "cus_b", -1)
	c.admit(endpointName, "cus_b", 1)
	c.admit(endpointName, "cus_b", 0)
	require.Equal(t, []string{"evt_3"}, c.claim(event.DefaultTarget, storetest.Everything, ""))
	require.Empty(t, c.settle(0, "success", store.Settlement{Change: c.recordSuccess, ClaimNext: true}))
	require.Equal(t, []string{"evt_3"}, c.claim(billing, storetest.Everything, ""))
	require.Empty(t, c.advance(0))

	for _, r := range []*replica{c.embedded, c.postgres} {
		r.Restart()
	}
	require.Empty(t, c.claim(event.DefaultTarget, storetest.Everything, ""))
}

// The partition becomes due after a claim has seen only one with a newer head.
func TestNewEventWakesPartitionWithOlderHead(t *testing.T) {
	c := newComparison(t, 0)
	c.admit(endpointName, "cus_a", 0)
	c.claim(event.DefaultTarget, storetest.Everything, "")
	scheduleRetry := func(_ *event.Event, delivery *event.Delivery) { delivery.Retry = c.newSchedule(1, false) }
	c.settle(0, "failure", store.Settlement{Change: scheduleRetry, KeepLease: true})
	require.Empty(t, c.advance(0))
	c.admit(endpointName, "cus_b", 0)
	require.Equal(t, []string{"evt_2"}, c.claim(event.DefaultTarget, storetest.Everything, ""))
	c.admit(endpointName, "cus_a", 0)
	require.Equal(t, []string{"evt_1"}, c.claim(event.DefaultTarget, storetest.Everything, ""))
}
