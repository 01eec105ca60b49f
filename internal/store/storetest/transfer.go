package storetest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// ExportAll returns every record, oldest first.
func (f *Fixture) ExportAll() (all []*event.Record) {
	f.Helper()
	for after := uint64(0); ; after = all[len(all)-1].Event.Seq {
		records, err := f.Store.Export(f.Ctx, after)
		require.NoError(f, err)
		if len(records) == 0 {
			return all
		}
		all = append(all, records...)
	}
}

// Import requires that the store adds this many of the records.
func (f *Fixture) Import(records []*event.Record, expected int) {
	f.Helper()
	added, err := f.Store.Import(f.Ctx, records)
	require.NoError(f, err)
	require.Equal(f, expected, added)
}

func recordOf(sample Sample) *event.Record {
	arrival := sample.Arrival()
	arrival.Event.HasBody = true
	return &event.Record{Event: arrival.Event, Message: arrival.Message, Replies: map[int][]byte{}}
}

var transferCases = map[string]func(*Fixture){
	"a search goes through every body in steps": func(f *Fixture) {
		const count = 4500
		f.Fill(count, func(i int) Sample {
			return Sample{ID: fmt.Sprint(i), Type: fmt.Sprint("type.", i%2), Body: fmt.Append(nil, i%1000)}
		})
		var ids []string
		var seqs []uint64
		steps := 0
		for filter := (store.Filter{Type: "type.1"}); steps == 0 || filter.Before != 0; steps++ {
			events, next, err := f.Store.Search(
				f.Ctx,
				filter,
				func(message *event.Message) bool { return string(message.Body) == "7" || string(message.Body) == "8" },
			)
			require.NoError(f, err)
			for _, evt := range events {
				ids = append(ids, evt.ID)
				seqs = append(seqs, evt.Seq)
			}
			filter.Before = next
		}
		// Fill admits concurrently, so only the Seqs say which is newest.
		assert.ElementsMatch(f, []string{"4007", "3007", "2007", "1007", "7"}, ids)
		assert.IsDecreasing(f, seqs)
		assert.Greater(f, steps, 1)
	},
	"an event takes its place in the queue to another endpoint": func(f *Fixture) {
		older := f.Accept(Sample{ID: "older", Endpoint: "former", Customer: "c"})
		f.Accept(Sample{ID: "newer", Customer: "c"})
		f.Update(older.Seq, func(evt *event.Event) { evt.Endpoint = Endpoint })
		assert.Equal(f, 2, f.Summary().Counts[event.Pending])
		left, _, err := f.Store.Claim(
			f.Ctx,
			event.QueueID{Endpoint: "former", Target: event.DefaultTarget},
			store.ClaimOptions{Limit: 1},
		)
		require.NoError(f, err)
		assert.Empty(f, left)
		f.Conclude(f.Claim("older")[0], event.Delivered)
		f.Claim("newer")
	},
	"no update of the traffic is lost": func(f *Fixture) {
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				assert.NoError(
					f,
					f.Store.UpdateValue(
						f.Ctx,
						store.ChartPrefix+":all",
						func(figures []byte) []byte { return append(slices.Clone(figures), 'x') },
					),
				)
			})
		}
		writers.Wait()
		f.Restart()
		figures, err := f.Store.GetValue(f.Ctx, store.ChartPrefix+":all")
		require.NoError(f, err)
		assert.Equal(f, "xxxxxxxx", string(figures))
	},
	"what is imported is exported whole and in order, and only once": func(f *Fixture) {
		var records []*event.Record
		for i := range 600 {
			records = append(records, recordOf(Sample{ID: fmt.Sprint("e", i), Customer: "a"}))
		}
		records[0].Event.RecordAttempt(&records[0].Event.Deliveries[0], event.Step{Attempt: 1}, true)
		records[0].Event.Deliveries[0].Conclude(event.Delivered, "", Epoch)
		records[0].Replies[1] = []byte("thanks")
		f.Import(records, 600)
		f.Import(records, 0)

		exported := f.ExportAll()
		for _, record := range exported {
			record.Event.Seq = 0
		}
		require.Equal(f, records, exported)
		f.Admit(Sample{ID: "e0"}, event.VerdictDuplicate)
		f.Claim("e1")
	},

	"an import does not undo what the store knows": func(f *Fixture) {
		f.Accept(Sample{ID: "a"}, Sample{ID: "off", Object: "sub_1", Snapshot: "off", After: time.Second})
		for _, lease := range f.Claim("a", "off") {
			f.Conclude(lease, event.Delivered)
		}
		f.Import(
			[]*event.Record{recordOf(Sample{ID: "a"}), recordOf(Sample{ID: "on", Object: "sub_1", Snapshot: "on"})},
			1,
		)
		f.Claim("on")
		f.Accept(Sample{ID: "on again", Object: "sub_1", Snapshot: "on", After: 2 * time.Second})
	},

	"a damaged record is imported as dead": func(f *Fixture) {
		record := recordOf(Sample{ID: "a"})
		record.Message, record.Damage = nil, "it failed its checksum"
		f.Import([]*event.Record{record}, 1)
		f.ClaimNothing()
		assert.Equal(f, "it failed its checksum", Reason(f.ExportAll()[0].Event))
	},
}
