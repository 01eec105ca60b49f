package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "box",
		Schemes: eitherHeader(Scheme{
			Headers:    []string{"Box-Signature-Primary"},
			Encoding:   Base64,
			Time:       Header("Box-Delivery-Timestamp"),
			TimeFormat: RFC3339,
			Message:    []Field{Body, Timestamp},
			Algorithm:  hmacSHA256,
			CompleteSample: func(v *View) {
				v.Header.Set("Box-Signature-Version", "1")
				v.Header.Set("Box-Signature-Algorithm", "HmacSHA256")
			},
		}, "secondary", "Box-Signature-Secondary"),
		Fields: withOrderKey(
			withSearchFields(
				Fields{
					ID:        JSON("id"),
					IDPerType: true,
					Type:      JSON("trigger"),
					Account:   jsonFields("webhook.id"),
				},
				JSON("source.id"),
				"source.parent.id",
			),
			qualifyID(JSON("source.id"), JSON("source.type")),
		),
		RetryWindow: 2 * time.Hour, SampleType: "FILE.UPLOADED", Evidence: OfficialSDK,
	})
}
