package site

import (
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// A routeTree is a route list filtered to some kinds of handler.
type routeTree []branch

// A branch is a route with those of its handlers that passed the filter.
type branch struct {
	route caddyhttp.Route
	nodes []node
}

// A node is either a handler or the subtree of a subroute.
type node struct {
	handler caddyhttp.MiddlewareHandler
	subtree routeTree
}

// buildTree expands subroutes and named routes. invoked lists the named routes that are being expanded.
func (s *Site) buildTree(routes caddyhttp.RouteList, invoked []string, include handlerPredicate) (tree routeTree) {
	for _, route := range routes {
		var nodes []node
		for _, handler := range route.Handlers {
			var subtree routeTree
			switch handler := handler.(type) {
			case *caddyhttp.Subroute:
				subtree = s.buildTree(handler.Routes, invoked, include)
			case *caddyhttp.Invoke:
				named := s.server.NamedRoutes[handler.Name]
				if named != nil && !slices.Contains(invoked, handler.Name) {
					subtree = s.buildTree(caddyhttp.RouteList{*named}, append(invoked, handler.Name), include)
				}
			}
			if subtree != nil {
				nodes = append(nodes, node{subtree: subtree})
			} else if include(handler) {
				nodes = append(nodes, node{handler: handler})
			}
		}
		if nodes != nil {
			tree = append(tree, branch{route: route, nodes: nodes})
		}
	}
	return tree
}

// listHandlers returns all of the tree's handlers, in order.
func (t routeTree) listHandlers() (handlers []caddyhttp.MiddlewareHandler) {
	for _, b := range t {
		for _, n := range b.nodes {
			handlers = append(handlers, n.subtree.listHandlers()...)
			if n.handler != nil {
				handlers = append(handlers, n.handler)
			}
		}
	}
	return handlers
}

// selectAfter returns what a request can pass after handler, or nil if that is not in the tree.
func (t routeTree) selectAfter(handler caddyhttp.MiddlewareHandler) routeTree {
	for i, b := range t {
		for j, n := range b.nodes {
			subtree := n.subtree.selectAfter(handler)
			if n.handler != handler && subtree == nil {
				continue
			}
			restOfRoute := branch{caddyhttp.Route{Group: b.route.Group, Terminal: b.route.Terminal}, b.nodes[j+1:]}
			return slices.Concat(subtree, routeTree{restOfRoute}, t[i+1:])
		}
	}
	return nil
}

// selectBefore returns what a request can pass before handler, or nil if that is not
// in the tree. At each level, the last node of the last branch leads to handler.
func (t routeTree) selectBefore(handler caddyhttp.MiddlewareHandler) routeTree {
	for i, b := range t {
		for j, n := range b.nodes {
			subtree := n.subtree.selectBefore(handler)
			if n.handler != handler && subtree == nil {
				continue
			}
			// A request that took another site, or another handle block of the group, never gets here.
			before := slices.DeleteFunc(slices.Clone(t[:i]), func(other branch) bool {
				return other.route.Terminal || (other.route.Group != "" && other.route.Group == b.route.Group)
			})
			return append(before, branch{b.route, append(slices.Clone(b.nodes[:j]), node{subtree: subtree})})
		}
	}
	return nil
}

// selectSiblings returns the other handlers in the block that holds handler, without nested blocks.
func (t routeTree) selectSiblings(handler caddyhttp.MiddlewareHandler) routeTree {
	var siblings routeTree
	holdsHandler := false
	for _, b := range t {
		for _, n := range b.nodes {
			if found := n.subtree.selectSiblings(handler); found != nil {
				return found
			}
			if n.handler == handler {
				holdsHandler = true
			} else if n.handler != nil {
				siblings = append(siblings, branch{b.route, []node{n}})
			}
		}
	}
	if !holdsHandler {
		return nil
	}
	return siblings
}

// replay applies to r the handlers that selectBefore returned, and counts the enclosing branches that do not match r.
func (t routeTree) replay(r *http.Request) (mismatchCount int) {
	if len(t) == 0 {
		return 0
	}
	apply := func(handler caddyhttp.MiddlewareHandler) bool {
		applyHandler(handler, r)
		return false
	}
	enclosing := t[len(t)-1]
	t[:len(t)-1].walk(r, apply)
	if matched, _ := enclosing.route.MatcherSets.AnyMatchWithError(r); !matched {
		mismatchCount++
	}
	lastIndex := len(enclosing.nodes) - 1
	routeTree{{nodes: enclosing.nodes[:lastIndex]}}.walk(r, apply)
	return mismatchCount + enclosing.nodes[lastIndex].subtree.replay(r)
}

// walk visits the handlers that r would pass, until visit returns true or the routes end.
func (t routeTree) walk(r *http.Request, visit func(caddyhttp.MiddlewareHandler) (stop bool)) (stopped bool) {
	var groups []string
	for _, b := range t {
		if group := b.route.Group; group != "" && slices.Contains(groups, group) {
			continue
		}
		if matched, err := b.route.MatcherSets.AnyMatchWithError(r); err != nil || !matched {
			continue
		}
		groups = append(groups, b.route.Group)
		for _, n := range b.nodes {
			if n.subtree.walk(r, visit) || (n.handler != nil && visit(n.handler)) {
				return true
			}
		}
		if b.route.Terminal {
			return true
		}
	}
	return false
}
