package postgres

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
	"github.com/caddy-postern/postern/internal/store"
)

// List implements store.Archive.
func (s *Store) List(ctx context.Context, filter store.Filter, limit int) (events []*event.Event, err error) {
	types, err := s.listMatchingTypes(ctx, filter.Type)
	if err != nil || (filter.Type != "" && len(types) == 0) {
		return nil, err
	}
	states, err := s.listMatchingStates(ctx, &filter)
	if err != nil || (states != nil && len(states) == 0) {
		return nil, err
	}
	// The query only narrows the search, so it may take several to fill the page.
	for len(events) < limit {
		sql, arguments := buildSearch(&filter, types, states, limit)
		page, err := collect(ctx, s, s.scanEvent, sql, arguments...)
		if err != nil {
			return nil, err
		}
		for _, e := range page {
			if filter.Match(e) {
				events = append(events, e)
			}
		}
		if len(page) < limit {
			break
		}
		filter.Before = page[limit-1].Seq
	}
	return events[:min(limit, len(events))], nil
}

const searchPageSize = 1000

// Search implements store.Archive.
func (s *Store) Search(
	ctx context.Context, filter store.Filter, match store.MessageMatcher,
) (events []*event.Event, next uint64, err error) {
	page, err := s.List(ctx, filter, searchPageSize)
	if len(page) == 0 {
		return nil, 0, err
	}
	var seqs []uint64
	for _, e := range page {
		if e.HasBody {
			seqs = append(seqs, e.Seq)
		}
	}
	// The bodies are looked at as they come, so that only one is in memory.
	matched := map[uint64]bool{}
	_, err = collect(ctx, s, func(row pgx.CollectableRow) (seq uint64, err error) {
		var encoded pgtype.DriverBytes
		var message *event.Message
		err = row.Scan(&seq, &encoded)
		if err == nil && event.Decoding.Unmarshal(encoded, &message) == nil {
			matched[seq] = match(message)
		}
		return seq, err
	}, "SELECT seq, message FROM postern_messages WHERE seq = ANY ($1)", seqs)
	if err != nil {
		return nil, 0, err
	}
	for range len(seqs) - len(matched) {
		match(nil)
	}
	if len(page) == searchPageSize {
		next = page[searchPageSize-1].Seq
	}
	return slices.DeleteFunc(page, func(e *event.Event) bool { return !matched[e.Seq] }), next, nil
}

// toText makes a filter's value valid for a text parameter. No stored name has what it removes.
func toText(value string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(value, "\x00", ""), "")
}

// listMatchingStates returns the values of a delivery's state column that the filter can select, or nil for any.
func (s *Store) listMatchingStates(ctx context.Context, filter *store.Filter) ([]string, error) {
	if filter.State == "" && filter.Target == "" {
		return nil, nil
	}
	present, err := collect(ctx, s, pgx.RowTo[string],
		"SELECT DISTINCT state FROM "+totals+" WHERE state <> '' AND target = $2 AND $1 IN ('', endpoint)",
		toText(filter.Endpoint), toText(filter.Target))
	return slices.DeleteFunc(append([]string{}, present...), func(state string) bool {
		return !filter.State.Includes(event.State(state))
	}), err
}

// listMatchingTypes steps through the index from one type to the next, so that a
// wildcard means here just what it means elsewhere.
func (s *Store) listMatchingTypes(ctx context.Context, pattern string) ([][]byte, error) {
	if pattern == "" {
		return nil, nil
	}
	if !strings.Contains(pattern, "*") {
		return [][]byte{toTypeColumn(pattern)}, nil
	}
	types, err := collect(ctx, s, pgx.RowTo[[]byte], `WITH RECURSIVE types AS (
			(SELECT type FROM postern_events ORDER BY type LIMIT 1)
			UNION ALL
			SELECT (SELECT type FROM postern_events WHERE type > types.type ORDER BY type LIMIT 1) FROM types WHERE type IS NOT NULL
		) SELECT type FROM types WHERE type IS NOT NULL`)
	return slices.DeleteFunc(types, func(kind []byte) bool { return !glob.Match(pattern, string(kind)) }), err
}

// buildSearch puts only its own text into the SQL. Every value is a parameter.
func buildSearch(filter *store.Filter, types [][]byte, states []string, limit int) (sql string, arguments []any) {
	addParameter := func(value any) string {
		arguments = append(arguments, value)
		return "$" + strconv.Itoa(len(arguments))
	}
	conditions := []string{"true"}
	addCondition := func(applies bool, condition string, value any) {
		if applies {
			conditions = append(conditions, strings.Replace(condition, "?", addParameter(value), 1))
		}
	}
	addCondition(filter.Endpoint != "", "endpoint = ?", toText(filter.Endpoint))
	addCondition(filter.Target != "", "target = ?", toText(filter.Target))
	addCondition(len(types) > 0, "type = ANY (?)", types)
	addCondition(filter.Since != 0, "received >= ?", int64(filter.Since))
	addCondition(filter.Until != 0, "received < ?", int64(filter.Until))
	addCondition(filter.Before != 0, "seq < ?", filter.Before)

	from := "postern_events"
	if states != nil {
		from += " JOIN postern_deliveries USING (seq, endpoint)"
	}
	// The first term is the rarest. Its index gives the events already in order.
	if terms := filter.Terms(); len(terms) > 0 {
		from += " JOIN postern_terms USING (seq)"
		addCondition(true, "term = ?", hashTerm(terms[0]))
	} else if terms := filter.AnyObject.Terms(); len(terms) > 0 {
		var hashes []int64
		for _, term := range terms {
			hashes = append(hashes, hashTerm(term))
		}
		addCondition(true, "seq = ANY (ARRAY(SELECT seq FROM postern_terms WHERE term = ANY (?)))", hashes)
	}
	page := " ORDER BY seq DESC LIMIT " + addParameter(limit)
	matching := " seq FROM " + from + " WHERE " + strings.Join(conditions, " AND ")
	seqs := "SELECT" + matching + page
	if states != nil {
		// An index gives each state in order, but not several at once.
		var parts []string
		for _, state := range states {
			parts = append(parts, "(SELECT DISTINCT"+matching+" AND state = "+addParameter(state)+page+")")
		}
		seqs = "SELECT DISTINCT seq FROM (" + strings.Join(parts, " UNION ALL ") + ") AS found" + page
	}
	return "SELECT " + eventColumns + " FROM " + eventTables + " WHERE e.seq = ANY (ARRAY(" + seqs + ")) ORDER BY e.seq DESC", arguments
}
