package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

// Line is one line of a server's output.
type Line struct {
	// Text is the line as it was written.
	Text string

	fields map[string]json.RawMessage // nil when the line is not JSON, as in a panic
}

// Field returns a top-level field: a string without its quotes, any other value
// as JSON, and "" when the field is absent.
func (l Line) Field(name string) string {
	var text string
	if json.Unmarshal(l.fields[name], &text) == nil {
		return text
	}
	return string(l.fields[name])
}

// Match selects log lines: each field named must have the value given, as
// [Line.Field] reports it. Caddy puts the message in "msg".
type Match map[string]string

func (m Match) matches(line Line) bool {
	for name, expected := range m {
		if line.Field(name) != expected {
			return false
		}
	}
	return true
}

// Log collects a process's output. The zero value is ready, and it is safe for
// concurrent use.
type Log struct {
	mu      sync.Mutex
	partial []byte
	lines   []Line
	grown   chan struct{} // closed when a line arrives; nil while nobody waits
}

// Write implements io.Writer.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, p...)
	for {
		text, rest, complete := bytes.Cut(l.partial, []byte("\n"))
		if !complete {
			return len(p), nil
		}
		line := Line{Text: string(text)}
		_ = json.Unmarshal(text, &line.fields) // other lines keep only their text
		l.lines = append(l.lines, line)
		l.partial = rest
		if l.grown != nil {
			close(l.grown)
			l.grown = nil
		}
	}
}

// Find returns the lines so far that match.
func (l *Log) Find(match Match) []Line {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line Line) bool { return !match.matches(line) })
}

// Wait returns the first line that matches, whether it is already written or
// still to come.
func (l *Log) Wait(ctx context.Context, match Match) (Line, error) {
	return l.WaitNth(ctx, match, 1)
}

// WaitNth is like [Log.Wait] for the nth line that matches, counting from 1.
func (l *Log) WaitNth(ctx context.Context, match Match, n int) (Line, error) {
	for seen := 0; ; {
		lines, grown := l.since(seen)
		seen += len(lines)
		for _, line := range lines {
			if !match.matches(line) {
				continue
			}
			n--
			if n == 0 {
				return line, nil
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return Line{}, context.Cause(ctx)
		}
	}
}

// since returns the lines after the first few, and a channel that closes when
// there are more.
func (l *Log) since(first int) ([]Line, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.lines[first:], l.grown
}

// String returns everything written so far.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all strings.Builder
	for _, line := range l.lines {
		all.WriteString(line.Text)
		all.WriteByte('\n')
	}
	all.Write(l.partial)
	return all.String()
}
