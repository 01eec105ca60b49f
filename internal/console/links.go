package console

import (
	"maps"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddy-postern/postern/internal/alert"
)

// link returns the relative address of a view, given names and values in turn.
func link(view string, pairs ...string) string { return linkWith(view, nil, pairs...) }

// linkWith is like link on top of params. An empty value removes its name.
func linkWith(view string, params url.Values, pairs ...string) string {
	query := url.Values{}
	maps.Copy(query, params)
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return strings.TrimSuffix("?view="+view+"&"+withoutBlanks(query).Encode(), "&")
}

// seqLink returns the address of a view of one event.
func seqLink(view string, seq uint64) string { return link(view, "seq", formatSeq(seq)) }

func formatSeq(seq uint64) string { return strconv.FormatUint(seq, 10) }

// withoutBlanks leaves out the fields of a form that were not filled in.
func withoutBlanks(params url.Values) url.Values {
	filled := url.Values{}
	for name, values := range params {
		for _, value := range values {
			if value = strings.TrimSpace(value); value != "" {
				filled.Add(name, value)
			}
		}
	}
	return filled
}

// without returns a copy of params that lacks these names.
func without(params url.Values, names ...string) url.Values {
	rest := maps.Clone(params)
	for _, name := range names {
		rest.Del(name)
	}
	return rest
}

// problemLink returns the address of the page that helps with a problem, or "".
func problemLink(problem alert.Problem) string {
	switch {
	case problem.State != "":
		return link("events", "endpoint", problem.Endpoint, "target", problem.Target, "state", string(problem.State))
	case problem.Kind == alert.SignaturesFailing || problem.Kind == alert.Silent:
		return link("refused", "endpoint", problem.Endpoint)
	default:
		return ""
	}
}
