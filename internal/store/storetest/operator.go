package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// Update changes one event.
func (f *Fixture) Update(seq uint64, change func(*event.Event)) {
	f.Helper()
	require.NoError(f, f.Store.Update(f.Ctx, []uint64{seq}, func(evt *event.Event) bool {
		change(evt)
		return true
	}))
}

// Fill admits samples side by side, which is many times faster than in turn.
func (f *Fixture) Fill(count int, sample func(i int) Sample) []*event.Event {
	events := make([]*event.Event, count)
	var senders sync.WaitGroup
	const side = 64
	for first := range side {
		senders.Go(func() {
			for i := first; i < count; i += side {
				admission, err := f.Store.Admit(f.Ctx, sample(i).Arrival())
				if !assert.NoError(f, err) {
					return
				}
				events[i] = admission.Event
			}
		})
	}
	senders.Wait()
	require.False(f, f.Failed())
	return events
}

// Discard does to an event what an operator's discard does.
func Discard(evt *event.Event) {
	evt.Deliveries[0].Conclude(event.Discarded, "", Epoch)
	evt.HasBody = false
}

func requeue(evt *event.Event) { evt.Deliveries[0].Requeue(event.Step{Kind: event.StepReplay}) }

var operatorCases = map[string]func(*Fixture){
	"pages of a list hold exactly what the filter matches": func(f *Fixture) {
		events := f.Fill(700, func(i int) Sample {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			return Sample{
				ID: fmt.Sprint("e", i), Endpoint: []string{"a", "b"}[random.IntN(2)], Object: fmt.Sprint("o", i),
				Type: fmt.Sprint("Kind_", i/100, ".x"), Customer: fmt.Sprint("c", random.IntN(40)),
				Filtered: i%250 == 0, After: time.Duration(i) * time.Second,
			}
		})
		events[3] = events[3].Clone()
		events[3].Secrets = []dedupe.SecretRef{{Fingerprint: "f2"}}
		f.Update(events[3].Seq, func(evt *event.Event) { evt.Secrets = events[3].Secrets })
		f.Restart()
		slices.SortFunc(events, func(a, b *event.Event) int { return int(b.Seq) - int(a.Seq) })

		for filter, count := range map[store.Filter]int{
			{}: 700, {State: event.Filtered}: 3, {ID: "e7"}: 1, {ID: "o7"}: 0, {Object: "o7"}: 1, {Type: "kind_1.x"}: 100,
			{Type: "*_2.*"}: 100, {Type: "kind%"}: 0, {Type: "kind_1_x"}: 0, {Secret: "live"}: 699, {Secret: "f2"}: 1,
			{AnyObject: &store.ObjectSet{"o1": true, "o600": true, "c5": true, "none": true}}: 2,
			{Since: Epoch.Add(10 * time.Second), Until: Epoch.Add(300 * time.Second)}:         290,
			{Endpoint: "a"}: -1, {Object: "c5"}: -1, {Object: "c5", Endpoint: "b", State: event.Pending}: -1,
		} {
			expected := slices.DeleteFunc(
				slices.Clone(events),
				func(evt *event.Event) bool { return !filter.Match(evt) },
			)
			if count >= 0 {
				require.Len(f, expected, count, "%+v", filter)
			}
			got := []*event.Event{}
			for {
				page, err := f.Store.List(f.Ctx, filter, 90)
				require.NoError(f, err)
				got = append(got, page...)
				if len(page) < 90 {
					break
				}
				filter.Before = page[89].Seq
			}
			require.Equal(f, expected, got, "%+v", filter)
		}
	},

	"a discarded event is not offered, frees its partition, and keeps its ID": func(f *Fixture) {
		first := f.Accept(Sample{ID: "a1", Customer: "a"})
		f.Accept(Sample{ID: "a2", Customer: "a"})
		f.Update(first.Seq, Discard)
		f.Claim("a2")
		assert.Nil(f, f.Load(first.Seq).Message)
		f.Admit(Sample{ID: "a1"}, event.VerdictDuplicate)
	},

	"an event that was moved away can be moved back": func(f *Fixture) {
		f.Update(f.Accept(Sample{ID: "a"}).Seq, Discard)
		back := Sample{ID: "a"}.Arrival()
		back.Event.History, back.Event.Identity.Moved = event.History{{Kind: event.StepMove}}, true
		_, err := f.Store.Admit(f.Ctx, back)
		require.NoError(f, err)
		assert.Equal(f, "body of a", string(f.Claim("a")[0].Message.Body))
	},

	"a replay brings a retry forward, once": func(f *Fixture) {
		evt := f.Accept(Sample{ID: "a", Delay: time.Hour})
		for range 2 {
			f.Update(evt.Seq, requeue)
		}
		f.Conclude(f.Claim("a")[0], event.Delivered)
		f.ClaimNothing()
	},

	"an event replayed in flight is not leased twice": func(f *Fixture) {
		evt := f.Accept(Sample{ID: "a"})
		lease := f.Claim("a")[0]
		f.Update(evt.Seq, requeue)
		f.ClaimNothing()
		f.Settle(lease, func(delivery *event.Delivery) { assert.Equal(f, 1, delivery.Round) })
		f.Conclude(f.Claim("a")[0], event.Delivered)
		f.ClaimNothing()
	},

	"an event discarded in flight keeps no reply": func(f *Fixture) {
		evt := f.Accept(Sample{ID: "a"})
		lease := f.Claim("a")[0]
		f.Update(evt.Seq, Discard)
		f.Conclude(lease, event.Discarded)
		assert.Empty(f, f.Load(evt.Seq).Replies)
	},
}
