package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "revolut",
		Schemes: []Scheme{{
			Headers: []string{"Revolut-Signature"}, Separator: ",", Prefix: "v1=", Several: true, Encoding: Hex,
			Time: Header("Revolut-Request-Timestamp"), TimeFormat: Milliseconds,
			Message: []Field{Literal("v1."), Timestamp, Literal("."), Body}, Algorithm: hmacSHA256,
		}},
		Fields: orderedBy(
			withSearchFields(
				noID(JSON("event")),
				JSON("order_id", "subscription_id", "payout_id", "dispute_id", "data.id"),
				"merchant_order_ext_ref",
				"data.request_id",
			),
		),
		RetryWindow: time.Hour,
		SampleType:  "ORDER_COMPLETED",
		Evidence:    SecondHand,
	})
}
