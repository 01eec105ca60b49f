package verifier

import (
	"net/http"
	"time"
)

func init() {
	Register(&Provider{
		Name:    "microsoft-graph",
		Schemes: schemes(tokenInBody(JSON("clientState")).With(func(s *Scheme) { s.PerMember = true })),
		// A member's id is not promised to be unique, and two changes to a resource can be alike.
		Fields: Fields{
			Members:       "value",
			Type:          JSON("changeType", "lifecycleEvent"),
			MemberRelated: jsonFields("resourceData.id", "subscriptionId"),
			MemberOrder:   JSON("resourceData.id"),
		},
		Greet: skipResponderIf(
			RawJSON("value"),
			newEchoResponder(http.MethodPost, Query("validationToken"), newTextReply),
		),
		RetryWindow: 4 * time.Hour,
		SampleType:  "updated",
		Handshake:   "POST echo",
		Evidence:    OfficialDocs,
	})
}
