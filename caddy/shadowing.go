package posterncaddy

import "strings"

// shadows reports whether h takes every request that later would.
func (h *Handler) shadows(later *Handler) bool {
	isSameWildcard := strings.Contains(h.Path, "*") && strings.EqualFold(h.Path, later.Path)
	coversPath := h.Path == "" || h.Path == later.Path || isSameWildcard
	return coversPath && later.placement.ComesAfter(h.placement)
}

// shadowsSite reports whether the endpoint takes all of a site's requests, so that handlers after it get none.
func (h *Handler) shadowsSite() bool {
	if (h.Path != "" && h.Path != "*") || !h.placement.MatchesWholeSite() {
		return false
	}
	responderCount := h.placement.CountResponders()
	// With no target, one of them is the app.
	return responderCount > 1 || (responderCount == 1 && h.hasQueue())
}
