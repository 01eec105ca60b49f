package verifier

import (
	"strings"
)

const mercadoPagoID = "data.id"

var mercadoPagoObject = First(JSON(mercadoPagoID), Query(mercadoPagoID))

func init() {
	Register(&Provider{
		Name: "mercado-pago",
		// The docs put the ID in lower case, and the SDK does not.
		Schemes: schemes(
			mercadoPago(func(id string) string { return id }),
			withVariant("lower", mercadoPago(strings.ToLower)),
		),
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(JSON("id"), JSON("type", "topic")),
				mercadoPagoObject,
				"user_id",
			),
			qualifyID(mercadoPagoObject, omitValues(JSON("type", "topic"), "payment")),
		),
		RetryWindow: 4 * day,
		SampleType:  "payment",
		Evidence:    OfficialSDK,
	})
}

// mercadoPago signs the ID in the query and nothing of the body.
func mercadoPago(spell func(id string) string) Scheme {
	manifest := func(v *View) (text string) {
		if id := v.Query().Get(mercadoPagoID); id != "" {
			text = "id:" + spell(id) + ";"
		}
		if request := v.Header.Get("X-Request-Id"); request != "" {
			text += "request-id:" + request + ";"
		}
		return text
	}
	return Scheme{
		Headers:    []string{"X-Signature"},
		Separator:  ",",
		Prefix:     "v1=",
		Encoding:   Hex,
		Time:       Item("ts="),
		TimeFormat: secondsOrMilliseconds,
		Message: []Field{
			Computed(manifest, mercadoPagoID),
			Literal("ts:"),
			Timestamp,
			Literal(";"),
		},
		Algorithm:      hmacSHA256,
		OpenBody:       true,
		Screen:         screenMercadoPago,
		CompleteSample: func(v *View) { v.URL = withParameter(v.URL, mercadoPagoID, v.JSON(mercadoPagoID)) },
	}
}

// screenMercadoPago keeps a captured signature from passing with a body about another payment.
func screenMercadoPago(v *View) *Refusal {
	signed := v.Query().Get(mercadoPagoID)
	switch {
	case !v.QueryIsValid() || len(v.Query()[mercadoPagoID]) > 1 || strings.Contains(signed, ";"):
		return newRefusal(SignatureMismatch, "the query does not have one plain data.id")
	case !v.IsJSON() || (v.Value(mercadoPagoID) != nil && (signed == "" || v.JSON(mercadoPagoID) != signed)):
		return newRefusal(SignatureMismatch, "the body is not JSON with the data.id that is signed in the query")
	}
	return nil
}
