package verifier

import (
	"net/http"
)

const asanaOffer = "X-Hook-Secret"

func init() {
	Register(&Provider{
		Name:    "asana",
		Schemes: schemes(bodyHMAC("X-Hook-Signature", "", Hex)),
		Fields: Fields{
			Members:       "events",
			Type:          JSON("action"),
			MemberRelated: jsonFields("resource.gid", "parent.gid"),
			MemberOrder:   JSON("resource.gid"),
		},
		// The secret itself comes in the first request. Anyone can send that, so it is shown and never adopted.
		OfferHeader: asanaOffer,
		Greet: skipResponderIf(RawJSON("events.0"), func(h *Handshake) *Reply {
			secret := h.Header.Get(asanaOffer)
			if h.Method != http.MethodPost || !offeredSecret.MatchString(secret) {
				return nil
			}
			reply := echoAsHeader(asanaOffer)(secret)
			reply.Offer, reply.Note = secret, "a secret was offered; `caddy postern status` shows it"
			return reply
		}),
		Inspect: answerEmptyBatch(
			"events",
		),
		RetryWindow: day,
		SampleType:  "changed",
		Handshake:   "offers the secret",
		Evidence:    SecondHand,
	})
}
