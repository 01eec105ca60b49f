package verifier

import (
	"github.com/go-jose/go-jose/v4"
	"github.com/tidwall/sjson"
)

// The body is a JWT. Its claim data is JSON in a string, and so is the data in that.
func init() {
	Register(&Provider{
		Name: "wix",
		Schemes: []Scheme{{
			InBody: []Field{Body}, Encoding: Text, Time: issuedAt, Perishable: true, JWT: &JWT{}, Key: decodeDERKey,
			Algorithm: newPublicJWTAlgorithm(jose.RS256, func(der []byte, _ *Options) (*jwtKey, error) {
				return newPinnedJWTKey(jose.RS256, der)
			}),
		}},
		Wrapping: Wrapping{Open: openWix, Close: closeWix},
		Fields: orderedBy(
			withSearchFields(
				Fields{ID: JSON("data.id"), OptionalID: true, Content: Member, Type: JSON("eventType")},
				JSON("data.entityId"),
				"instanceId",
			),
		),
		// A call to a service plugin has no event type.
		Inspect:     markUntypedSynchronous,
		RetryWindow: 3 * day,
		SampleType:  "wix.ecom.v1.order_approved",
		Evidence:    OfficialSDK,
	})
}

func openWix(v *View) []byte {
	outer := []byte(pickJSON(decodeJWTClaims(string(v.Body)), "data").Text())
	inner := []byte(pickJSON(outer, "data").Text())
	if pickJSON(inner, WholeBody) == nil {
		return outer
	}
	opened, _ := sjson.SetRawBytes(outer, "data", inner) // outer has the member
	return opened
}

func closeWix(r *Request) {
	outer := encodeJSONObject(
		"eventType",
		pickJSON(r.Body, "eventType").Text(),
		"data",
		string(pickJSON(r.Body, "data")),
	)
	r.Header.Set("Content-Type", "text/plain")
	r.Body = []byte(encodeUnsignedJWT(jose.RS256, encodeJSONObject("data", string(outer))))
}
