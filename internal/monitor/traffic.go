package monitor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// AllEndpoints names the sum of every endpoint's traffic. No endpoint can have this name.
const AllEndpoints = ":all"

// Figures are what happened in one stretch of time.
type Figures struct {
	_ struct{} `cbor:",toarray"`
	// Requests. Skipped ones were filtered or handshakes.
	Accepted, Duplicates, Skipped, Refused int
	// Attempts.
	Delivered, Failed int
	// Pending is the deepest that the queue was seen to be.
	Pending int
}

// Add adds the counts, and keeps the deeper queue.
func (f *Figures) Add(more Figures) {
	*f = Figures{
		Accepted:   f.Accepted + more.Accepted,
		Duplicates: f.Duplicates + more.Duplicates,
		Skipped:    f.Skipped + more.Skipped,
		Refused:    f.Refused + more.Refused,
		Delivered:  f.Delivered + more.Delivered,
		Failed:     f.Failed + more.Failed,
		Pending:    max(f.Pending, more.Pending),
	}
}

// A Range is a span of time up to now, in steps of equal length.
type Range struct {
	Name  string
	Step  time.Duration
	Steps int
}

// Ranges are those for which figures are kept.
var Ranges = []Range{{"1h", time.Minute, 60}, {"24h", 30 * time.Minute, 48}, {"7d", 3 * time.Hour, 56}}

func (r Range) stepAt(at time.Time) int64 { return at.Unix() / int64(r.Step.Seconds()) }

// A series holds figures by the name of their range, and then by the number of their step since 1970.
type series map[string]map[int64]Figures

func (s series) add(at time.Time, more Figures) {
	for _, r := range Ranges {
		if s[r.Name] == nil {
			s[r.Name] = map[int64]Figures{}
		}
		figures := s[r.Name][r.stepAt(at)]
		figures.Add(more)
		s[r.Name][r.stepAt(at)] = figures
	}
}

// withMinutes returns stored figures together with unsaved ones. Stored ones that cannot be read are dropped.
func withMinutes(stored []byte, minutes map[int64]*Figures) series {
	var s series
	if cbor.Unmarshal(stored, &s) != nil || s == nil {
		s = series{}
	}
	for minute, figures := range minutes {
		s.add(time.Unix(minute*60, 0), *figures)
	}
	for _, r := range Ranges {
		maps.DeleteFunc(
			s[r.Name],
			func(step int64, _ Figures) bool { return step <= r.stepAt(time.Now())-int64(r.Steps) },
		)
	}
	return s
}

// Traffic counts what the charts show. It adds its counts to those in the store, so
// that they survive a restart, and nodes that share a store show the same.
type Traffic struct {
	// saving keeps a reader from seeing counts both here and in the store, or in neither.
	saving sync.RWMutex
	mu     sync.Mutex
	// unsaved is by name, and then by minute since 1970.
	unsaved map[string]map[int64]*Figures
}

func (t *Traffic) add(name string, minute int64, more Figures) {
	if t.unsaved[name] == nil {
		t.unsaved[name] = map[int64]*Figures{}
	}
	if t.unsaved[name][minute] == nil {
		t.unsaved[name][minute] = new(Figures)
		maps.DeleteFunc(t.unsaved[name], func(old int64, _ *Figures) bool { return old < minute-maxUnsavedMinutes })
	}
	t.unsaved[name][minute].Add(more)
}

// maxUnsavedMinutes bounds the memory that counts take while nothing is saved.
const maxUnsavedMinutes = 24 * 60

// count adds to an endpoint's figures and to the sum.
func (t *Traffic) count(name string, at time.Time, more Figures) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(name, at.Unix()/60, more)
	t.add(AllEndpoints, at.Unix()/60, more)
}

// NoteDepth records how many events are pending.
func (t *Traffic) NoteDepth(summaries store.Summaries) {
	t.mu.Lock()
	defer t.mu.Unlock()
	minute, all := time.Now().Unix()/60, 0
	for name, summary := range summaries {
		if pending := summary.Counts[event.Pending]; pending > 0 {
			all += pending
			t.add(name, minute, Figures{Pending: pending})
			t.add(AllEndpoints, minute, Figures{Pending: all})
		}
	}
}

// Save moves the counts to the store, and returns for how many names it did. Unless it is the
// last time, refusals alone are not worth a write: a stranger could then keep the disk busy.
func (t *Traffic) Save(ctx context.Context, values store.KeyValue, last bool) (saved int) {
	t.mu.Lock()
	var names []string
	for name, minutes := range t.unsaved {
		if last ||
			slices.ContainsFunc(
				slices.Collect(maps.Values(minutes)),
				func(f *Figures) bool { return *f != Figures{Refused: f.Refused} },
			) {
			names = append(names, name)
		}
	}
	t.mu.Unlock()
	for _, name := range names {
		if t.save(ctx, values, name) != nil {
			break // the store's trouble is a problem of its own
		}
		saved++
	}
	return saved
}

// saveTimeout bounds how long a stalled database keeps the charts waiting.
const saveTimeout = 2 * time.Second

func (t *Traffic) save(ctx context.Context, values store.KeyValue, name string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A write that is cut off may have happened, and would be counted twice.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	minutes := t.unsaved[name]
	delete(t.unsaved, name)
	t.mu.Unlock()
	err := values.UpdateValue(ctx, store.ChartPrefix+name, func(stored []byte) []byte {
		encoded, _ := cbor.Marshal(withMinutes(stored, minutes)) // its types cannot fail
		return encoded
	})
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		for minute, figures := range minutes {
			t.add(name, minute, *figures)
		}
	}
	return err
}

// An Interval is one step of a range.
type Interval struct {
	Start time.Time
	Figures
}

// Read returns the steps of a range, oldest first.
func (t *Traffic) Read(ctx context.Context, values store.KeyValue, name string, r Range) ([]Interval, error) {
	t.saving.RLock()
	defer t.saving.RUnlock()
	stored, err := values.GetValue(ctx, store.ChartPrefix+name)
	t.mu.Lock()
	steps := withMinutes(stored, t.unsaved[name])[r.Name]
	t.mu.Unlock()
	intervals, first := make([]Interval, r.Steps), r.stepAt(time.Now())-int64(r.Steps-1)
	for i := range intervals {
		step := first + int64(i)
		intervals[i] = Interval{time.Unix(step*int64(r.Step.Seconds()), 0).UTC(), steps[step]}
	}
	return intervals, err
}
