package verifier

import (
	"strings"
	"time"
)

func init() {
	Register(&Provider{
		Name: "workos",
		Schemes: schemes(
			timedItems("WorkOS-Signature", Milliseconds, 3*time.Minute).With(func(s *Scheme) { s.Separator = ", " }),
		),
		Fields: orderedBy(
			withSearchFields(
				Fields{ID: JSON("id"), IDPerType: true, Type: JSON("event", "object")},
				JSON("data.id"),
				"data.user_id", "data.organization_id", "data.directory_id",
			),
			"data.id", "data.user.id", "data.user_id",
		),
		Inspect: func(_ *Handshake, envelope *Envelope) {
			envelope.Synchronous = strings.HasSuffix(envelope.Type, "_action_context")
		},
		RetryWindow: 3 * day,
		SampleType:  "user.created",
		Evidence:    OfficialSDK,
	})
}
