package verifier

import (
	"net/http"
)

func init() {
	Register(&Provider{
		Name:    "dropbox",
		Schemes: schemes(bodyHMAC("X-Dropbox-Signature", "", Hex)),
		// The body only lists accounts, so separate events can be alike.
		Fields: Fields{
			Members:       "list_folder.accounts",
			MemberRelated: jsonFields(WholeBody),
			MemberOrder:   JSON(WholeBody),
		},
		Greet:      newEchoResponder(http.MethodGet, Query("challenge"), newTextReply),
		SampleBody: `{"list_folder":{"accounts":["dbid:sample"]}}`, Handshake: "GET echo", Evidence: SecondHand,
	})
}
