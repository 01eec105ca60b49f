package site

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// A Placement is the position of an endpoint in a config that is still being loaded. The
// checks on it cannot wait for the whole config, or `caddy validate` would not make them.
type Placement struct {
	server *caddyhttp.Server
	// blocks are the route lists around the endpoint, outermost first. Each begins with the route that holds it.
	blocks []caddyhttp.RouteList
	// rewriteDepth is the depth of the innermost block that has a rewrite before it, or -1.
	rewriteDepth int
}

// FindPlacement returns the placement of the handler that ctx is provisioning.
func FindPlacement(ctx caddy.Context, server *caddyhttp.Server) Placement {
	lists := []caddyhttp.RouteList{server.Routes}
	for _, module := range ctx.Modules() {
		if subroute, ok := module.(*caddyhttp.Subroute); ok {
			lists = append(lists, subroute.Routes)
		}
	}
	p := Placement{server: server, rewriteDepth: -1}
	for _, routes := range lists {
		// Caddy clears a route's JSON once it has loaded its handlers.
		loadingIndex := slices.IndexFunc(routes, func(route caddyhttp.Route) bool { return len(route.HandlersRaw) > 0 })
		if loadingIndex < 0 {
			return Placement{} // a named route or an error route
		}
		if slices.ContainsFunc(routes[:loadingIndex], hasRewrite) {
			p.rewriteDepth = len(p.blocks)
		}
		p.blocks = append(p.blocks, routes[loadingIndex:])
	}
	return p
}

func hasRewrite(route caddyhttp.Route) bool {
	return slices.ContainsFunc(route.Handlers, isType[*rewrite.Rewrite])
}

// ListMatchers returns the matchers of the routes that enclose the endpoint, outermost first.
func (p Placement) ListMatchers() (matchers []any) {
	for _, routes := range p.blocks {
		for _, set := range routes[0].MatcherSets {
			matchers = append(matchers, set...)
		}
	}
	return matchers
}

// ComesAfter reports whether every request that gets here has passed the earlier placement, with the same path.
func (p Placement) ComesAfter(earlier Placement) bool {
	if p.server == nil || p.server != earlier.server {
		return false
	}
	depth := 0
	for depth < min(len(p.blocks), len(earlier.blocks)) && &p.blocks[depth][0] == &earlier.blocks[depth][0] {
		depth++
	}
	if p.rewriteDepth >= depth {
		return false
	}
	areSiblings := len(p.blocks) == depth+1 && len(earlier.blocks) == depth+1
	if areSiblings && haveEqualMatchers(p.blocks[depth][0], earlier.blocks[depth][0]) {
		return true
	}
	return !slices.ContainsFunc(earlier.blocks[depth:], func(routes caddyhttp.RouteList) bool {
		return len(routes[0].MatcherSets) > 0 || routes[0].Group != ""
	})
}

// haveEqualMatchers is false when it cannot tell, as for `not`, whose JSON is cleared on loading.
func haveEqualMatchers(a, b caddyhttp.Route) bool {
	describe := func(route caddyhttp.Route) (texts []string) {
		for i, set := range route.MatcherSets {
			for _, matcher := range set {
				encoded, _ := json.Marshal(matcher) // a matcher came from JSON
				texts = append(texts, fmt.Sprintf("%d %T %s", i, matcher, encoded))
			}
		}
		slices.Sort(texts)
		return texts
	}
	if len(a.MatcherSets) == 0 || len(a.MatcherSets) != len(b.MatcherSets) {
		return false
	}
	texts := describe(a)
	return slices.Equal(texts, describe(b)) && !strings.Contains(strings.Join(texts, " "), "null")
}

// MatchesWholeSite reports whether the endpoint's position is known, and only host matchers enclose it.
func (p Placement) MatchesWholeSite() bool {
	return len(p.blocks) > 0 && !slices.ContainsFunc(p.ListMatchers(), func(matcher any) bool {
		_, isHost := matcher.(*caddyhttp.MatchHost)
		return !isHost
	})
}

// responders are the handlers that answer for an app or a site.
var responders = []string{"reverse_proxy", "file_server", "static_response", "subroute"}

// CountResponders counts the responders in the endpoint's block, from its route on. It must be
// called while the endpoint is being provisioned, and only if MatchesWholeSite is true.
func (p Placement) CountResponders() (count int) {
	for _, route := range p.blocks[len(p.blocks)-1] {
		for _, raw := range route.HandlersRaw {
			var module struct{ Handler string }
			if json.Unmarshal(raw, &module) == nil && slices.Contains(responders, module.Handler) {
				count++
			}
		}
	}
	return count
}
