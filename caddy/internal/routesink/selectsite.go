package routesink

import (
	"math"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/endpoint"
)

// prepareInBestSite prepares a stored request in the site that it matches best. With forceReplay set, the
// site matters even if it has no variables. bestSites match equally well, and begin with the site of best.
//
// It refuses to guess between roots: that could send the request to another app, whose 200 would count as a delivery.
func (s *Sink) prepareInBestSite(
	w http.ResponseWriter, stored *http.Request, forceReplay bool,
) (best *http.Request, bestSites []*site.Site, err error) {
	candidates := s.sites()
	replayRoutes := forceReplay || slices.ContainsFunc(candidates, (*site.Site).NeedsReplay)
	if !replayRoutes {
		candidates = candidates[:1]
	}
	port := 0
	if message := endpoint.GetMessage(stored); message != nil {
		port = message.LocalPort
	}
	minMismatchCount := math.MaxInt
	rootsDiffer := false
	for _, candidate := range candidates {
		// Of a server's routes, the first that matches takes a request.
		if minMismatchCount == 0 && candidate.Server() == bestSites[0].Server() {
			continue
		}
		r, mismatchCount := candidate.PrepareRequest(w, stored, replayRoutes)
		if len(candidates) > 1 && !candidate.ListensOn(port) {
			mismatchCount++
		}
		if mismatchCount < minMismatchCount {
			best, bestSites = r, []*site.Site{candidate}
			minMismatchCount = mismatchCount
			rootsDiffer = false
		} else if mismatchCount == minMismatchCount {
			bestSites = append(bestSites, candidate)
			if caddyhttp.GetVar(r.Context(), "root") != caddyhttp.GetVar(best.Context(), "root") {
				rootsDiffer = true
			}
		}
	}
	// Only handlers in `deliver` read the root.
	if rootsDiffer && s.toProxy == nil {
		return nil, nil, errAmbiguousRoot
	}
	return best, bestSites, nil
}
