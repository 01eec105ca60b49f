package index

import (
	"bytes"
	"slices"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A Search finds a filter's events, a block at a time.
type Search struct {
	index  *Index
	filter store.Filter
	// A match has at least one term of each group.
	termGroups [][]hashedTerm
}

type hashedTerm struct {
	hash  [4]byte
	value []byte
}

// NewSearch prepares a search.
func (x *Index) NewSearch(filter store.Filter) *Search {
	s := &Search{index: x, filter: filter}
	for _, term := range filter.Terms() {
		s.addTermGroup(term)
	}
	s.addTermGroup(filter.AnyObject.Terms()...)
	return s
}

func (s *Search) addTermGroup(terms ...string) {
	var hashed []hashedTerm
	for _, term := range terms {
		hashed = append(hashed, hashedTerm{hashTerm(term), []byte(store.TermValue(term))})
	}
	if hashed != nil {
		s.termGroups = append(s.termGroups, hashed)
	}
}

// FindBlocks returns those that may hold a match, oldest first.
func (s *Search) FindBlocks() []BlockInfo {
	f := &s.filter
	return s.index.FindBlocks(func(b BlockInfo, class Class) bool {
		return (f.Before == 0 || b.ID*BlockSize < f.Before) && b.Last >= f.Since && (f.Until == 0 || b.First < f.Until) &&
			(f.Endpoint == "" || f.Endpoint == class.Endpoint) &&
			event.HasState(class.TargetStates, f.Target, f.State)
	})
}

// listSubstrings returns groups of texts, such that a matching row's encoding holds one
// of each. Looking for them is far cheaper than decoding the row. An empty group matches no row.
func (s *Search) listSubstrings(view *blockView) (groups [][][]byte) {
	if s.filter.State != "" && s.filter.State != event.Held {
		groups = append(groups, [][]byte{[]byte(s.filter.State)})
	}
	if s.filter.Endpoint != "" {
		groups = append(groups, [][]byte{[]byte(s.filter.Endpoint)})
	}
	if len(s.termGroups) == 0 && s.filter.Type == "" {
		return groups
	}
	var list termList
	if _, err := GetDecoded(view.txn, numberedKey(termsPrefix, view.id), &list); err != nil || list.Full {
		return groups
	}
	for _, terms := range s.termGroups {
		var present [][]byte
		for _, term := range terms {
			if bytes.Contains(list.Hashes, term.hash[:]) {
				present = append(present, term.value)
			}
		}
		groups = append(groups, present)
	}
	if s.filter.Type != "" {
		var present [][]byte
		for _, eventType := range list.Types {
			if glob.Match(s.filter.Type, eventType) {
				present = append(present, []byte(eventType))
			}
		}
		groups = append(groups, present)
	}
	return groups
}

// MatchBlock returns copies of a block's matching events, newest first.
// matchMessage, if set, must be true too of the extent of an event's message.
func (s *Search) MatchBlock(id uint64, matchMessage func(segmentlog.Extent) bool) ([]*event.Event, error) {
	view := s.index.viewBlock(id)
	defer view.txn.Discard()
	groups := s.listSubstrings(view)
	mayMatch := func(value []byte) bool {
		for _, substrings := range groups {
			if !slices.ContainsFunc(
				substrings,
				func(substring []byte) bool { return bytes.Contains(value, substring) },
			) {
				return false
			}
		}
		return matchMessage == nil || matchEncodedMessage(value, matchMessage)
	}
	if slices.ContainsFunc(groups, func(substrings [][]byte) bool { return substrings == nil }) {
		mayMatch = nil
	}
	rows, err := s.index.collectRows(view, mayMatch)
	var events []*event.Event
	for _, row := range slices.Backward(rows) {
		switch {
		case !s.filter.Match(row.Event):
		case view.dirtyRows[row.Event.Seq] == nil:
			events = append(events, row.Event)
		case matchMessage == nil || matchMessage(row.Message):
			events = append(events, row.Event.Clone())
		}
	}
	return events, err
}

// matchEncodedMessage decodes no more of a row than it needs to find the message.
func matchEncodedMessage(value []byte, match func(segmentlog.Extent) bool) bool {
	var row struct {
		Message segmentlog.Extent `cbor:"2,keyasint"`
	}
	if _, err := event.Decoding.UnmarshalFirst(value, &row); err != nil {
		return true // decoding the whole row reports the damage
	}
	return match(row.Message)
}
