package operate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

func (r *rig) problems() (kinds []alert.Kind) {
	for _, problem := range r.operator.Detector.FindProblems(r.Ctx, 0).Problems {
		kinds = append(kinds, problem.Kind)
	}
	return kinds
}

func TestBacklogCountsFromAReplayAndNotFromTheArrival(t *testing.T) {
	run(t, func(r *rig) {
		r.Accept(sample{ID: "a", After: event.Now().Sub(storetest.Epoch)})
		time.Sleep(time.Hour - time.Second)
		assert.Empty(r, r.problems())
		time.Sleep(2 * time.Second)
		assert.Equal(r, []alert.Kind{alert.Backlog}, r.problems())

		r.Conclude(r.Claim("a")[0], event.Dead)
		assert.Equal(r, []alert.Kind{alert.DeadEvents}, r.problems())
		r.change(r.operator.Replay, "id=a")
		assert.Empty(r, r.problems())
	})
}

func TestEventsOfARemovedTargetAreOrphaned(t *testing.T) {
	run(t, func(r *rig) {
		r.Accept(sample{ID: "a", Targets: []string{"removed"}})

		assert.Equal(r, []alert.Kind{alert.OrphanedEvents}, r.problems())
	})
}

func TestWrongSignaturesAreAProblemOnlyWhenTheyLastAndNonePasses(t *testing.T) {
	run(t, func(r *rig) {
		watched := r.operator.Monitor.Endpoint(storetest.Endpoint)
		watched.Expect(string(verifier.SignatureMismatch), monitor.Handshake)
		forge := func() {
			watched.Request(
				&monitor.Request{
					Outcome: string(verifier.SignatureMismatch),
					Refusal: &verifier.Refusal{Reason: verifier.SignatureMismatch},
				},
			)
		}
		for range 100 {
			forge()
		}
		time.Sleep(time.Minute)
		assert.Empty(r, r.problems())

		forge()
		assert.Equal(r, []alert.Kind{alert.SignaturesFailing}, r.problems())

		watched.Request(&monitor.Request{Outcome: monitor.Handshake, Proof: &verifier.Proof{}})
		forge()
		assert.Empty(r, r.problems())
	})
}

func TestOutageFromBeforeARestartStaysOpenUntilTheAppIsSeenToBeUp(t *testing.T) {
	run(t, func(r *rig) {
		r.Accept(sample{ID: "a", After: event.Now().Sub(storetest.Epoch)})
		recorded := []alert.Problem{{Kind: alert.AppDown, Endpoint: storetest.Endpoint, Target: event.DefaultTarget}}
		assert.Equal(r, recorded, r.operator.Detector.FindProblems(r.Ctx, 0).MergeProblems(recorded))

		r.operator.Monitor.Endpoint(
			storetest.Endpoint,
		).Target(
			event.DefaultTarget,
		).SetHealth(
			monitor.Health{State: monitor.Up},
		)
		assert.Empty(r, r.operator.Detector.FindProblems(r.Ctx, 0).MergeProblems(recorded))
	})
}
