package modeltest

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

// A journal is the story of one run, for when it fails.
type journal struct {
	t     *testing.T
	began time.Time

	mu    sync.Mutex
	lines []string
}

func (j *journal) notef(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf("%8.3fs  ", time.Since(j.began).Seconds())+fmt.Sprintf(format, args...))
}

// failf may be called from any goroutine. The run ends at its next audit.
func (j *journal) failf(format string, args ...any) {
	j.t.Helper()
	j.notef("BROKEN: "+format, args...)
	j.t.Errorf(format, args...)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.lines, "\n")
}
