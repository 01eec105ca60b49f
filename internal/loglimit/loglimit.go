// Package loglimit keeps a flood of requests from becoming a flood of log lines.
package loglimit

import (
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"
)

// Each kind of line passes in bursts of up to 100, and at 10 a second after that.
const (
	burst     = 100
	perSecond = 10
)

// A Logger limits each kind of line by itself, so a flood of one kind hides no other.
type Logger struct {
	log *zap.Logger

	mu    sync.Mutex
	kinds map[string]*allowance
}

type allowance struct {
	limiter *rate.Limiter
	leftOut int
}

// New returns a Logger that writes to log.
func New(log *zap.Logger) *Logger {
	return &Logger{log: log, kinds: map[string]*allowance{}}
}

// Check returns the entry to write, or nil when the level is off or the line is
// over its limit. What was left out is counted in a line a second later. The
// kind must come from a fixed set, never from a sender.
func (l *Logger) Check(level zapcore.Level, message, kind string) *zapcore.CheckedEntry {
	if !l.log.Core().Enabled(level) || !l.allow(level, message, kind) {
		return nil
	}
	return l.log.Check(level, message)
}

func (l *Logger) allow(level zapcore.Level, message, kind string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := l.kinds[kind]
	if lines == nil {
		lines = &allowance{limiter: rate.NewLimiter(perSecond, burst)}
		l.kinds[kind] = lines
	}
	if lines.limiter.Allow() {
		return true
	}
	lines.leftOut++
	if lines.leftOut == 1 {
		time.AfterFunc(time.Second, func() {
			l.mu.Lock()
			count := lines.leftOut
			lines.leftOut = 0
			l.mu.Unlock()
			l.log.Log(
				level,
				"log lines left out",
				zap.String("of", message),
				zap.String("kind", kind),
				zap.Int("count", count),
			)
		})
	}
	return false
}
