package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "cashfree",
		Schemes: []Scheme{
			{
				Headers:    []string{"X-Webhook-Signature"},
				Encoding:   Base64,
				Time:       Header("X-Webhook-Timestamp"),
				TimeFormat: Milliseconds,
				Message:    []Field{Timestamp, Body},
				Screen:     requireJSONObject,
				Algorithm:  hmacSHA256,
			},
		},
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(Header("X-Idempotency-Key"), JSON("type", "event_type")),
				JSON("data.payment.cf_payment_id", "data.refund.refund_id", "data.transfer_id"),
				"data.order.order_id", "data.refund.order_id", "data.customer_details.customer_id",
			),
			JSON("data.order.order_id", "data.refund.order_id"),
			qualifyByKind("payment", "data.payment.cf_payment_id"),
			qualifyByKind("refund", "data.refund.refund_id"),
			qualifyByKind("transfer", "data.transfer_id"),
		),
		RetryWindow: time.Hour, SampleType: "PAYMENT_SUCCESS_WEBHOOK", Evidence: OfficialSDK,
	})
}
