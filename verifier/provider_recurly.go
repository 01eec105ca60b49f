package verifier

import (
	"bytes"
)

func init() {
	Register(&Provider{
		Name: "recurly",
		// XML webhooks are not signed, and can only have Basic credentials.
		Schemes: schemes(timedItems("Recurly-Signature", Milliseconds, 0).With(func(s *Scheme) {
			s.Prefix, s.Time, s.Several = "", Item(""), true
		}), basicFallback),
		Wrapping: Wrapping{Open: func(v *View) []byte {
			if bytes.HasPrefix(bytes.TrimSpace(v.Body), []byte("<")) {
				return flattenXML(v.Body, "account_code", "uuid", "invoice_number")
			}
			return v.Body
		}},
		// The id in the body may be the object's, and two changes in one second would then be alike.
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(
					Header("Recurly-Notification-Id"),
					First(joinDotted(JSON("object_type"), JSON("event_type")), JSON("root")),
				),
				JSON("uuid", "invoice_number", "account_code", "id"),
				"id",
				"account_code",
				"invoice_number",
			),
			JSON("account_code", "uuid"),
			qualifyByKind("invoice", "invoice_number"),
			JSON("id"),
		),
		RetryWindow: 3 * day,
		SampleBody:  `{"event_type":"created"}`,
		SampleType:  "subscription",
		Evidence:    OfficialDocs,
	})
}
