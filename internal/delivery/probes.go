package delivery

import (
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// roundDelays are the times between rounds of probes. The last repeats, and stays under the promised 5 s.
var roundDelays = []time.Duration{
	250 * time.Millisecond,
	750 * time.Millisecond,
	1250 * time.Millisecond,
	2500 * time.Millisecond,
	4500 * time.Millisecond,
}

// These allowances keep an outage of 90 s to under 100 attempts.
const (
	// extraProbes is how many may go between rounds, to try new order keys at once.
	extraProbes = 16
	// firstOvertakes is how many later events may be tried after their key's oldest has failed.
	// Half as many are allowed again after each overtakeRounds.
	firstOvertakes = 16
	overtakeRounds = 18
)

// A probeKind says which partition a probe is for.
type probeKind int

const (
	// noProbe is for an attempt that is not a probe.
	noProbe probeKind = iota
	// oldestPartition begins each round, so that an app which is back gets its oldest event first.
	oldestPartition
	// newestPartition is for one that has not been tried, since a new event is the likeliest to be sound.
	newestPartition
	// nextPartition goes through the others in task, so that a poison event cannot pose as an outage.
	nextPartition
	// extraPartition is nextPartition between rounds.
	extraPartition
	// samePartition is for a later event whose key's oldest has just failed.
	samePartition
)

// probes schedules the attempts at a target that is down or failing. They go one at a time.
type probes struct {
	began event.Time
	// lastSign is when an attempt last showed the target's trouble, and notBefore is its Retry-After.
	lastSign, notBefore time.Time

	nextRound time.Time
	rounds    int
	// step is the next probe of the round, or noProbe between rounds.
	step probeKind
	// These are the Seqs that nextPartition, newestPartition and extraPartition go on from, and the one that oldestPartition found.
	cursor, newest, tried, oldest uint64
	extras, overtakes             int
}

func newProbes(now time.Time) *probes {
	return &probes{
		began:     event.At(now),
		nextRound: now.Add(roundDelays[0]),
		extras:    extraProbes,
		overtakes: firstOvertakes,
	}
}

// next says which partition to probe now, if any, and when to ask again in any case.
func (p *probes) next(now time.Time) (kind probeKind, expected store.ClaimOptions, again time.Time) {
	if now.Before(p.notBefore) {
		return noProbe, expected, p.notBefore
	}
	if p.step == noProbe && !now.Before(p.nextRound) {
		p.beginRound(now)
	}
	switch expected.Limit = 1; {
	case p.step == oldestPartition:
		// A partition whose oldest event is poison will do if there is no other.
		expected.Retries, expected.RetriesLast = 1, true
	case p.step == newestPartition:
		expected.Newest, expected.After = true, p.newest
	case p.step == nextPartition:
		expected.After = max(p.cursor, p.oldest)
	case p.extras > 0:
		expected.After = p.tried
		return extraPartition, expected, p.nextRound
	}
	return p.step, expected, p.nextRound
}

func (p *probes) beginRound(now time.Time) {
	p.rounds++
	p.step, p.nextRound = oldestPartition, now.Add(roundDelays[min(p.rounds, len(roundDelays)-1)])
	if p.rounds%overtakeRounds == 0 {
		p.overtakes = max(p.overtakes, firstOvertakes/2)
	}
}

// failed moves on after an attempt at the event with this Seq. An event that never contacts the app uses no probe.
func (p *probes) failed(kind probeKind, seq uint64) {
	switch kind {
	case noProbe:
		p.tried = max(p.tried, seq)
	case oldestPartition:
		p.oldest, p.step = seq, newestPartition
	case newestPartition:
		p.step = noProbe
	case nextPartition:
		p.cursor, p.step = seq, noProbe
	case extraPartition:
		p.tried, p.extras = seq, p.extras-1
	case samePartition:
		return
	}
	p.newest = max(p.newest, seq)
}

// foundNothing moves on when there is no such partition, and reports whether another is to be looked for now.
func (p *probes) foundNothing(kind probeKind) (goOn bool) {
	switch {
	case kind == newestPartition:
		p.step = nextPartition
	case kind == nextPartition && p.cursor > p.oldest:
		p.cursor = 0
	default:
		p.step = noProbe
	}
	return p.step != noProbe
}

func (p *probes) allowOvertake(now time.Time) bool {
	if p.overtakes == 0 || now.Before(p.notBefore) {
		return false
	}
	p.overtakes--
	return true
}
