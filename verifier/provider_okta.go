package verifier

import (
	"net/http"
)

func init() {
	Register(&Provider{
		Name:    "okta",
		Schemes: authorization,
		Fields: Fields{
			Members:       "data.events",
			ID:            JSON("uuid"),
			IDPerType:     true,
			Type:          JSON("eventType"),
			MemberRelated: jsonFields("target.0.id", "actor.id"),
			MemberOrder: First(
				selectOktaUser(
					"target.0",
				),
				selectOktaUser("target.1"),
				selectOktaUser("target.2"),
				selectOktaUser("actor"),
			),
		},
		Greet: newEchoResponder(http.MethodGet, Header("X-Okta-Verification-Challenge"), echoAsJSON("verification")),
		// An inline hook has no batch of events.
		Inspect:         markUntypedSynchronous,
		Acknowledgement: emptyOK,
		SampleType:      "user.session.start",
		Handshake:       "GET echo",
		Evidence:        OfficialDocs,
	})
}

// selectOktaUser returns the ID of the entity at path if it is a user. An app or a group is shared by unrelated events.
func selectOktaUser(path string) Field {
	return Computed(func(v *View) string {
		if v.JSON(path+".type") != "User" {
			return ""
		}
		return v.JSON(path + ".id")
	}, path+".type", path+".id")
}
