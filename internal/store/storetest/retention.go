package storetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

var retentionCases = map[string]func(*Fixture){
	"the body goes first, and the ID later": func(f *Fixture) {
		evt := f.Accept(Sample{ID: "a"})
		f.Conclude(f.Claim("a")[0], event.Delivered)
		f.Expire(event.DefaultKeep - time.Second)
		assert.NotNil(f, f.Load(evt.Seq).Message)

		f.Expire(event.DefaultKeep)
		assert.Nil(f, f.Load(evt.Seq).Message)
		assert.Empty(f, f.Load(evt.Seq).Replies)
		f.Admit(Sample{ID: "a"}, event.VerdictDuplicate)

		assert.Zero(f, f.Summary().Settings.ForgottenUntil)
		f.Expire(event.DefaultRemember)
		assert.Equal(f, evt.Created, f.Summary().Settings.ForgottenUntil)
		_, err := f.Store.Load(f.Ctx, evt.Seq)
		require.ErrorIs(f, err, store.ErrNotFound)
		assert.Empty(f, f.Summary().Counts)
		f.Restart()
		assert.Greater(f, f.Accept(Sample{ID: "a"}).Seq, evt.Seq)
	},

	"pending and dead events never expire": func(f *Fixture) {
		f.Accept(Sample{ID: "dead"}, Sample{ID: "pending"})
		leases := f.Claim("dead", "pending")
		f.Conclude(leases[0], event.Dead)
		f.Expire(100 * event.DefaultRemember)
		f.Restart()
		assert.Equal(f, "body of dead", string(f.Load(leases[0].Event.Seq).Message.Body))
		assert.Equal(f, "body of pending", string(f.Claim("pending")[0].Message.Body))
	},

	"each endpoint has its own retention": func(f *Fixture) {
		require.NoError(f, f.Store.Configure(f.Ctx, "brief", func(s *store.Settings) { s.Retention.Keep = time.Hour }))
		brief := f.Admit(Sample{ID: "a", Endpoint: "brief", Filtered: true}, event.VerdictFiltered)
		usual := f.Admit(Sample{ID: "a", Filtered: true}, event.VerdictFiltered)
		f.Restart()
		f.Expire(time.Hour)
		assert.Nil(f, f.Load(brief.Seq).Message)
		assert.NotNil(f, f.Load(usual.Seq).Message)
	},

	"forgetting an event leaves the keys that a later one took over": func(f *Fixture) {
		f.Admit(Sample{ID: "old", Object: "ch_1", Filtered: true}, event.VerdictFiltered)
		f.Accept(Sample{ID: "new", Object: "ch_1", After: event.DefaultRemember})
		f.Expire(event.DefaultRemember)
		f.Admit(Sample{ID: "twin", Object: "ch_1", After: event.DefaultRemember}, event.VerdictDuplicate)
	},
}
