package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

// retryWhileUnavailable repeats call until the store is available or ctx ends.
func retryWhileUnavailable(ctx context.Context, call func() error) error {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for {
		if err := call(); !errors.Is(err, store.ErrUnavailable) {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestConcurrentUseWithFailedSyncsDeliversEachEventOnceInOrder(t *testing.T) {
	const customerCount, eventsPerCustomer = 8, 60
	r := newHarness(t)
	ctx, stop := context.WithCancel(r.Ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	// runUntilStopped fails the test, and stops every worker, at the first error of step.
	runUntilStopped := func(step func() error) {
		workers.Go(func() {
			for ctx.Err() == nil {
				if err := retryWhileUnavailable(ctx, step); ctx.Err() == nil && !assert.NoError(t, err) {
					stop()
				}
			}
		})
	}
	// One leaves the failed batch in the segment, and the other drops it.
	failures := []func(*segmentlog.Log) error{
		func(log *segmentlog.Log) error { return errors.Join(log.Sync(), errors.New("input/output error")) },
		func(*segmentlog.Log) error { return errors.New("input/output error") },
	}

	expected := map[string][]string{}
	for customer := range customerCount {
		name := fmt.Sprint("cus_", customer)
		var ids []string
		for i := range eventsPerCustomer {
			ids = append(ids, fmt.Sprint("evt_", customer, "_", i))
		}
		expected[name] = ids
		workers.Go(func() {
			for i, id := range ids {
				if customer == 0 && i%10 == 5 {
					r.sync.Store(&failures[i/10%2])
				}
				err := retryWhileUnavailable(ctx, func() error {
					_, err := r.Store.Admit(ctx, sample{ID: id, Customer: name}.Arrival())
					return err
				})
				if ctx.Err() == nil {
					assert.NoError(t, err)
				}
			}
		})
	}

	var mu sync.Mutex
	var deliveredCount atomic.Int64
	delivered := map[string][]string{}
	settlement := store.Settlement{ClaimNext: true, Change: func(_ *event.Event, delivery *event.Delivery) {
		delivery.Conclude(event.Delivered, "", storetest.Epoch)
	}}
	for range 4 {
		runUntilStopped(func() error {
			leases, err := storetest.Await(ctx, r.Store, storetest.Queue, store.ClaimOptions{Limit: 1})
			if err != nil {
				return err
			}
			for lease := leases[0]; lease != nil && err == nil; {
				if lease.Message == nil || string(lease.Message.Body) != "body of "+lease.Event.ID {
					return fmt.Errorf("%s has the wrong body: %s", lease.Event.ID, lease.Damage)
				}
				mu.Lock()
				delivered[lease.Event.Related[0]] = append(delivered[lease.Event.Related[0]], lease.Event.ID)
				mu.Unlock()
				var next *store.Lease
				err = retryWhileUnavailable(r.Ctx, func() (err error) {
					next, err = r.Store.Settle(ctx, lease, settlement)
					return err
				})
				lease = next
				if deliveredCount.Add(1) == customerCount*eventsPerCustomer {
					stop()
				}
			}
			return err
		})
	}
	runUntilStopped(func() error { return r.Store.Expire(ctx, storetest.Epoch.Add(event.DefaultKeep)) })
	runUntilStopped(func() error {
		_, countErr := r.Store.Count(ctx)
		_, listErr := r.Store.List(ctx, store.Filter{Object: "cus_1"}, 10)
		_, exportErr := r.Store.Export(ctx, 0)
		return errors.Join(countErr, listErr, exportErr, r.Store.Probe(ctx))
	})

	workers.Wait()
	require.Equal(t, expected, delivered)
	r.Restart()
	assert.Equal(t, map[event.State]int{event.Delivered: customerCount * eventsPerCustomer}, r.Summary().Counts)
	assert.Empty(t, r.Store.DescribeDamage())
}
