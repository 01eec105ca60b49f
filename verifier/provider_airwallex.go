package verifier

func init() {
	Register(&Provider{
		Name: "airwallex",
		// A test event brings its own key in client-secret-key, which anyone could do, so that is ignored.
		Schemes: []Scheme{{
			Headers: []string{"X-Signature"}, Encoding: Hex, Time: Header("X-Timestamp"), TimeFormat: Milliseconds,
			Message: []Field{Timestamp, Body}, Screen: requireJSONObject, Algorithm: hmacSHA256,
		}},
		Fields: orderedBy(withSearchFields(
			signedID("id", "name"),
			JSON("data.object.id", "data.id"),
			"data.object.payment_intent_id",
			"data.object.customer_id",
			"data.object.merchant_order_id",
		), "data.object.payment_intent_id"),
		RetryWindow: 3 * day, SampleType: "payment_intent.succeeded", Evidence: SecondHand,
	})
}
