package monitor

import (
	"cmp"
	"time"
)

// A LoopStatus says whether a target's deliveries come back to their own endpoint.
type LoopStatus struct {
	// Checked is false until this process has sent the target a request.
	Checked bool
	// Since is zero unless the latest request came back.
	Since time.Time
}

// RecordLoop records whether a request to the target came back to its own endpoint.
func (t *Target) RecordLoop(looped bool) {
	t.endpoint.mu.Lock()
	defer t.endpoint.mu.Unlock()
	status := LoopStatus{Checked: true}
	if looped {
		status.Since = cmp.Or(t.loop.Since, time.Now())
	}
	t.loop = status
}

// LoopStatus returns what RecordLoop last recorded.
func (t *Target) LoopStatus() LoopStatus {
	t.endpoint.mu.Lock()
	defer t.endpoint.mu.Unlock()
	return t.loop
}
