package sink

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// Errors that a HandlerFunc wraps when it has no response from the app.
var (
	// ErrUnreachable means that it could not connect, so the app saw nothing.
	ErrUnreachable = errors.New("the app is unreachable")
	// ErrNoAnswer means that the connection ended, so the app may have seen the request.
	ErrNoAnswer = errors.New("the app gave no answer")
	// ErrConnectionClosed is the ErrNoAnswer that replaces an error for which IsEOF is true.
	ErrConnectionClosed = fmt.Errorf("%w, and closed the connection", ErrNoAnswer)
)

// IsEOF reports whether err means that the app closed the connection.
func IsEOF(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// maxNoteLength is the limit in bytes on a note in an event's history.
const maxNoteLength = 200

// TruncateError returns the text of err, cut to fit in an event's history.
func TruncateError(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxNoteLength)], "")
}
