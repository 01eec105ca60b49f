// Package console is the operator's web pages.
//
// Pages are chosen by the query string alone, and every link and redirect is a
// bare "?...". The console therefore never needs to know its own path, which
// Caddy may have matched exactly, stripped or rewritten.
package console

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddy-postern/postern/internal/operate"
)

// contentPolicy allows the console's own stylesheet, icon and forms, and the one script that has the nonce.
// Trusting 'self' for scripts would trust those of a shop on the same origin.
const contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'nonce-%s'; connect-src 'self'; " +
	"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// A Console renders an operator's view of the inbox.
type Console struct {
	operator *operate.Operator
	origins  http.CrossOriginProtection
}

// New returns a console for operator.
func New(operator *operate.Operator) *Console { return &Console{operator: operator} }

// A User is whoever is signed in.
type User struct {
	Name string
	// ReadOnly forbids every change. HideBodies hides bodies, headers and the apps' replies.
	ReadOnly, HideBodies bool
}

// A visit is one request from a signed-in user.
type visit struct {
	*Console
	w     http.ResponseWriter
	r     *http.Request
	user  User
	view  string
	nonce string
	// params is the query, less view and receipt. Ignored names the parameters that the view does not know.
	params  url.Values
	ignored []string
	receipt *receipt
	// begun is set once the top of a page has been sent.
	begun bool
}

// A route holds a view's handlers. Only post may change anything.
type route struct {
	get, post func(*visit) error
	// parameters are those that get reads.
	parameters []string
}

var (
	eventParameters  = append([]string{"id", "seq"}, operate.FilterParameters...)
	changeParameters = append([]string{"before", "substring", "to", "sign_with"}, eventParameters...)
)

var routes = map[string]route{
	"overview": {get: (*visit).overview, parameters: []string{"range"}},
	"endpoint": {get: (*visit).endpoint, parameters: []string{"endpoint", "range"}},
	"events":   {get: (*visit).list, parameters: append([]string{"before", "limit", "trail"}, eventParameters...)},
	"search":   {get: (*visit).search, parameters: []string{"q"}},
	"event":    {get: (*visit).event, parameters: eventParameters},
	"body":     {get: (*visit).download, parameters: eventParameters},
	"refused":  {get: (*visit).refused, post: (*visit).retry, parameters: []string{"endpoint", "request_id", "limit"}},
	"replay":   {get: replay.confirm, post: replay.apply, parameters: changeParameters},
	"discard":  {get: discard.confirm, post: discard.apply, parameters: changeParameters},
	"pause":    {post: func(v *visit) error { return v.setPaused(true) }},
	"resume":   {post: func(v *visit) error { return v.setPaused(false) }},
}

// Serve answers a request from user. One with no name gets 403.
func (c *Console) Serve(w http.ResponseWriter, r *http.Request, user User) {
	v := &visit{Console: c, w: w, r: r, user: user, nonce: rand.Text()}
	header := w.Header()
	header.Set("Content-Security-Policy", fmt.Sprintf(contentPolicy, v.nonce))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	// Under no-referrer a browser posts "Origin: null", and over plain HTTP the
	// origin is all that the cross-origin check has to go on.
	header.Set("Referrer-Policy", "same-origin")
	if user.Name == "" {
		http.Error(
			w,
			"Forbidden: nobody is signed in. Put basic_auth or forward_auth in front of postern_console.",
			http.StatusForbidden,
		)
		return
	}
	if err := v.dispatch(); err != nil {
		v.renderError(err)
	}
}

var (
	errReadOnly     = &refusal{http.StatusForbidden, "you have read-only access, so nothing was changed"}
	errBodiesHidden = &refusal{http.StatusForbidden, "you do not have access to events' bodies"}
)

func (v *visit) dispatch() (err error) {
	if v.origins.Check(v.r) != nil {
		return &refusal{http.StatusForbidden, "the request came from another site, so nothing was changed"}
	}
	// URL.Query would drop a malformed filter, and so widen a change.
	if v.params, err = url.ParseQuery(v.r.URL.RawQuery); err != nil {
		return &refusal{http.StatusBadRequest, "the address is malformed: " + err.Error()}
	}
	if v.params.Has("asset") {
		return v.asset()
	}
	v.view, v.receipt = cmp.Or(v.params.Get("view"), "overview"), v.takeReceipt(v.params.Get("receipt"))
	v.params = without(v.params, "view", "receipt")

	switch chosen, method := routes[v.view], v.r.Method; {
	case chosen.get == nil && chosen.post == nil:
		return errNoSuchPage
	case chosen.get != nil && (method == http.MethodGet || method == http.MethodHead):
		v.keepOnly(chosen.parameters)
		return chosen.get(v)
	case method == http.MethodPost && v.user.ReadOnly:
		return errReadOnly
	case method == http.MethodPost && chosen.post != nil:
		return chosen.post(v)
	default:
		if chosen.get != nil {
			v.w.Header().Add("Allow", "GET, HEAD")
		}
		if chosen.post != nil {
			v.w.Header().Add("Allow", "POST")
		}
		return &refusal{http.StatusMethodNotAllowed, "this page does not take that method"}
	}
}

// keepOnly drops what mail and chat programs add to a link. The page names what it ignored, which may be a mistyped filter.
func (v *visit) keepOnly(known []string) {
	for _, name := range slices.Sorted(maps.Keys(v.params)) {
		if slices.Contains(known, name) {
			continue
		}
		v.params.Del(name)
		if !strings.HasPrefix(name, "utm_") {
			v.ignored = append(v.ignored, name)
		}
	}
}

// filters returns a page's parameters as the operator takes them. In a form, Until includes the day that it names.
func (v *visit) filters(params url.Values) (url.Values, error) {
	if params.Has("text") && v.user.HideBodies {
		return nil, errBodiesHidden
	}
	params = without(params, "trail")
	if end := operate.EndOf(strings.TrimSpace(params.Get("until"))); end != 0 {
		params.Set("until", exactly(end))
	}
	return params, nil
}

func (v *visit) query(params url.Values) (operate.Query, error) {
	params, err := v.filters(params)
	if err != nil {
		return operate.Query{}, err
	}
	return operate.ParseQuery(params)
}

// redirect avoids http.Redirect, which would resolve the link against a path
// that handle_path has stripped.
func (v *visit) redirect(to string) error {
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}
