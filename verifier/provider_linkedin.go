package verifier

import (
	"regexp"
	"time"
)

// What is signed of an event begins with hmacsha256=, so the answer to a UUID is never an event's signature.
var linkedInChallenge = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

func init() {
	Register(&Provider{
		Name: "linkedin",
		Schemes: schemes(
			bodyHMAC("X-LI-Signature", "", Hex).With(func(s *Scheme) {
				s.Message = []Field{Literal("hmacsha256="), Body}
			}),
		),
		Fields: orderedBy(withSearchFields(
			nonUniqueID(JSON("notificationId", "notifications.0.notificationId"), JSON("type", "eventType")),
			JSON("leadGenFormResponse"),
			"notifications.0.sourcePost", "notifications.0.organizationalEntity",
		)),
		Greet: newMACResponder(
			"challengeCode",
			linkedInChallenge,
			func(_ *Handshake, challenge string, mac []byte) *Reply {
				return newJSONReply("challengeCode", challenge, "challengeResponse", Hex.Encode(mac))
			},
		),
		RetryWindow: 8 * time.Hour,
		SampleType:  "LEAD_ACTION",
		Handshake:   "keyed GET",
		Evidence:    SecondHand,
	})
}
