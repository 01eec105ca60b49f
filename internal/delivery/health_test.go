package delivery

import (
	"cmp"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/sink"
)

// A trial feeds results to a target's health, a second apart.
type trial struct {
	health
	now     time.Time
	retries map[uint64]*event.Retry
}

func (t *trial) try(seq uint64, kind sink.Outcome) (verdict judgement) {
	t.now = t.now.Add(time.Second)
	result := &sink.Result{Outcome: kind, Started: event.At(t.now), Status: http.StatusTeapot}
	if kind == sink.Succeeded {
		t.succeeded(result, t.now)
		return verdict
	}
	t.retries[seq] = cmp.Or(t.retries[seq], new(event.Retry))
	verdict = t.judge(seq, t.retries[seq], result, 0, t.now)
	t.retries[seq].FailedAt, t.retries[seq].Poison = event.At(t.now), t.retries[seq].Poison || verdict.poison
	return verdict
}

func TestHealth(t *testing.T) {
	// A letter is an outcome, and the digit after it the event: succeeded, failed, unreachable, or bad gateway.
	kinds := map[byte]sink.Outcome{'s': sink.Succeeded, 'f': sink.Failed, 'u': sink.Unreachable, 'b': sink.Unavailable}
	for _, c := range []struct {
		results string
		state   monitor.HealthState
		last    judgement
	}{
		{"f1", monitor.Up, judgement{overtake: true}},
		{"u1", monitor.Unknown, judgement{probing: true}},
		{"s9 b1 b1", monitor.Up, judgement{probing: true, overtake: true}},
		{"s9 b1 b2 b3", monitor.Down, judgement{probing: true}},
		{"u1 u1 u1", monitor.Down, judgement{probing: true}},
		{"u1 u1 u1 s1", monitor.Up, judgement{}},
		{"f1 f1 f1 f1 f1 f1", monitor.Up, judgement{overtake: true}},
		{"f1 f2 f3 f4 f5", monitor.Up, judgement{probing: true, backingOff: []uint64{1, 2, 3, 4, 5}}},
		{"f1 f2 f3 f4 f5 f6", monitor.Failing, judgement{probing: true}},
		{"f1 f2 f3 f4 s9 f5", monitor.Up, judgement{overtake: true}},
		{"f1 f2 f3 f4 f5 b1 f2 b3", monitor.Failing, judgement{probing: true, overtake: true}},
		{"b1 s9 b1 b1 b1 b1", monitor.Up, judgement{poison: true, overtake: true}},
		{"f1 f2 f3 s9 f4 f5 s8 f1 f2 f3 f4 f5", monitor.Up, judgement{poison: true, overtake: true}},
		{"b1 s9 b1 u1 u1 u1", monitor.Down, judgement{probing: true}},
		{"b1 b1 b1 f1 f1 f1 f1 f1", monitor.Up, judgement{overtake: true}},
	} {
		run := &trial{
			health:  health{Health: monitor.Health{State: monitor.Unknown}},
			now:     time.Unix(1e9, 0),
			retries: map[uint64]*event.Retry{},
		}
		var last judgement
		for result := range strings.FieldsSeq(c.results) {
			last = run.try(uint64(result[1]-'0'), kinds[result[0]])
		}
		assert.Equal(t, c.state, run.State, c.results)
		assert.Equal(t, c.last, last, c.results)
		assert.Equal(t, run.now, run.LastTry)
	}
}
