package operate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/verifier"
)

// A RefusedQuery chooses among the refusals that this process remembers.
type RefusedQuery struct {
	Endpoint, RequestID string
	Limit               int
}

// ParseRefusedQuery reads endpoint, request_id and limit.
func ParseRefusedQuery(values url.Values) (RefusedQuery, error) {
	if err := checkParameters(values, []string{"endpoint", "request_id", "limit"}); err != nil {
		return RefusedQuery{}, err
	}
	query, err := ParseQuery(values, "request_id")
	if !values.Has("limit") {
		query.Limit = 20
	}
	return RefusedQuery{query.Endpoint, strings.TrimSpace(values.Get("request_id")), query.Limit}, err
}

// A Refusal is a refused request, with what verifying it under the present config shows.
type Refusal struct {
	intake.Refused
	// Diagnosis is absent if the request was refused before its body was read.
	Diagnosis *verifier.Diagnosis `json:"diagnosis,omitempty"`
}

// Explanation says in a sentence why the request failed, or that it would pass now.
func (r Refusal) Explanation() string {
	switch {
	case r.Diagnosis == nil:
		return r.Detail
	case r.Diagnosis.Valid:
		return r.Detail + "; it verifies under the present config"
	default:
		return r.Diagnosis.Explanation
	}
}

// Refusals is the newest part of a list.
type Refusals struct {
	Refusals []Refusal `json:"refusals"`
	// Total counts all that match, and Retryable those of them that a retry would check.
	Total     int             `json:"total"`
	Retryable int             `json:"retryable"`
	Dropped   DroppedRefusals `json:"dropped,omitempty"`
}

// DroppedRefusals counts, by endpoint, the refusals that were evicted from memory since the process started.
type DroppedRefusals map[string]int

// FormatWarnings returns one sentence for each endpoint, without its full stop.
func (d DroppedRefusals) FormatWarnings() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(d)) {
		warnings = append(
			warnings,
			fmt.Sprintf("%s at %s %s dropped at the memory limit, and cannot be listed or retried",
				english.Plural(d[name], "refusal", ""), name, english.PluralWord(d[name], "was", "were")),
		)
	}
	return warnings
}

// countDropped returns the counts for the query's endpoints. A query for one request has none.
func (o *Operator) countDropped(query RefusedQuery) DroppedRefusals {
	if query.RequestID != "" {
		return nil
	}
	dropped := o.Refusals.CountDropped()
	maps.DeleteFunc(dropped, func(name string, _ int) bool { return query.Endpoint != "" && name != query.Endpoint })
	return dropped
}

func (o *Operator) findRefused(ctx context.Context, query RefusedQuery) ([]*intake.Refused, error) {
	if query.Endpoint != "" {
		if err := o.CheckEndpoint(ctx, query.Endpoint); err != nil {
			return nil, err
		}
	}
	found := o.Refusals.List(func(refused *intake.Refused) bool {
		return cmp.Or(query.Endpoint, refused.Endpoint) == refused.Endpoint &&
			cmp.Or(query.RequestID, refused.RequestID) == refused.RequestID
	})
	if query.RequestID != "" && len(found) == 0 {
		return nil, notFound("no refusal has the request ID %q; refusals are kept only in the memory of the node that "+
			"made them, until it restarts or drops them at its memory limit", query.RequestID)
	}
	return found, nil
}

// Refused lists recent refusals, newest first.
func (o *Operator) Refused(ctx context.Context, query RefusedQuery) (*Refusals, error) {
	found, err := o.findRefused(ctx, query)
	list := &Refusals{Refusals: []Refusal{}, Total: len(found), Dropped: o.countDropped(query)}
	for i, refused := range found {
		if refused.Retryable {
			list.Retryable++
		}
		if i < query.Limit {
			list.Refusals = append(
				list.Refusals,
				Refusal{*refused, refused.Diagnose(o.Config().Endpoints[refused.Endpoint])},
			)
		}
	}
	return list, err
}

// Retried is the outcome of a retry.
type Retried struct {
	// Admitted counts the requests that now pass, by the store's verdict, and Skipped the others by reason.
	Admitted map[event.Verdict]int `json:"admitted"`
	Skipped  map[string]int        `json:"skipped,omitempty"`
	Dropped  DroppedRefusals       `json:"dropped,omitempty"`
}

// RetryRefused checks the refusals again under the present config, oldest first, and admits those that now pass.
func (o *Operator) RetryRefused(ctx context.Context, query RefusedQuery, user string) (*Retried, error) {
	found, err := o.findRefused(ctx, query)
	if err != nil {
		return nil, err
	}
	retried := &Retried{Admitted: map[event.Verdict]int{}, Skipped: map[string]int{}, Dropped: o.countDropped(query)}
	defer func() {
		o.Logger.Info(
			"refusals retried",
			zap.Int("accepted", retried.Admitted[event.VerdictAccepted]),
			zap.String("user", user),
		)
	}()
	for _, refused := range slices.Backward(found) {
		at := o.Config().Endpoints[refused.Endpoint]
		if at == nil {
			retried.Skipped["its endpoint is not in the config"]++
			continue
		}
		switch verdict, obstacle, err := o.Intake(at).Retry(refused); {
		case err != nil:
			return nil, fmt.Errorf("the retry stopped, and can be run again: %w", err)
		case obstacle != "":
			retried.Skipped[obstacle]++
		default:
			retried.Admitted[verdict]++
		}
	}
	return retried, nil
}
