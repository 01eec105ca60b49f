package verifier

import (
	"time"
)

var linearTime = JSON("webhookTimestamp")

func init() {
	Register(&Provider{
		Name: "linear",
		// Linear does not promise a new time in its retries, so the window covers their 7 hours.
		Schemes: schemes(bodyHMAC("Linear-Signature", "", Hex).With(func(s *Scheme) {
			s.Time, s.TimeFormat, s.Window = linearTime, Milliseconds, 8*time.Hour
			s.RenewInBody, s.TimeCopy = true, "Linear-Timestamp"
		})),
		Fields: orderedBy(
			withSearchFields(
				Fields{
					ID:            Header("Linear-Delivery"),
					Content:       maskValue(linearTime),
					FormerContent: Body,
					Type:          JSON("type"),
				},
				JSON("data.id"),
				"data.identifier", "data.issueId",
			),
			"data.issueId", "agentSession.id",
		),
		RetryWindow: 8 * time.Hour, SampleType: "Issue", Evidence: OfficialSDK,
	})
}
