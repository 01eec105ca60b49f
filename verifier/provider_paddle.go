package verifier

// paddleIdentity omits IDPerType, because a backfill does not look up the keys of earlier releases.
var paddleIdentity = Fields{ID: JSON("event_id"), Type: JSON("event_type")}

func init() {
	Register(&Provider{
		Name: "paddle",
		// The Go SDK allows one signature only. The Node SDK's window of 5 s is too tight for real clocks.
		Schemes: []Scheme{
			{
				Headers:   []string{"Paddle-Signature"},
				Separator: ";",
				Prefix:    "h1=",
				Encoding:  Hex,
				Time:      Item("ts="),
				Window:    DefaultTolerance,
				Message:   []Field{Timestamp, Literal(":"), Body},
				Algorithm: hmacSHA256,
			},
		},
		Fields: orderedBy(withSearchFields(
			paddleIdentity,
			JSON("data.id"),
			"data.customer_id",
			"data.subscription_id",
			"data.transaction_id",
			"data.invoice_number",
		), "data.customer_id"),
		OwnSecret: true, RetryWindow: 3 * day, SampleType: "transaction.completed", Evidence: OfficialSDK,
	})
}
