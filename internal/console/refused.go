package console

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
)

type refusedContent struct {
	*operate.Refusals
	operate.RefusedQuery
	User User
	// Retry is where the form goes. More is empty unless a longer list can be had.
	Retry, More string
}

var refusedPage = newPage[refusedContent]("refused.html")

func (v *visit) refused() error {
	query, err := operate.ParseRefusedQuery(withoutBlanks(v.params))
	if err != nil {
		return err
	}
	list, err := v.operator.Refused(v.r.Context(), query)
	if err != nil {
		return err
	}
	content := refusedContent{
		Refusals:     list,
		RefusedQuery: query,
		User:         v.user,
		Retry:        linkWith("refused", without(v.params, "limit")),
	}
	if list.Total > query.Limit && query.Limit < operate.MaxLimit {
		content.More = linkWith("refused", v.params, "limit", strconv.Itoa(min(5*query.Limit, operate.MaxLimit)))
	}
	return refusedPage.render(v, http.StatusOK, content)
}

func (v *visit) retry() error {
	query, err := operate.ParseRefusedQuery(v.params)
	if err != nil {
		return err
	}
	retried, err := v.operator.RetryRefused(context.WithoutCancel(v.r.Context()), query, v.user.Name)
	if err != nil {
		return err
	}
	result := receipt{Text: "Accepted " + plural(retried.Admitted[event.VerdictAccepted], "event") + "."}
	for _, verdict := range []event.Verdict{event.VerdictDuplicate, event.VerdictFiltered} {
		if count := retried.Admitted[verdict]; count > 0 {
			result.Notes = append(result.Notes, fmt.Sprintf("%s passed, and counted as %s.", number(count), verdict))
		}
	}
	result.noteSkipped(retried.Skipped)
	if len(retried.Admitted) == 0 {
		result.Failure = "none of the requests passed"
	}
	return v.finish(link("refused", "endpoint", query.Endpoint), result)
}
