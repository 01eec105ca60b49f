package verifier

import (
	"net/http"
	"strings"
)

func init() {
	Register(&Provider{
		Name: "plivo",
		Schemes: eitherHeader(Scheme{
			Headers:   []string{"X-Plivo-Signature-V3"},
			Separator: ",",
			Several:   true,
			Encoding:  Base64,
			Message: []Field{
				computedFromURL(plivoURL),
				sortedFormField(false),
				Literal("."),
				Header("X-Plivo-Signature-V3-Nonce"),
			},
			Screen:    screenPlivo,
			Algorithm: hmacSHA256,
		}, "main account", "X-Plivo-Signature-Ma-V3"),
		Methods: []string{http.MethodGet},
		// A call's or a message's ID repeats for each status.
		Fields: orderedBy(withSearchFields(
			noID(First(formOrQueryField("Status"), formOrQueryField("CallStatus"))),
			First(formOrQueryField("MessageUUID"), formOrQueryField("CallUUID")),
		)),
		// Only a message's status and the end of a call can do without the app's XML.
		Inspect: func(h *Handshake, envelope *Envelope) {
			text := func(name string) string { return formOrQueryField(name).Text(h.View) }
			envelope.Synchronous = (text("MessageUUID") == "" || text("Status") == "") && text("Event") != "Hangup"
		},
		SampleBody: "Status=delivered&MessageUUID=", Evidence: OfficialSDK,
	})
}

// plivoURL has its query decoded and sorted, and ends as the form's fields need it to.
func plivoURL(v *View) []byte {
	rawURL, _, _ := strings.Cut(v.URL, "?")
	var pairs []string
	for name, value := range sortPairs(v.Query(), false) {
		pairs = append(pairs, name+"="+value)
	}
	hasQuery, hasForm := len(pairs) > 0, len(v.Form()) > 0
	if hasQuery || hasForm {
		rawURL += "?" + strings.Join(pairs, "&")
	}
	if hasQuery && hasForm {
		rawURL += "."
	}
	return []byte(rawURL)
}

// screenPlivo refuses what would be left out of the signature.
func screenPlivo(v *View) *Refusal {
	if !v.QueryIsValid() {
		return newRefusal(SignatureMismatch, "the query is not valid")
	}
	return requireForm(v)
}
