package index

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddy-postern/postern/internal/event"
)

// BlockSize is how many consecutive Seqs one block covers.
const BlockSize = 256

// A block sums up its rows. It replaces secondary indexes: a search reads only the
// blocks that can match, and a flush writes one more key for each, not several for each event.
type block struct {
	// First and Last bound when the events were received.
	First  event.Time `cbor:"1,keyasint"`
	Last   event.Time `cbor:"2,keyasint"`
	Groups []group    `cbor:"3,keyasint"`
	// Live is how many bytes of each segment the rows refer to.
	Live map[uint32]int64 `cbor:"4,keyasint,omitempty"`

	id uint64
	// version grows with each change.
	version uint64
	// oldest caches when the first row of each class was received. It is nil until that is asked for.
	oldest map[Class]event.Time
}

// A Class is what a block counts its rows by.
type Class struct {
	Endpoint string `cbor:"1,keyasint"`
	// States is "billing:delivered default:pending", or the state alone for
	// an event that goes only to the default target, or to none.
	States  string `cbor:"2,keyasint"`
	HasBody bool   `cbor:"3,keyasint,omitempty"`
}

type group struct {
	Class
	Rows int `cbor:"4,keyasint"`
	// pendingCount is that of the class.
	pendingCount int
}

func classify(e *event.Event) Class {
	class := Class{Endpoint: e.Endpoint, HasBody: e.HasBody}
	switch {
	case e.Skipped != nil:
		class.States = string(e.Skipped.State)
	case len(e.Deliveries) == 1 && e.Deliveries[0].Target == event.DefaultTarget:
		class.States = string(e.Deliveries[0].EffectiveState())
	default:
		var pairs []string
		for target, state := range e.TargetStates {
			pairs = append(pairs, target+":"+string(state))
		}
		class.States = strings.Join(pairs, " ")
	}
	return class
}

// TargetStates yields the same as event.Event.TargetStates does for each row of the class.
func (c Class) TargetStates(yield func(string, event.State) bool) {
	for pair := range strings.SplitSeq(c.States, " ") {
		target, state, hasTarget := strings.Cut(pair, ":")
		if !hasTarget {
			target, state = event.SkippedTarget(event.State(pair)), pair
		}
		if !yield(target, event.State(state)) {
			return
		}
	}
}

// IsFinished reports whether every delivery is.
func (c Class) IsFinished() bool {
	return !event.HasState(c.TargetStates, "", event.Pending) && !event.HasState(c.TargetStates, "", event.Dead)
}

// countPending returns how many deliveries of each row of the class are pending.
func (c Class) countPending() (count int) {
	for _, state := range c.TargetStates {
		if event.Pending.Includes(state) {
			count++
		}
	}
	return count
}

func (b *block) countRows() (count int) {
	for _, g := range b.Groups {
		count += g.Rows
	}
	return count
}

// tally adds a row to the sums when sign is 1, and takes it out when sign is -1. It returns the row's group.
func (b *block) tally(row *Row, sign int) group {
	received := row.Event.Received
	b.First, b.Last = min(cmp.Or(b.First, received), received), max(b.Last, received)
	b.version++
	b.oldest = nil
	if b.Live == nil {
		b.Live = map[uint32]int64{}
	}
	for extent := range row.Extents {
		b.Live[extent.Segment] += int64(sign) * extent.Length
		if b.Live[extent.Segment] == 0 {
			delete(b.Live, extent.Segment)
		}
	}

	class := classify(row.Event)
	i := slices.IndexFunc(b.Groups, func(g group) bool { return g.Class == class })
	if i < 0 {
		i = len(b.Groups)
		b.Groups = append(b.Groups, group{Class: class, pendingCount: class.countPending()})
	}
	b.Groups[i].Rows += sign
	own := b.Groups[i]
	if own.Rows == 0 {
		b.Groups = slices.Delete(b.Groups, i, i+1)
	}
	return own
}
