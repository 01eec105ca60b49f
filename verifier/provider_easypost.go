package verifier

import (
	"golang.org/x/text/unicode/norm"
)

func init() {
	Register(&Provider{
		Name: "easypost",
		Schemes: schemes(bodyHMAC("X-Hmac-Signature", "hmac-sha256-hex=", Hex).With(func(s *Scheme) {
			s.Key = func(secret string) ([]byte, error) { return norm.NFKD.Bytes([]byte(secret)), nil }
		})),
		Fields: orderedBy(
			withSearchFields(
				signedID("id", "description"),
				JSON("result.id"),
				"result.tracking_code",
				"result.shipment_id",
			),
		),
		SampleType: "tracker.updated",
		Evidence:   OfficialSDK,
	})
}
