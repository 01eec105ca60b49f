package verifier

import (
	"net/http"
	"slices"
)

var vonageScheme = Scheme{
	Headers: []string{"Authorization"}, Prefix: "Bearer ", Encoding: Text, Time: issuedAt, Algorithm: HS256,
	JWT: &JWT{BodyClaim: "payload_hash", BodyEncoding: Hex},
}

// vonageProgressStatuses are the call statuses that only report progress. The response to any other request
// about a call, such as busy, unanswered or machine, may be an NCCO that replaces the call's instructions.
var vonageProgressStatuses = []string{"started", "ringing", "answered", "completed"}

func init() {
	Register(&Provider{
		Name: "vonage",
		Schemes: schemes(vonageScheme, vonageScheme.With(func(s *Scheme) {
			// How a GET's query is hashed is not documented. It is for a call that is going on, so at least
			// it must be fresh.
			s.Variant, s.JWT, s.OpenBody, s.Window = "get", &JWT{}, true, DefaultTolerance
			s.Screen = func(v *View) *Refusal {
				if v.Method != http.MethodGet || len(v.Body) > 0 {
					return newRefusal(MalformedHeader, "only a GET may do without the body's hash")
				}
				return nil
			}
		})),
		Methods: []string{http.MethodGet},
		// A message's ID repeats for each of its statuses.
		Fields: orderedBy(
			withSearchFields(
				noID(JSON("status")),
				First(JSON("message_uuid", "uuid", "request_id"), Query("uuid")),
				"conversation_uuid", "client_ref",
			),
			"message_uuid", "conversation_uuid",
		),
		Inspect: func(h *Handshake, envelope *Envelope) {
			isCall := h.JSON("conversation_uuid") != "" || h.JSON("uuid") != ""
			needsInstructions := isCall && !slices.Contains(vonageProgressStatuses, envelope.Type)
			envelope.Synchronous = h.Method == http.MethodGet || needsInstructions
		},
		RetryWindow: day, SampleType: "delivered", Evidence: OfficialSDK,
	})
}
