package delivery

import (
	"time"

	"github.com/caddy-postern/postern/internal/store"
)

// overduePerSlot bounds the attempts that have given up their slot but not returned, for each unit
// of concurrency. A few hung scripts must not stop the rest, nor pile up on the app without end.
const overduePerSlot = 16

// A phase is what a task is doing.
type phase int

const (
	// running is the only phase that takes up concurrency.
	running phase = iota
	// recording is for a result that is being synced.
	recording
	// overdue is for an attempt that is slow or has timed out, and has not returned.
	overdue
	// waiting is for a task that waits for the memory to load its message.
	waiting
	finished
)

// A slot is one task's share of a target's limits.
type slot struct {
	phase phase
	// retry is whether the delivery was backing off.
	retry bool
	probe probeKind
	began time.Time
}

// slots counts the tasks under way.
type slots struct {
	taken   map[*slot]struct{}
	inPhase [finished + 1]int
	// retries and probes count those that are running. A probe also counts while it is recording.
	retries, probes int
}

func (s *slots) take(retry bool, probe probeKind) *slot {
	taken := &slot{running, retry, probe, time.Now()}
	s.taken[taken] = struct{}{}
	s.count(taken, 1)
	return taken
}

func (s *slots) move(taken *slot, to phase) {
	s.count(taken, -1)
	taken.phase = to
	if to == overdue {
		taken.probe = noProbe
	}
	if to == finished {
		delete(s.taken, taken)
	}
	s.count(taken, 1)
}

func (s *slots) count(taken *slot, sign int) {
	s.inPhase[taken.phase] += sign
	if taken.retry && taken.phase == running {
		s.retries += sign
	}
	if taken.probe != noProbe && taken.phase != finished {
		s.probes += sign
	}
}

// getClaimOptions says how many tasks may start. A slot is used again while its last result is being synced,
// so a crash can repeat at most twice the concurrency. Retries get half of the slots at most,
// since one that hangs could not make way for a first attempt that comes later.
func (s *slots) getClaimOptions(concurrency int) store.ClaimOptions {
	free := concurrency - s.inPhase[running]
	withoutSlot := max(s.inPhase[overdue], s.inPhase[waiting])
	return store.ClaimOptions{
		Limit:   min(free, free+concurrency-s.inPhase[recording], overduePerSlot*concurrency-withoutSlot),
		Retries: max(concurrency/2, 1) - s.retries, RetriesLast: concurrency == 1,
	}
}
