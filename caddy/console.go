package posterncaddy

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddy-postern/postern/internal/console"
)

func init() {
	caddy.RegisterModule(new(Console))
	httpcaddyfile.RegisterHandlerDirective("postern_console", parseConsole)
	// After authentication, and before the directives that answer for the app.
	httpcaddyfile.RegisterDirectiveOrder("postern_console", httpcaddyfile.After, "encode")
}

const defaultConsoleUser = "{http.auth.user.id}"

// Console serves the operator's web pages. It authenticates nobody itself.
type Console struct {
	// The placeholder that names the signed-in user. A request for which it is
	// empty gets 403. The default is `{http.auth.user.id}`, which `basic_auth` sets.
	User string `json:"user,omitempty"`
	// The users who can change nothing. `["*"]` is everyone.
	ReadOnly []string `json:"read_only,omitempty"`
	// The users who cannot see, download or search bodies, headers and the apps' replies. `["*"]` is everyone.
	HideBodies []string `json:"hide_bodies,omitempty"`

	pages func() *console.Console
}

// CaddyModule returns the Caddy module information.
func (*Console) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.postern_console", New: func() caddy.Module { return new(Console) }}
}

// parseConsole reads:
//
//	postern_console [<matcher>] {
//		user <placeholder>
//		read_only [<users...>]
//		hide_bodies [<users...>]
//	}
func parseConsole(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	h.Next()
	if h.NextArg() {
		return nil, h.Err("write `postern_console [<matcher>]`, such as `postern_console /postern`")
	}
	handler := new(Console)
	_, err := parseBlock(h.Dispenser, map[string]option{
		"user": one(
			&handler.User,
			parseText,
		),
		"read_only":   someOrAll(&handler.ReadOnly),
		"hide_bodies": someOrAll(&handler.HideBodies),
	})
	return handler, err
}

// Provision finds the engine.
func (c *Console) Provision(ctx caddy.Context) error {
	c.User = cmp.Or(c.User, defaultConsoleUser)
	if !strings.Contains(c.User, "{") {
		ctx.Logger().Warn(
			"the console's user is not a placeholder, so anyone who reaches the console can read, replay and discard events",
		)
	}
	app, err := ctx.App("postern")
	if err != nil {
		return err
	}
	// The app settles on its engine only when it starts.
	c.pages = sync.OnceValue(func() *console.Console { return console.New(app.(*App).operator) })
	return nil
}

// ServeHTTP answers every request that it is given.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	replacer := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	user, err := replacer.ReplaceOrErr(c.User, true, true)
	if err != nil {
		user = ""
	}
	user = strings.TrimSpace(user)
	// A login system may not care about case, and a restriction must not be dodged by it.
	includes := func(names []string) bool {
		return slices.ContainsFunc(
			names,
			func(name string) bool { return name == "*" || strings.EqualFold(name, user) },
		)
	}
	c.pages().Serve(w, r, console.User{Name: user, ReadOnly: includes(c.ReadOnly), HideBodies: includes(c.HideBodies)})
	return nil
}

var (
	_ caddy.Provisioner           = (*Console)(nil)
	_ caddyhttp.MiddlewareHandler = (*Console)(nil)
)
