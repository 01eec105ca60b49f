package storetest

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

func backOff(wait time.Duration) func(*event.Delivery) {
	return func(d *event.Delivery) {
		d.Retry = event.Retry{Due: event.Now().Add(wait), Wait: wait, Failures: d.Retry.Failures + 1}
	}
}

// fail gives a leased delivery a backoff, and requires the lease to move on to next, or with "", to end.
func (f *Fixture) fail(lease *store.Lease, wait time.Duration, next string) {
	f.Helper()
	f.ApplySettlement(lease, store.Settlement{
		KeepLease: true,
		Change:    func(_ *event.Event, delivery *event.Delivery) { backOff(wait)(delivery) },
	})
	advanced, err := f.Store.Advance(f.Ctx, lease)
	require.NoError(f, err)
	require.Equal(f, next != "", advanced)
	if advanced {
		require.Equal(f, "body of "+next, string(lease.Message.Body))
	}
}

var queueCases = map[string]func(*Fixture){
	"claims go oldest first, and only once": func(f *Fixture) {
		f.Accept(Sample{ID: "a"}, Sample{ID: "elsewhere", Endpoint: "other"}, Sample{ID: "b"}, Sample{ID: "c"})
		assert.Equal(
			f,
			"body of a",
			string(f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 1}, "a")[0].Message.Body),
		)
		f.Claim("b", "c")
		f.ClaimNothing()
	},
	"a watch ends with a new event": func(f *Fixture) {
		f.ClaimNothing()
		changed := f.Store.Watch(Queue)
		f.Accept(Sample{ID: "a"})
		<-changed
	},
	"a probe can ask for a later partition, or the newest": func(f *Fixture) {
		first := f.Accept(Sample{ID: "a1", Customer: "a"})
		f.Accept(Sample{ID: "a2", Customer: "a"}, Sample{ID: "b1", Customer: "b"}, Sample{ID: "c1", Customer: "c"})
		last := f.Accept(Sample{ID: "d1", Customer: "d"})
		f.Accept(Sample{ID: "b2", Customer: "b"})
		f.Store.Release(f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 1, Newest: true}, "d1")[0])
		f.Store.Release(f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 1, After: first.Seq}, "b1")[0])
		f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 1, Newest: true, After: last.Seq})
		f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 1, After: last.Seq})
		f.Claim("a1", "b1", "c1", "d1")
	},
	"retries get only their share": func(f *Fixture) {
		f.Accept(Sample{ID: "r1"}, Sample{ID: "r2"}, Sample{ID: "r3"})
		for _, lease := range f.Claim("r1", "r2", "r3") {
			f.Settle(lease, backOff(-time.Second))
		}
		f.Accept(Sample{ID: "n1"}, Sample{ID: "n2"}, Sample{ID: "n3"})
		f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 2, Retries: 1}, "r1", "n1")
		f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 1, Retries: 1, RetriesLast: true}, "n2")
		f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 3}, "n3")
		f.ClaimFrom(event.DefaultTarget, store.ClaimOptions{Limit: 1, Retries: 1, RetriesLast: true}, "r2")
	},
	"events with one order key take turns in order": func(f *Fixture) {
		f.Accept(
			Sample{ID: "a1", Customer: "a"},
			Sample{ID: "a2", Customer: "a"},
			Sample{ID: "b1", Customer: "b"},
			Sample{ID: "a3", Customer: "a"},
		)
		f.Store.Release(f.Claim("a1", "b1")[0])
		for _, id := range []string{"a1", "a2", "a3"} {
			f.Conclude(f.Claim(id)[0], event.Delivered)
		}
	},

	"a partition is retried as a unit, from its oldest event": func(f *Fixture) {
		first := f.Accept(Sample{ID: "a1", Customer: "a"})
		second := f.Accept(Sample{ID: "a2", Customer: "a"})
		lease := f.Claim("a1")[0]
		f.fail(lease, time.Hour, "a2")
		status, err := f.Store.GetPartitionStatus(f.Ctx, lease.Partition)
		require.NoError(f, err)
		assert.Equal(f, []uint64{first.Seq, second.Seq}, []uint64{status.Head, status.Attempting})
		due := event.Now().Add(300 * time.Millisecond)
		f.fail(lease, 300*time.Millisecond, "")
		lease = f.Claim("a1")[0]
		assert.GreaterOrEqual(f, event.Now(), due)
		f.fail(lease, time.Hour, "a2")
		f.Conclude(lease, event.Delivered)
		f.fail(f.Claim("a1")[0], time.Hour, "")
		f.ClaimNothing()

		f.Restart()
		f.ClaimNothing()
		f.Accept(Sample{ID: "a3", Customer: "a"})
		f.Conclude(f.Claim("a1")[0], event.Delivered)
		f.Claim("a3")
	},
	"nothing brings a firm time forward, or overtakes it": func(f *Fixture) {
		f.Accept(
			Sample{ID: "a1", Customer: "a"},
			Sample{ID: "b1", Customer: "b"},
			Sample{ID: "b2", Customer: "b", Delay: time.Hour},
		)
		leases := f.Claim("a1", "b1")
		f.Settle(leases[0], func(d *event.Delivery) {
			d.Retry = event.Retry{Due: event.Now().Add(time.Hour), Wait: time.Hour, Strict: true, FailedAt: event.Now()}
		})
		f.fail(leases[1], time.Hour, "")
		f.Accept(Sample{ID: "a2", Customer: "a"})
		f.ClaimNothing()
		f.Restart()
		f.ClaimNothing()
	},
	"a due time from a clock that was ahead is not waited for": func(f *Fixture) {
		f.Accept(Sample{ID: "a"})
		f.Settle(f.Claim("a")[0], func(d *event.Delivery) {
			d.Retry = event.Retry{
				Due:      event.Now().Add(40 * 24 * time.Hour),
				Wait:     time.Second,
				Failures: 1,
				Strict:   true,
			}
		})
		f.Restart()
		f.Claim("a")
	},
	"a kept lease holds its partition": func(f *Fixture) {
		f.Accept(Sample{ID: "a1", Customer: "a"}, Sample{ID: "a2", Customer: "a"})
		lease := f.Claim("a1")[0]
		f.ApplySettlement(lease, store.Settlement{
			KeepLease: true,
			Change:    func(_ *event.Event, delivery *event.Delivery) { delivery.Retry.Due = Epoch },
		})
		f.ClaimNothing()
		f.Store.Release(lease)
		f.Conclude(f.Claim("a1")[0], event.Delivered)
		f.Conclude(f.Claim("a2")[0], event.Delivered)
		f.ClaimNothing()
	},

	"a restart offers what was unfinished and nothing else": func(f *Fixture) {
		f.Accept(
			Sample{ID: "delivered"},
			Sample{ID: "dead"},
			Sample{ID: "leased", Customer: "a", After: time.Second},
			Sample{
				ID:       "behind",
				Customer: "a",
				After:    time.Minute,
			},
			Sample{ID: "later", After: time.Hour, Delay: time.Hour},
		)
		leases := f.Claim("delivered", "dead", "leased")
		f.Conclude(leases[0], event.Delivered)
		f.Conclude(leases[1], event.Dead)
		f.Restart()
		f.Claim("leased")
		assert.Equal(f, map[event.State]int{event.Pending: 3, event.Delivered: 1, event.Dead: 1}, f.Summary().Counts)
		assert.Equal(f, Epoch.Add(time.Second), f.Summary().OldestPending)
		assert.Equal(f, map[int][]byte{1: []byte("reply to dead")}, f.Load(leases[1].Event.Seq).Replies)
	},

	"a held event waits to be released or resent, and keeps its place": func(f *Fixture) {
		hold := func(d *event.Delivery) { d.Hold("no secret", Epoch, 0) }
		held := f.Accept(Sample{ID: "a1", Customer: "a"})
		f.Settle(f.Claim("a1")[0], hold)
		f.ClaimNothing()
		assert.Equal(f, map[event.State]int{event.Pending: 1, event.Held: 1}, f.Summary().Counts)
		f.Accept(Sample{ID: "a2", Customer: "a"})
		f.Update(held.Seq, func(evt *event.Event) { evt.Deliveries[0].Unhold() })
		f.Settle(f.Claim("a1")[0], hold)
		f.Conclude(f.Claim("a2")[0], event.Delivered)
		f.Accept(Sample{ID: "a1", Customer: "a"})
		assert.False(f, f.Claim("a1")[0].Delivery().Held)
	},
	"a pause survives a restart": func(f *Fixture) {
		require.NoError(f, f.Store.Configure(f.Ctx, Endpoint, func(s *store.Settings) { s.Paused = true }))
		f.Restart()
		assert.True(f, f.Summary().Settings.Paused)
		require.NoError(f, f.Store.WaitForAttempt(f.Ctx, f.Accept(Sample{ID: "a"})))

		f.ClaimNothing()
		require.NoError(f, f.Store.Configure(f.Ctx, Endpoint, func(s *store.Settings) { s.Paused = false }))
		f.Claim("a")
	},

	"a wait ends with the attempt, also one that is over already": func(f *Fixture) {
		evt := f.Accept(Sample{ID: "a"})
		lease := f.Claim("a")[0]
		brief, cancel := context.WithTimeout(f.Ctx, 50*time.Millisecond)
		defer cancel()
		require.ErrorIs(f, f.Store.WaitForAttempt(brief, evt), context.DeadlineExceeded)

		waited := make(chan error)
		go func() { waited <- f.Store.WaitForAttempt(f.Ctx, evt) }()
		f.Settle(lease, func(d *event.Delivery) { d.Attempts++ })
		require.NoError(f, <-waited)
		require.NoError(f, f.Store.WaitForAttempt(f.Ctx, evt))
	},
}
