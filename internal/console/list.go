package console

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
)

type listContent struct {
	*operate.Page
	User User
	// Filter is the query without its paging.
	Filter    url.Values
	Endpoints []string
	// Targets is empty unless there is a choice.
	Targets []string
	// Mistake is what is wrong with the filter. It is shown under the form, so
	// that a typing mistake does not cost the rest of it.
	Mistake string
	// Total says how many events match, if that is known.
	Total string
	// Newest, Newer and Older link to other pages, where there are any.
	Newest, Newer, Older string
}

// Link returns the address of a view of this filter, with some values changed.
func (c listContent) Link(view string, pairs ...string) string {
	return linkWith(view, c.Filter, pairs...)
}

// Live reports whether the page shows new events, and is cheap enough to repeat.
func (c listContent) Live() bool { return c.Newer == "" && c.Mistake == "" && !c.Filter.Has("text") }

var listPage = newPage[listContent]("list.html")

func (v *visit) list() error {
	params := withoutBlanks(v.params)
	content := listContent{Page: new(operate.Page), User: v.user, Filter: without(params, "before", "limit", "trail")}
	content.offerChoices(v.operator.Config().Endpoints)
	if err := v.fill(&content, params); err != nil {
		content.Mistake = err.Error()
		return listPage.render(v, statusOf(err), content)
	}
	return listPage.render(v, http.StatusOK, content)
}

func (c *listContent) offerChoices(configured map[string]*endpoint.Endpoint) {
	// An endpoint or target that left the config still has events.
	c.Endpoints, c.Targets = slices.AppendSeq(
		slices.Clone(c.Filter["endpoint"]),
		maps.Keys(configured),
	), slices.Clone(
		c.Filter["target"],
	)
	for _, at := range configured {
		for _, target := range at.Targets {
			c.Targets = append(c.Targets, target.Name)
		}
	}
	slices.Sort(c.Endpoints)
	slices.Sort(c.Targets)
	c.Endpoints, c.Targets = slices.Compact(c.Endpoints), slices.Compact(c.Targets)
	if slices.Equal(c.Targets, []string{event.DefaultTarget}) && !c.Filter.Has("target") {
		c.Targets = nil
	}
}

// maxTrail is how many pages back the address remembers. Past those, Newer leads to the first page.
const maxTrail = 50

func (v *visit) fill(c *listContent, params url.Values) error {
	query, err := v.query(params)
	if err != nil {
		return err
	}
	query.Progress = v.showProgress(c.Link("events", "text", ""))
	page, err := v.operator.List(v.r.Context(), query)
	if err != nil {
		return err
	}
	total, exact := len(page.Events), page.Next == 0 && query.Before == 0
	if !exact {
		if total, exact, err = v.operator.Count(v.r.Context(), query); err != nil {
			return err
		}
	}
	c.Page = page
	if exact {
		c.Total = plural(total, "event")
	} else if total > 0 {
		c.Total = "More than " + plural(total, "event")
	}

	// The trail holds where each earlier page began, since a store can only be read toward older events.
	trail := strings.Fields(params.Get("trail"))
	if params.Has("before") {
		last := max(0, len(trail)-1)
		c.Newer = linkWith(
			"events",
			params,
			"before",
			strings.Join(trail[last:], ""),
			"trail",
			strings.Join(trail[:last], " "),
		)
		if len(trail) > 0 {
			c.Newest = linkWith("events", params, "before", "", "trail", "")
		}
		trail = append(trail[max(0, len(trail)-maxTrail):], params.Get("before"))
	}
	if page.Next != 0 {
		c.Older = linkWith("events", params, "before", formatSeq(page.Next), "trail", strings.Join(trail, " "))
	}
	return nil
}

// search takes whatever support staff paste: the ID of an event, an object or a refused request, or an e-mail address.
func (v *visit) search() error {
	text := strings.TrimSpace(v.params.Get("q"))
	if text == "" {
		return v.redirect(link("events"))
	}
	if _, unknown := v.operator.Refused(v.r.Context(), operate.RefusedQuery{RequestID: text}); unknown == nil {
		return v.redirect(link("refused", "request_id", text))
	}
	found, err := v.operator.List(v.r.Context(), operate.Query{IDs: []string{text}, Limit: 2})
	switch {
	case err != nil:
		return err
	case len(found.Events) == 1:
		return v.redirect(seqLink("event", found.Events[0].Seq))
	case len(found.Events) > 1:
		return v.redirect(link("events", "id", text))
	case strings.ContainsAny(text, "@ ") && !v.user.HideBodies:
		return v.redirect(link("events", "text", text))
	default:
		return v.redirect(link("events", "object", text))
	}
}
