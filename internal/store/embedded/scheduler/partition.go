package scheduler

import (
	"cmp"
	"slices"

	"github.com/caddy-postern/postern/internal/event"
)

// A member is a queued delivery, packed so that a large backlog stays small.
type member struct {
	seq uint64
	// schedule is the due time, shifted left to make room for the two flags.
	schedule int64
}

const (
	strictFlag = 1 << iota
	retryFlag
	flagBits = iota
)

func newMember(seq uint64, schedule event.Schedule) member {
	m := member{seq, int64(schedule.Due) << flagBits}
	if schedule.Strict {
		m.schedule |= strictFlag
	}
	if schedule.IsRetry {
		m.schedule |= retryFlag
	}
	return m
}

func (m member) due() event.Time { return event.Time(m.schedule >> flagBits) }
func (m member) isRetry() bool   { return m.schedule&retryFlag != 0 }

// strictDue returns the due time if it is strict, and otherwise zero.
func (m member) strictDue() event.Time {
	if m.schedule&strictFlag != 0 {
		return m.due()
	}
	return 0
}

// A partition holds the deliveries of one order key, oldest first, and its wake time as store.Queue describes.
type partition struct {
	members []member
	wake    event.Time
}

func (p *partition) due() event.Time { return max(p.wake, p.members[0].strictDue()) }

func (p *partition) search(seq uint64) (index int, found bool) {
	return slices.BinarySearchFunc(p.members, seq, func(m member, seq uint64) int { return cmp.Compare(m.seq, seq) })
}

// put adds a member, or replaces the one with its Seq.
func (p *partition) put(m member) {
	if len(p.members) == 0 {
		p.wake = m.due()
	}
	p.wake = min(p.wake, m.due())
	if i, found := p.search(m.seq); found {
		p.members[i] = m
	} else {
		p.members = slices.Insert(p.members, i, m)
	}
}

func (p *partition) remove(seq uint64) {
	switch i, found := p.search(seq); {
	case !found:
		return
	case i == 0:
		p.members = p.members[1:] // without a copy, since a partition may be long
	default:
		p.members = slices.Delete(p.members, i, i+1)
	}
	p.wake = 0
}

// partitions holds a queue's by key. Most of a large backlog is
// partitions with one member, which are stored without a partition struct.
type partitions struct {
	// dueNow has the Seq of a lone member that has no schedule, and single any other lone member.
	dueNow map[uint64]uint64
	single map[uint64]member
	other  map[uint64]*partition
	// peakCount is the most that the maps have held. They never shrink by themselves.
	peakCount int
}

func newPartitions() partitions {
	return partitions{dueNow: map[uint64]uint64{}, single: map[uint64]member{}, other: map[uint64]*partition{}}
}

// get returns a partition, which has no members if it does not exist. A change to it takes effect with set.
func (s *partitions) get(key uint64) partition {
	if seq, ok := s.dueNow[key]; ok {
		return partition{members: []member{{seq: seq}}}
	}
	if m, ok := s.single[key]; ok {
		return partition{members: []member{m}, wake: m.due()}
	}
	if p := s.other[key]; p != nil {
		return *p
	}
	return partition{}
}

func (s *partitions) set(key uint64, p partition) {
	delete(s.dueNow, key)
	delete(s.single, key)
	delete(s.other, key)
	switch {
	case len(p.members) == 0:
	case len(p.members) > 1 || p.wake != p.members[0].due():
		s.other[key] = &partition{p.members, p.wake}
	case p.members[0].schedule == 0:
		s.dueNow[key] = p.members[0].seq
	default:
		s.single[key] = p.members[0]
	}
	count := len(s.dueNow) + len(s.single) + len(s.other)
	s.peakCount = max(s.peakCount, count)
	if count == 0 && s.peakCount > entriesPerChunk {
		*s = newPartitions()
	}
}
