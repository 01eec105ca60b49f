package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "sanity",
		Schemes: schemes(
			timedItems("Sanity-Webhook-Signature", Milliseconds, 0).With(func(s *Scheme) { s.Encoding = Base64URL }),
		),
		Fields: orderedBy(withSearchFields(
			unsignedID(Header("Idempotency-Key"), Header("Sanity-Operation")),
			First(JSON("_id"), Header("Sanity-Document-Id")),
		)),
		Methods:     anyMethod,
		RetryWindow: time.Hour,
		SampleType:  "update",
		Evidence:    OfficialSDK,
	})
}
