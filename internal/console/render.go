package console

import (
	"embed"
	"errors"
	"html/template"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/plaintext"
)

//go:embed templates
var templateFiles embed.FS

var layout = template.Must(template.New("layout.html").Funcs(template.FuncMap{
	"stylesheet":   stylesheet.link,
	"script":       script.link,
	"icon":         icon.link,
	"link":         link,
	"seqLink":      seqLink,
	"problemLink":  problemLink,
	"line":         plaintext.Line,
	"lines":        plaintext.Block,
	"sentence":     sentence,
	"secretName":   secretName,
	"number":       number,
	"brief":        brief,
	"plural":       plural,
	"span":         span,
	"took":         took,
	"relative":     relative,
	"utc":          func(t time.Time) string { return t.UTC().Format(time.DateTime) },
	"iso":          func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) },
	"size":         func(n int) string { return humanize.IBytes(uint64(n)) },
	"states":       func() []event.State { return event.States },
	"filterStates": func() []event.State { return operate.FilterStates },
}).ParseFS(templateFiles, "templates/layout.html", "templates/parts.html", "templates/chart.html"))

// A page is a template that shows a T inside the layout.
type page[T any] struct{ template *template.Template }

func newPage[T any](file string) page[T] {
	return page[T]{template.Must(template.Must(layout.Clone()).ParseFS(templateFiles, "templates/"+file))}
}

// A frame is what the layout shows.
type frame[T any] struct {
	User        User
	View, Nonce string
	Now         time.Time
	Receipt     *receipt
	Ignored     []string
	Content     T
}

// write sends one part of the layout, after its top unless that has gone.
func (p page[T]) write(v *visit, status int, part string, content T) error {
	var html strings.Builder
	shown := frame[T]{
		User:    v.user,
		View:    v.view,
		Nonce:   v.nonce,
		Now:     time.Now(),
		Receipt: v.receipt,
		Ignored: v.ignored,
		Content: content,
	}
	if !v.begun {
		if err := p.template.ExecuteTemplate(&html, "top", shown); err != nil {
			return err
		}
	}
	if err := p.template.ExecuteTemplate(&html, part, shown); err != nil {
		return err
	}
	if !v.begun {
		v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
		v.w.WriteHeader(status)
	}
	v.begun = true
	_, _ = io.WriteString(v.w, inert(html.String())) // fails only if the browser has left
	return nil
}

func (p page[T]) render(v *visit, status int, content T) error {
	return p.write(v, status, "rest", content)
}

type progressContent struct {
	Done, Total int
	Cancel      string
}

var progressPage = newPage[progressContent]("progress.html")

// showProgress returns a function that sends the page so far with a line of progress, which the next line or
// the result hides. Following the link to cancel ends the request, and with it the search.
func (v *visit) showProgress(cancel string) func(done, total int) {
	return func(done, total int) {
		if progressPage.write(v, http.StatusOK, "progress", progressContent{done, total, cancel}) == nil {
			_ = http.NewResponseController(v.w).Flush() // without it, the page only comes later
		}
	}
}

// inert works on a whole page, so that no field can be forgotten. It spells out
// control characters, and hides braces from a `templates` directive around the
// console, which would run a sender's {{env "SECRET"}}. An entity is right
// everywhere because pages have no inline script or style.
func inert(html string) string {
	return strings.ReplaceAll(plaintext.Block(html), "{", "&#123;")
}

// A refusal is the console's own objection to a request.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

var errNoSuchPage = &refusal{http.StatusNotFound, "the console has no such page"}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return operate.HTTPStatus(err)
}

type errorContent struct {
	Status      int
	Title, Text string
}

var errorPage = newPage[errorContent]("error.html")

func (v *visit) renderError(err error) {
	status := statusOf(err)
	if errorPage.render(v, status, errorContent{status, http.StatusText(status), err.Error()}) != nil {
		http.Error(v.w, http.StatusText(status), status)
	}
}
