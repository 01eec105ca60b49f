package console

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/sink"
)

// An action is a change that is confirmed before it is made.
type action struct {
	View, Verb, past string
	run              func(*operate.Operator, context.Context, operate.Change) (*operate.Outcome, error)
}

var (
	replay  = action{"replay", "Replay", "Replayed", (*operate.Operator).Replay}
	discard = action{"discard", "Discard", "Discarded", (*operate.Operator).Discard}
)

type confirmContent struct {
	Action  action
	Outcome *operate.Outcome
	// Selection is what chose the events. Event is set when that is one seq.
	Selection url.Values
	Event     *operate.Event
	// To and SignWith are a replay's options; Endpoints and Secrets are their choices.
	To, SignWith       string
	Endpoints, Secrets []string
	// Substring is whether partial matches of the text are included. ToggleSubstring is the address of the other choice.
	Substring       bool
	ToggleSubstring string
	// Confirmation holds the events that the page is about.
	Confirmation string
	// Submit and Back are the addresses of the two answers.
	Submit, Back string
}

var confirmPage = newPage[confirmContent]("confirm.html")

// confirm shows a dry run.
func (a action) confirm(v *visit) error {
	if v.user.ReadOnly {
		return errReadOnly
	}
	params := withoutBlanks(v.params)
	change, err := v.parseChange(params)
	if err != nil {
		return err
	}
	change.DryRun, change.Progress = true, v.showProgress(origin(without(params, "seq", "text")))
	outcome, err := a.run(v.operator, v.r.Context(), change)
	if err != nil {
		return err
	}
	confirmation, err := outcome.Confirmation.MarshalText()
	if err != nil {
		return err
	}
	selection := without(params, "to", "sign_with")
	content := confirmContent{
		Action:          a,
		Outcome:         outcome,
		Selection:       selection,
		To:              change.To,
		SignWith:        change.SignWith,
		Confirmation:    string(confirmation),
		Submit:          linkWith(a.View, selection),
		Back:            origin(params),
		Substring:       change.Substring,
		ToggleSubstring: linkWith(a.View, params, "substring", strconv.FormatBool(!change.Substring)),
	}
	if content.Endpoints, err = v.operator.MoveChoices(v.r.Context(), outcome.Endpoints); err != nil {
		return err
	}
	content.Secrets = v.secretNames(slices.Concat(outcome.Endpoints, content.Endpoints))
	if change.Seq != 0 {
		details, err := v.operator.Show(v.r.Context(), change.Query)
		if err != nil {
			return err
		}
		content.Event = &details[0].Event
	}
	return confirmPage.render(v, http.StatusOK, content)
}

// apply makes the change that a page confirmed, or else shows that page. It keeps blank
// filters, for ParseChange to refuse: dropping one here would widen the change unseen.
func (a action) apply(v *visit) error {
	if err := v.r.ParseForm(); err != nil {
		return &refusal{http.StatusBadRequest, "the form is malformed: " + err.Error()}
	}
	form := withoutBlanks(v.r.PostForm)
	params := maps.Clone(v.params)
	maps.Copy(params, without(form, "preview"))
	change, err := v.parseChange(params)
	if err != nil {
		return err
	}
	if form.Has("preview") || change.Confirmation == nil {
		return v.redirect(linkWith(a.View, without(params, "confirmation")))
	}
	// Closing the tab must not leave a confirmed change half made.
	outcome, err := a.run(v.operator, context.WithoutCancel(v.r.Context()), change)
	if outcome == nil {
		return err
	}
	result := receipt{Text: a.past + " " + plural(outcome.Changed, "event")}
	if outcome.PartialMatches > 0 {
		result.Notes = append(result.Notes, "Left out "+plural(outcome.PartialMatches, "event")+
			" with the text only inside a longer word, address or ID.")
	}
	result.noteSkipped(outcome.Skipped)
	for _, warning := range outcome.Warnings {
		result.Notes = append(result.Notes, "Warning: "+warning+".")
	}
	if change.Text != "" && outcome.Changed > 0 {
		result.Notes = append(result.Notes, formatChangedEvents(outcome))
	}
	result.Text += "."
	if change.To != "" {
		result.Text = strings.TrimSuffix(
			result.Text,
			".",
		) + " at " + change.To + ". Any that were pending or dead have moved there."
	}
	if err != nil {
		result.Failure = sink.TruncateError(err)
	}
	// Showing the result must not take another search of every body.
	return v.finish(origin(without(v.params, "text")), result)
}

// formatChangedEvents lists as many IDs as fit in half of a receipt.
func formatChangedEvents(outcome *operate.Outcome) string {
	var ids []string
	size := 0
	for _, evt := range outcome.Events {
		size += len(evt.ID) + len(", ")
		if size > maxReceipt/2 {
			break
		}
		ids = append(ids, evt.ID)
	}
	if unlistedCount := outcome.Changed - len(ids); unlistedCount > 0 {
		ids = append(ids, "and "+number(unlistedCount)+" older")
	}
	return "Events: " + strings.Join(ids, ", ") + "."
}

func (v *visit) parseChange(params url.Values) (operate.Change, error) {
	if params.Has("dry_run") {
		return operate.Change{}, &refusal{
			http.StatusBadRequest,
			"the console takes no dry_run: its confirmation page is one",
		}
	}
	params, err := v.filters(params)
	if err != nil {
		return operate.Change{}, err
	}
	change, err := operate.ParseChange(params)
	change.User = v.user.Name
	return change, err
}

// secretNames lists those of the named endpoints.
func (v *visit) secretNames(endpoints []string) (names []string) {
	for name, endpoint := range v.operator.Config().Endpoints {
		if slices.Contains(endpoints, name) {
			for _, key := range endpoint.Verifier.Keys() {
				names = append(names, key.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// origin returns the page that offers a change with these parameters.
func origin(params url.Values) string {
	if params.Has("seq") {
		return link("event", "seq", params.Get("seq"))
	}
	return linkWith("events", without(params, "before", "substring", "to", "sign_with"))
}

func exactly(t event.Time) string {
	if t == 0 {
		return ""
	}
	return t.Std().Format(time.RFC3339Nano)
}
