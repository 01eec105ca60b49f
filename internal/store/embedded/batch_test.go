package embedded

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/verifier"
)

// newLargestArrival returns an arrival whose row is larger than one Badger transaction.
func newLargestArrival() *event.Arrival {
	arrival := sample{ID: "batch"}.Arrival()
	evt := arrival.Event
	evt.Identity.IDs = make([]dedupe.Key, verifier.MaxMembers)
	for i := range evt.Identity.IDs {
		binary.BigEndian.PutUint32(evt.Identity.IDs[i][:], uint32(i+1))
		evt.MemberIDs = append(evt.MemberIDs, fmt.Sprintf("%0*d", event.MaxMemberIDBytes/verifier.MaxMembers+1, i))
	}
	for i := range 63 {
		evt.AddDelivery(event.NewDelivery(fmt.Sprintf("%064d", i), 0, 0, 0))
	}
	for i := range evt.Deliveries {
		for j := range 200 {
			kind := event.StepKind(fmt.Sprint("attempt", j%5))
			evt.Deliveries[i].History.Add(event.Step{At: event.Now(), Kind: kind, Note: strings.Repeat("n", 200)})
		}
	}
	return arrival
}

func TestTheLargestWriteFitsInABatchThatIsAllButFull(t *testing.T) {
	for _, fillerSize := range []int{1, 4 << 10} { // Badger limits both the entries and their bytes
		t.Run(fmt.Sprint(fillerSize), func(t *testing.T) {
			r := newHarness(t)
			writes := r.Backend.(*Store).writes
			filled, done := make(chan struct{}), make(chan error)
			go func() {
				done <- writes.Submit(r.Ctx, write{stage: func(b *batch) error {
					for i := range maxBatchRows - 1 {
						filler := sample{ID: fmt.Sprintf("%0*d", fillerSize, i)}.Arrival().Event
						filler.Seq = b.takeSeq()
						b.setKeys(filler.Identity.IDs, filler.Seq)
						b.putEvent(nil, &index.Row{Event: filler})
					}
					close(filled)
					for len(writes.Waiting) == 0 {
						runtime.Gosched()
					}
					return nil
				}})
			}()
			<-filled
			admission, err := r.Store.Admit(r.Ctx, newLargestArrival())

			require.NoError(t, <-done)
			require.NoError(t, err)
			assert.Equal(t, event.VerdictAccepted, admission.Verdict)
			require.NoError(t, r.getDatabase().index.Flush())
			r.Restart()
			assert.Equal(t, admission.Event, r.Load(maxBatchRows).Event)
			assert.Empty(t, r.Store.DescribeDamage())
		})
	}
}

func TestAnEventThatIsBeingQueuedCannotGoInline(t *testing.T) {
	r := newHarness(t)
	var whileSyncing error
	reserveFirst := func(log *segmentlog.Log) error {
		_, whileSyncing = r.Store.Reserve(r.Ctx, sample{ID: "a"}.Arrival().Event)
		return log.Sync()
	}
	r.sync.Store(&reserveFirst)

	r.Accept(sample{ID: "a"})

	require.ErrorIs(t, whileSyncing, store.ErrInFlight)
	release, err := r.Store.Reserve(r.Ctx, sample{ID: "a"}.Arrival().Event)
	require.NoError(t, err)
	assert.Nil(t, release, "once it is on disk, a copy is a duplicate")
}
