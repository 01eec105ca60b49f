package endpoint

import (
	"net/http"
	"strings"
)

// loopHeader is the list of RFC 8586, to which each hop appends its own ID. Proxies pass it on, and
// so does a second Postern, so a delivery is recognised however long its route back is.
const loopHeader = "Cdn-Loop"

// loopMarker is the endpoint's entry in loopHeader. A sender cannot know it, because the store ID is random.
func (e *Endpoint) loopMarker() string { return "postern-" + e.StoreID() + "-" + e.Name }

// AddLoopMarker marks a request as sent by this endpoint.
func (e *Endpoint) AddLoopMarker(header http.Header) {
	value := e.loopMarker()
	if earlier := header[loopHeader]; len(earlier) > 0 {
		value = strings.Join(earlier, ", ") + ", " + value
	}
	header[loopHeader] = []string{value}
}

// HasLoopMarker reports whether a request is one that this endpoint sent.
func (e *Endpoint) HasLoopMarker(header http.Header) bool {
	for _, value := range header[loopHeader] {
		marker := e.loopMarker()
		for entry := range strings.SplitSeq(value, ",") {
			if strings.TrimSpace(entry) == marker {
				return true
			}
		}
	}
	return false
}
