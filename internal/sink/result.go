package sink

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// An Outcome is the kind of result that an attempt had.
type Outcome int

// The outcomes.
const (
	// Failed is a status outside success, or a timeout.
	Failed Outcome = iota
	// Succeeded means that the app took the event.
	Succeeded
	// Unreachable means that there was no connection, so the app saw nothing.
	Unreachable
	// Unavailable is 429, 502, 503, 504, a delivery loop, or a connection that closed with no answer.
	Unavailable
)

// SuggestsOutage reports whether the outcome is one that an app which is down would give.
func (o Outcome) SuggestsOutage() bool { return o == Unreachable || o == Unavailable }

var unavailableStatuses = []int{
	http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// A Result describes how an attempt ended.
type Result struct {
	Outcome  Outcome
	Started  event.Time
	Duration time.Duration
	// Status is zero unless a handler wrote one.
	Status int
	Header http.Header
	// Body is the start of the reply, which had Size bytes.
	Body []byte
	Size int
	// Err says why there is no answer, or why Body is not all of it.
	Err error
	// Overdue is whether Message.OnOverdue was called before Send returned.
	Overdue bool
}

// Step returns the attempt's entry in an event's history.
func (r *Result) Step(number int) event.Step {
	step := event.Step{
		At: r.Started, Attempt: number, Status: r.Status, Duration: r.Duration, Succeeded: r.Outcome == Succeeded,
	}
	if r.Status == 0 || r.IsLoop() || (r.isRedirect() && !step.Succeeded) {
		step.Note = r.Reason()
	}
	return step
}

// IsLoop reports whether the attempt came back to the endpoint that made it.
func (r *Result) IsLoop() bool { return IsLoopResponse(r.Status, r.Header) }

func (r *Result) isRedirect() bool { return r.Status/100 == 3 && r.Header.Get("Location") != "" }

// Reason says in a few words why the attempt failed.
func (r *Result) Reason() string {
	switch {
	case r.Status == 0:
		return TruncateError(r.Err)
	case r.IsLoop():
		return "the delivery came back to this endpoint, which answered 508"
	case r.isRedirect():
		location := describeLocation(r.Header.Get("Location"))
		return fmt.Sprintf("the app answered %d, a redirect to %s", r.Status, location)
	default:
		return "the app answered " + strconv.Itoa(r.Status)
	}
}

// describeLocation returns a Location header as printable ASCII. It omits the user
// information, query and fragment, where an app may repeat a token from the request.
func describeLocation(location string) string {
	parsed, err := url.Parse(location)
	if err != nil {
		return "an invalid URL"
	}
	text := (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
	if parsed.RawQuery != "" {
		text += "?..."
	}
	return text[:min(len(text), maxNoteLength)]
}
