package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "webflow",
		Schemes: []Scheme{
			{
				Headers:    []string{"X-Webflow-Signature"},
				Encoding:   Hex,
				Time:       Header("X-Webflow-Timestamp"),
				TimeFormat: Milliseconds,
				Message:    []Field{Timestamp, Literal(":"), Body},
				Algorithm:  hmacSHA256,
			},
		},
		Fields: orderedBy(
			withSearchFields(
				noID(JSON("triggerType")),
				JSON("payload.id", "payload.orderId"),
				"payload.formId",
				"payload.siteId",
			),
			"payload.pageId",
		),
		RetryWindow: time.Hour, SampleType: "form_submission", Evidence: OfficialSDK,
	})
}
