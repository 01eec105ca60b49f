package storetest

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

var admissionCases = map[string]func(*Fixture){
	"a message comes back exactly, after a restart too": func(f *Fixture) {
		sample := Sample{ID: "a\x00'\"é", Object: "o\x00", Body: bytes.Repeat([]byte("\x00\xff\r\n"), 1<<20)}
		evt := f.Accept(sample)
		f.Restart()
		record := f.Load(evt.Seq)
		assert.Equal(f, evt, record.Event)
		assert.Equal(f, sample.Arrival().Message, record.Message)
		assert.Equal(f, 1, f.Admit(sample, event.VerdictDuplicate).Copies)
	},

	"parallel copies give one event": func(f *Fixture) {
		var accepted atomic.Int32
		var senders sync.WaitGroup
		for range 32 {
			senders.Go(func() {
				admission, err := f.Store.Admit(f.Ctx, Sample{ID: "a", Object: "ch_1"}.Arrival())
				if assert.NoError(f, err) && admission.Verdict == event.VerdictAccepted {
					accepted.Add(1)
				}
			})
		}
		senders.Wait()
		assert.EqualValues(f, 1, accepted.Load())
		assert.Equal(f, 31, f.Claim("a")[0].Event.Copies)
	},

	"an ID counts within its endpoint, account and API version": func(f *Fixture) {
		f.Accept(
			Sample{ID: "a"},
			Sample{ID: "a", Endpoint: "other"},
			Sample{ID: "a", Account: "acct_1"},
			Sample{ID: "a", Version: "2020"},
		)
		f.Admit(Sample{ID: "a", Version: "2020"}, event.VerdictDuplicate)
	},

	"a backfilled event and its webhook are one, in any version": func(f *Fixture) {
		f.Accept(
			Sample{ID: "a", Version: "old", Backfills: true, Backfilled: true},
			Sample{ID: "b", Version: "new", Backfills: true},
		)
		f.Restart()
		f.Admit(Sample{ID: "a", Version: "new", Backfills: true}, event.VerdictDuplicate)
		f.Admit(Sample{ID: "b", Version: "old", Backfills: true, Backfilled: true}, event.VerdictDuplicate)
		f.Accept(Sample{ID: "b", Version: "old", Backfills: true})
	},

	"a token is good for one body, at any endpoint": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Token: "t1"}, Sample{ID: "a", Token: "t1", Endpoint: "other"})
		f.Admit(Sample{ID: "a", Token: "t1"}, event.VerdictDuplicate)
		f.Admit(Sample{ID: "a", Token: "t2"}, event.VerdictDuplicate)
		for _, forged := range []Sample{{ID: "b", Token: "t1"}, {ID: "b", Token: "t2", Endpoint: "third"}} {
			_, err := f.Store.Admit(f.Ctx, forged.Arrival())
			require.ErrorIs(f, err, dedupe.ErrTokenReused)
		}
	},

	"a twin is kept but not queued": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Object: "ch_1", Snapshot: "x"})
		f.Restart()
		twin := f.Admit(Sample{ID: "b", Object: "ch_1", Snapshot: "x", After: time.Minute}, event.VerdictDuplicate)
		assert.Equal(f, event.Duplicate, State(twin))
		assert.Equal(f, "twin of a", Reason(twin))
		assert.Equal(f, "body of b", string(f.Load(twin.Seq).Message.Body))
		f.Claim("a")
	},

	"what differs in any way is no twin": func(f *Fixture) {
		for object, second := range map[string]Sample{
			"data": {Snapshot: "more refunded"}, "request": {Cause: "req_2"}, "type": {Type: "charge.updated"},
			"time": {After: time.Minute + time.Second}, "version": {Version: "2020"}, "": {},
		} {
			second.ID, second.Object = "second "+object, object
			f.Accept(Sample{ID: "first " + object, Object: object}, second)
		}
	},

	"only the previous event for the object has twins": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Object: "sub_1", Snapshot: "on"})
		f.Admit(Sample{ID: "b", Object: "sub_1", Snapshot: "off", Filtered: true}, event.VerdictFiltered)
		f.Accept(Sample{ID: "c", Object: "sub_1", Snapshot: "on"})
	},

	"once per object": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Object: "pi_1", Once: true}, Sample{ID: "b", Object: "pi_2", Once: true},
			Sample{ID: "c", Object: "pi_1", Once: true, Type: "other"})
		second := f.Admit(
			Sample{ID: "d", Object: "pi_1", Once: true, Snapshot: "changed", After: time.Hour},
			event.VerdictDuplicate,
		)
		assert.Equal(f, "same object and type as a", Reason(second))
	},

	"an event that the app never took suppresses no other": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Object: "pi_1", Once: true})
		f.Conclude(f.Claim("a")[0], event.Dead)
		f.Accept(Sample{ID: "b", Object: "pi_1", Once: true})
	},

	"a resend revives a dead event": func(f *Fixture) {
		first := f.Accept(Sample{ID: "a"})
		f.Conclude(f.Claim("a")[0], event.Dead)
		assert.Equal(f, first.Seq, f.Accept(Sample{ID: "a", Body: []byte("again")}).Seq)
		lease := f.Claim("a")[0]
		assert.Equal(f, "again", string(lease.Message.Body))
		assert.Equal(f, 1, lease.Delivery().Attempts)
		f.Conclude(lease, event.Delivered)
		f.Admit(Sample{ID: "a"}, event.VerdictDuplicate)
	},

	"a filtered event is delivered when it is resent and wanted": func(f *Fixture) {
		f.Admit(Sample{ID: "a", Filtered: true}, event.VerdictFiltered)
		f.Admit(Sample{ID: "a", Filtered: true}, event.VerdictFiltered)
		f.ClaimNothing()
		f.Accept(Sample{ID: "a"})
		f.Claim("a")
	},

	"a batch is a duplicate only if all its members are": func(f *Fixture) {
		admit := func(ids ...string) event.Verdict {
			arrival := Sample{ID: "batch"}.Arrival()
			arrival.Event.Identity.IDs = nil
			for _, id := range ids {
				arrival.Event.Identity.IDs = slices.Concat(
					arrival.Event.Identity.IDs,
					Sample{ID: id}.Arrival().Event.Identity.IDs,
				)
			}
			admission, err := f.Store.Admit(f.Ctx, arrival)
			require.NoError(f, err)
			return admission.Verdict
		}
		assert.Equal(f, event.VerdictAccepted, admit("a", "b"))
		assert.Equal(f, event.VerdictAccepted, admit("b", "c"))
		assert.Equal(f, event.VerdictDuplicate, admit("a", "c"))
		assert.Equal(f, event.VerdictAccepted, admit())
		assert.Equal(f, event.VerdictAccepted, admit(), "with no ID, every request is new")
	},

	"a reservation keeps out copies and twins, and remembers nothing": func(f *Fixture) {
		sample := Sample{ID: "a", Object: "ch_1"}
		release, err := f.Store.Reserve(f.Ctx, sample.Arrival().Event)
		require.NoError(f, err)
		for _, id := range []string{"a", "twin"} {
			_, err = f.Store.Reserve(f.Ctx, Sample{ID: id, Object: "ch_1"}.Arrival().Event)
			require.ErrorIs(f, err, store.ErrInFlight)
		}
		_, err = f.Store.Admit(f.Ctx, sample.Arrival())
		require.ErrorIs(f, err, store.ErrInFlight, "as when a reload ends inline mode")
		release()

		release, err = f.Store.Reserve(f.Ctx, sample.Arrival().Event)
		require.NoError(f, err)
		taken := sample.Arrival()
		taken.Event.Deliveries[0].Conclude(event.Delivered, "", Epoch)
		_, err = f.Store.Admit(f.Ctx, taken)
		require.NoError(f, err)
		release()

		release, err = f.Store.Reserve(f.Ctx, sample.Arrival().Event)
		require.NoError(f, err)
		assert.Nil(f, release)
		f.ClaimNothing()
	},
}
