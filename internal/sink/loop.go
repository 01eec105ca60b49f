package sink

import "net/http"

// The outcome with which an endpoint answers its own delivery, and the response header that carries it.
const (
	LoopDetected  = "loop_detected"
	OutcomeHeader = "Postern-Outcome"
)

// IsLoopResponse reports whether a response is an endpoint's refusal of its own delivery.
// The status alone would not do: shared hosts answer 508 when an account is over its resource limit.
func IsLoopResponse(status int, header http.Header) bool {
	return status == http.StatusLoopDetected && header.Get(OutcomeHeader) == LoopDetected
}
