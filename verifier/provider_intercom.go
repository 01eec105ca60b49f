package verifier

import (
	"net/http"
)

func init() {
	Register(&Provider{
		Name:    "intercom",
		Schemes: schemes(hubSHA1),
		Fields: withOrderKey(
			withSearchFields(signedID("id", "topic"), JSON("data.item.id"), "data.item.external_id"),
			qualifyID(JSON("data.item.id"), JSON("data.item.type")),
		),
		Greet: newProbeResponder(
			http.MethodHead,
		),
		SampleType: "ping",
		Handshake:  "unsigned HEAD",
		Evidence:   OfficialDocs,
	})
}
