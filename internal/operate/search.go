package operate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/textsearch"
)

const (
	maxText = 1000
	// progressInterval is the time between two reports of a search's progress.
	progressInterval = 250 * time.Millisecond
)

// errEnough ends a search early.
var errEnough = errors.New("enough were found")

var gzipHeader = http.Header{"Content-Encoding": {"gzip"}}

// searchOmissions counts the events that a text search did not select, although they have the text or may have it.
type searchOmissions struct {
	// partialCount is the number that have the text only inside a longer value.
	partialCount int
	// unreadableCount is the number whose body could not be read.
	unreadableCount int
}

func (s searchOmissions) formatWarnings() []string {
	if s.unreadableCount == 0 {
		return nil
	}
	bodies := english.Plural(s.unreadableCount, "body", "bodies")
	return []string{bodies + " could not be searched, because of damage or a missing encrypt key"}
}

// A bodySearch is one run of searchBodies.
type bodySearch struct {
	searchOmissions
	store         store.Store
	matcher       *textsearch.Matcher
	wholeValues   bool
	searchedCount int
}

// searchBodies visits, newest first, the events that match the query and have its text in their
// body. It uses one goroutine and holds no lock for long, so intake goes on beside it.
func (o *Operator) searchBodies(
	ctx context.Context, query Query, visit func(*event.Event) error,
) (searchOmissions, error) {
	summaries, err := o.Store.Summarize(ctx)
	total, _ := count(summaries, store.Filter{Endpoint: query.Endpoint, Target: query.Target, State: query.State})
	search := &bodySearch{store: o.Store, matcher: textsearch.New(query.Text), wholeValues: query.wholeValues}
	for reported := time.Now(); err == nil; {
		var events []*event.Event
		events, query.Before, err = search.readPage(ctx, query.Filter)
		for i := 0; i < len(events) && err == nil; i++ {
			err = visit(events[i])
		}
		if query.Before == 0 {
			break
		}
		if query.Progress != nil && time.Since(reported) >= progressInterval {
			reported = time.Now()
			query.Progress(search.searchedCount, max(total, search.searchedCount+1))
		}
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	return search.searchOmissions, err
}

// readPage returns the next matching events, and the filter's Before for the rest, as [dedupe.Archive] does.
func (s *bodySearch) readPage(ctx context.Context, filter store.Filter) ([]*event.Event, uint64, error) {
	needsRecheck := false
	events, next, err := s.store.Search(ctx, filter, func(message *event.Message) bool {
		s.searchedCount++
		if message == nil {
			s.unreadableCount++
			return false
		}
		if len(message.Body) == 0 {
			// Its payload is in its URI, which Search may omit.
			needsRecheck = true
			return true
		}
		body := extractSearchText(message)
		if !s.matcher.MatchSubstring(body) {
			return false
		}
		needsRecheck = needsRecheck || (s.wholeValues && !s.matcher.MatchWholeValue(body))
		return true
	})
	// The callback cannot count partial matches: a store may pass it the bodies of events that the filter rejects.
	if err == nil && needsRecheck {
		events, err = s.recheckEvents(ctx, events)
	}
	return events, next, err
}

// recheckEvents loads each event's whole message. It returns the events that match, and counts the partial matches.
func (s *bodySearch) recheckEvents(ctx context.Context, events []*event.Event) ([]*event.Event, error) {
	var matches []*event.Event
	for _, evt := range events {
		record, err := s.store.Load(ctx, evt.Seq)
		switch {
		case errors.Is(err, store.ErrNotFound), err == nil && !record.Event.HasBody:
			// It expired or was discarded after the search.
		case err != nil:
			return nil, err
		case record.Message == nil:
			s.unreadableCount++
		default:
			switch text := extractSearchText(record.Message); {
			case !s.matcher.MatchSubstring(text):
			case s.wholeValues && !s.matcher.MatchWholeValue(text):
				s.partialCount++
			default:
				matches = append(matches, evt)
			}
		}
	}
	return matches, nil
}

// extractSearchText returns the decompressed body, or the query string of a request that has no body.
func extractSearchText(message *event.Message) []byte {
	if len(message.Body) == 0 {
		_, query, _ := strings.Cut(message.URI, "?")
		return []byte(query)
	}
	// This checks gzip's magic number, because Search may pass a message without its headers.
	if !bytes.HasPrefix(message.Body, []byte("\x1f\x8b")) {
		return message.Body
	}
	return (&event.Message{Header: gzipHeader, Body: message.Body}).Plain()
}

// count returns how many events match a filter, if the summaries can say.
func count(summaries store.Summaries, filter store.Filter) (total int, known bool) {
	for name, summary := range summaries {
		switch {
		case cmp.Or(filter.Endpoint, name) != name:
		case filter.State != "" && filter.Target != "":
			total += summary.Target(filter.Target).Counts[filter.State]
		case filter.State != "":
			total += summary.Counts[filter.State]
		case filter.Target != "":
			for _, state := range event.States {
				total += summary.Target(filter.Target).Counts[state]
			}
		default:
			total += summary.Events
		}
	}
	return total, filter == store.Filter{Endpoint: filter.Endpoint, Target: filter.Target, State: filter.State}
}

// Count returns how many events match, whatever the page. Unless it is exact, there are more than that.
func (o *Operator) Count(ctx context.Context, query Query) (total int, exact bool, err error) {
	if err := o.resolve(ctx, &query); err != nil || query.Text != "" {
		return 0, false, err
	}
	query.Before, query.ID = 0, cmp.Or(query.IDs...)
	summaries, err := o.Store.Summarize(ctx)
	if total, exact = count(summaries, query.Filter); exact || err != nil {
		return total, exact, err
	}
	events, err := o.Store.List(ctx, query.Filter, MaxLimit+1)
	return min(len(events), MaxLimit), len(events) <= MaxLimit, err
}
