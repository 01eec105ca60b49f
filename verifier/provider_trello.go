package verifier

import (
	"net/http"
	"time"
)

func init() {
	Register(&Provider{
		Name: "trello",
		Schemes: schemes(
			bodyHMAC("X-Trello-Webhook", "", Base64).With(func(s *Scheme) {
				s.Message, s.Algorithm = []Field{Body, URL}, hmacSHA1
			}),
		),
		// One action is sent to each webhook that watches it.
		Fields: orderedBy(
			withSearchFields(
				Fields{
					ID:        JSON("action.id"),
					IDPerType: true,
					Type:      JSON("action.type"),
					Account:   jsonFields("model.id", "webhook.id"),
				},
				JSON("action.data.card.id"),
				"action.data.card.shortLink", "action.data.board.id",
			),
			"action.data.card.id", "action.data.list.id", "action.data.board.id",
		),
		Greet: newProbeResponder(
			http.MethodHead,
		),
		RetryWindow: time.Hour,
		SampleType:  "updateCard",
		Handshake:   "unsigned HEAD",
		Evidence:    SecondHand,
	})
}
