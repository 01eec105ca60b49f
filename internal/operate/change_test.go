package operate

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

// change makes a replay or a discard, and requires it to succeed.
func (r *rig) change(do func(context.Context, Change) (*Outcome, error), query string) *Outcome {
	r.Helper()
	change, err := ParseChange(values(r.T, query))
	require.NoError(r, err)
	outcome, err := do(r.Ctx, change)
	require.NoError(r, err)
	return outcome
}

// confirm makes a dry run, and returns the query that confirms it.
func (r *rig) confirm(do func(context.Context, Change) (*Outcome, error), query string) string {
	r.Helper()
	confirmation, err := r.change(do, query+"&dry_run=true").Confirmation.MarshalText()
	require.NoError(r, err)
	return query + "&confirmation=" + string(confirmation)
}

func TestConfirmedDiscardSparesEventsThatItDidNotShow(t *testing.T) {
	run(t, func(r *rig) {
		older := r.Accept(sample{ID: "older"})
		lease := r.Claim("older")[0]
		r.kill("shown")
		confirmed := r.confirm(r.operator.Discard, "state=dead")
		r.Conclude(lease, event.Dead)
		r.kill("newer")

		assert.Equal(r, 1, r.change(r.operator.Discard, confirmed).Changed)

		assert.Equal(r, []string{"newer", "older"}, r.list("state=dead"))
		assert.Equal(r, []string{"shown"}, r.list("state=discarded"))
		assert.NotNil(r, r.Load(older.Seq).Message)
	})
}

func TestConfirmationSentTwiceReplaysOnce(t *testing.T) {
	run(t, func(r *rig) {
		r.kill("a")
		confirmed := r.confirm(r.operator.Replay, "id=a")
		r.ClaimNothing()
		r.change(r.operator.Replay, confirmed)
		r.Conclude(r.Claim("a")[0], event.Delivered)

		assert.Equal(r, 1, r.change(r.operator.Replay, confirmed).Changed, "the second answer is the same as the first")
		r.ClaimNothing()
	})
}

func TestReplayToOneTargetLeavesTheOther(t *testing.T) {
	run(t, func(r *rig) {
		r.Accept(sample{ID: "a", Targets: bothTargets})
		for _, target := range bothTargets {
			r.Conclude(r.ClaimFrom(target, storetest.Everything, "a")[0], event.Delivered)
		}

		r.change(r.operator.Replay, "id=a&target="+analytics)

		r.ClaimNothing()
		r.ClaimFrom(analytics, storetest.Everything, "a")
	})
}

func TestBodyIsErasedOnlyWhenNoTargetStillNeedsIt(t *testing.T) {
	run(t, func(r *rig) {
		evt := r.Accept(sample{ID: "a", Targets: bothTargets})

		outcome := r.change(r.operator.Discard, "id=a&target="+analytics)
		assert.Contains(r, outcome.Warnings, "1 of the bodies are kept, because other targets are still to get them")
		assert.NotNil(r, r.Load(evt.Seq).Message)

		r.change(r.operator.Discard, "id=a")
		assert.Nil(r, r.Load(evt.Seq).Message)
		assert.Equal(r, map[string]int{"the body is discarded": 1}, r.change(r.operator.Replay, "id=a").Skipped)
	})
}

func TestChangeWithNoFilterIsRefused(t *testing.T) {
	run(t, func(r *rig) {
		r.kill("a")

		_, err := r.operator.Discard(r.Ctx, Change{})

		require.ErrorContains(r, err, "at least one filter")
		assert.Equal(r, []string{"a"}, r.list("state=dead"))
	})
}

func TestConfirmedDiscardKeepsEventsThatARelativeSinceHasPassed(t *testing.T) {
	run(t, func(r *rig) {
		r.kill("a")
		confirmed := r.confirm(r.operator.Discard, "since=10s")
		time.Sleep(time.Minute) // advances the fake clock

		assert.Equal(r, 1, r.change(r.operator.Discard, confirmed).Changed)
	})
}

func TestDryRunAndChangeListTheSameNewestEvents(t *testing.T) {
	run(t, func(r *rig) {
		for i := range maxListedEvents + 3 {
			r.Accept(sample{ID: fmt.Sprint("evt_", i)})
		}
		preview := r.change(r.operator.Discard, "state=pending&dry_run=true")

		result := r.change(r.operator.Discard, "state=pending")

		require.Len(r, result.Events, maxListedEvents)
		assert.Equal(r, fmt.Sprint("evt_", maxListedEvents+2), result.Events[0].ID)
		assert.Equal(r, preview.Events, result.Events)
		assert.Equal(r, 3, result.CountUnlisted())
	})
}
