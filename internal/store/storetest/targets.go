package storetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

var threeTargets = []string{event.DefaultTarget, "billing", "analytics"}

var targetCases = map[string]func(*Fixture){
	"each target has its own queue, order and pause": func(f *Fixture) {
		f.Accept(
			Sample{ID: "a1", Customer: "a", Targets: threeTargets},
			Sample{ID: "a2", Customer: "a", Targets: threeTargets[1:]},
		)
		require.NoError(
			f,
			f.Store.Configure(f.Ctx, Endpoint, func(s *store.Settings) { s.PausedTargets = []string{"analytics"} }),
		)
		slow := f.Claim("a1")[0]
		f.Conclude(f.ClaimFrom("billing", Everything, "a1")[0], event.Delivered)
		f.Conclude(f.ClaimFrom("billing", Everything, "a2")[0], event.Dead)
		f.Conclude(slow, event.Delivered)
		f.Restart()
		for _, target := range threeTargets {
			f.ClaimFrom(target, Everything)
		}
		summary := f.Summary()
		assert.Equal(f, 2, summary.Events)
		assert.Equal(f, map[event.State]int{event.Pending: 2, event.Delivered: 1, event.Dead: 1}, summary.Counts)
		assert.Equal(
			f,
			store.Tally{Counts: map[event.State]int{event.Pending: 2}, OldestPending: Epoch},
			summary.Target("analytics"),
		)
		for filter, count := range map[store.Filter]int{
			{State: event.Pending}: 2, {State: event.Dead}: 1, {Target: event.DefaultTarget}: 1, {Target: "billing", State: event.Pending}: 0,
		} {
			found, err := f.Store.List(f.Ctx, filter, 10)
			require.NoError(f, err)
			assert.Len(f, found, count, "%+v", filter)
		}
		assert.Len(f, f.Load(slow.Event.Seq).Replies, 2)
	},
	"keep starts when the last delivery has finished": func(f *Fixture) {
		evt := f.Accept(Sample{ID: "a", Targets: threeTargets[:2]})
		f.Conclude(f.Claim("a")[0], event.Delivered)
		f.Expire(event.DefaultRemember)
		f.Settle(
			f.ClaimFrom("billing", Everything, "a")[0],
			func(d *event.Delivery) { d.Conclude(event.Delivered, "", Epoch.Add(time.Hour)) },
		)
		f.Expire(event.DefaultKeep)
		assert.NotNil(f, f.Load(evt.Seq).Message)
		f.Expire(event.DefaultKeep + time.Hour)
		assert.Nil(f, f.Load(evt.Seq).Message)
	},
	"a resend revives only the delivery that is dead": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Targets: threeTargets[:2]})
		f.Conclude(f.Claim("a")[0], event.Delivered)
		f.Conclude(f.ClaimFrom("billing", Everything, "a")[0], event.Dead)
		f.Accept(Sample{ID: "a", Targets: threeTargets})
		f.ClaimFrom("billing", Everything, "a")
		f.ClaimFrom("analytics", Everything)
		f.ClaimNothing()
	},
	"an event can be given to a new target": func(f *Fixture) {
		evt := f.Accept(Sample{ID: "a"})
		f.Conclude(f.Claim("a")[0], event.Delivered)
		f.Update(evt.Seq, func(evt *event.Event) { evt.AddDelivery(event.NewDelivery("billing", 0, Epoch, 0)) })
		f.Expire(event.DefaultRemember)
		assert.Equal(f, "body of a", string(f.ClaimFrom("billing", Everything, "a")[0].Message.Body))
		f.ClaimNothing()
	},
	"one holder at a time has a lock": func(f *Fixture) {
		unlock, err := f.Store.Lock(f.Ctx, "job")
		require.NoError(f, err)
		_, err = f.Store.Lock(f.Ctx, "job")
		require.ErrorIs(f, err, store.ErrLocked)
		unlock()
		unlock, err = f.Store.Lock(f.Ctx, "job")
		require.NoError(f, err)
		unlock()
		require.NoError(f, f.Store.Probe(f.Ctx))
		assert.Empty(f, f.Store.DescribeDamage())
	},
}
