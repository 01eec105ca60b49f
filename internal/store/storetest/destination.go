package storetest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

var (
	deploy     = dedupe.Destination{Host: "a.example", Path: "/hooks/deploy"}
	notify     = dedupe.Destination{Host: "a.example", Path: "/hooks/notify"}
	otherHost  = dedupe.Destination{Host: "b.example", Path: "/hooks/deploy"}
	otherQuery = dedupe.Destination{Host: "a.example", Path: "/hooks/deploy", Query: "x=1"}
)

var destinationCases = map[string]func(*Fixture){
	"an unsigned ID is new at each destination, once": func(f *Fixture) {
		for _, to := range []dedupe.Destination{deploy, notify, otherHost, otherQuery} {
			seq := f.Accept(Sample{ID: "a", To: to}).Seq
			assert.Equal(f, seq, f.Admit(Sample{ID: "a", To: to}, event.VerdictDuplicate).Seq)
		}
		records := f.ExportAll()
		f.Import(records, 0)
		for _, lease := range f.Claim("a", "a", "a", "a") {
			f.Conclude(lease, event.Delivered)
		}
		f.Expire(event.DefaultRemember)
		f.Import(records, 4)
		f.Admit(Sample{ID: "a", To: notify}, event.VerdictDuplicate)
	},
	"a signed ID is new only at another destination under another secret": func(f *Fixture) {
		signed := func(to dedupe.Destination, secret string) Sample {
			return Sample{ID: "a", Object: "ch_1", Once: true, Signed: true, To: to, Secret: secret}
		}
		first, second := f.Accept(signed(deploy, "A")), f.Accept(signed(notify, "B"))
		f.Restart()
		for _, to := range []dedupe.Destination{otherHost, otherQuery} {
			assert.Equal(f, first.Seq, f.Admit(signed(to, "A"), event.VerdictDuplicate).Seq)
			assert.Equal(f, second.Seq, f.Admit(signed(to, "B"), event.VerdictDuplicate).Seq)
		}
		f.Admit(signed(deploy, "A, rotated"), event.VerdictDuplicate)
		f.Admit(signed(otherQuery, "A, rotated"), event.VerdictDuplicate)
	},
	"under a shared secret, a signed ID is new at another path": func(f *Fixture) {
		shared := func(to dedupe.Destination) Sample { return Sample{ID: "a", Signed: true, SharedSecret: true, To: to} }
		f.Accept(shared(deploy), shared(notify))
		f.Admit(shared(otherQuery), event.VerdictDuplicate)
		f.Admit(shared(dedupe.Destination{Host: "b.example", Path: notify.Path}), event.VerdictDuplicate)
	},
	"twins count within a destination": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Object: "ch_1", To: deploy}, Sample{ID: "b", Object: "ch_1", To: notify})
		assert.Equal(
			f,
			"twin of b",
			Reason(f.Admit(Sample{ID: "c", Object: "ch_1", To: notify}, event.VerdictDuplicate)),
		)
		assert.Equal(
			f,
			"twin of a",
			Reason(f.Admit(Sample{ID: "c", Object: "ch_1", To: deploy}, event.VerdictDuplicate)),
		)
	},
	"an event from before destinations counted is known at every one": func(f *Fixture) {
		f.Accept(Sample{ID: "a", Object: "ch_1", Once: true})
		f.Admit(Sample{ID: "a", To: notify}, event.VerdictDuplicate)
		f.Admit(Sample{ID: "b", Object: "ch_1", Once: true, Snapshot: "changed", To: deploy}, event.VerdictDuplicate)
	},
	"a resend revives the event at its own destination": func(f *Fixture) {
		f.Accept(Sample{ID: "a", To: deploy})
		second := f.Accept(Sample{ID: "a", To: notify})
		leases := f.Claim("a", "a")
		f.Conclude(leases[0], event.Delivered)
		f.Conclude(leases[1], event.Dead)
		assert.Equal(f, second.Seq, f.Accept(Sample{ID: "a", To: notify}).Seq)
		assert.Equal(f, event.Delivered, State(f.Admit(Sample{ID: "a", To: deploy}, event.VerdictDuplicate)))
	},
	"a reservation keeps out only what would be a duplicate": func(f *Fixture) {
		reserve := func(sample Sample) error {
			release, err := f.Store.Reserve(f.Ctx, sample.Arrival().Event)
			if release != nil {
				f.Cleanup(release)
			}
			return err
		}
		require.NoError(f, reserve(Sample{ID: "a", To: deploy}))
		require.NoError(f, reserve(Sample{ID: "a", To: notify}))
		require.ErrorIs(f, reserve(Sample{ID: "a", To: notify}), store.ErrInFlight)
		f.Accept(Sample{ID: "a", To: otherHost})
		require.NoError(f, reserve(Sample{ID: "b", Signed: true, To: deploy}))
		require.ErrorIs(f, reserve(Sample{ID: "b", Signed: true, To: otherQuery}), store.ErrInFlight)
	},
}
