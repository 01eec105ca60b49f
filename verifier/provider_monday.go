package verifier

import (
	"net/http"
	"slices"
	"time"
)

func init() {
	Register(&Provider{
		Name: "monday",
		Settings: []Setting{
			{
				Name:    audienceSetting,
				Help:    "the URL that monday.com has for this endpoint",
				Several: true,
				Lists:   jwtClaim("aud"),
			},
		},
		Schemes: []Scheme{{
			Headers: []string{"Authorization"}, Encoding: Text, Time: issuedAt, OpenBody: true, Algorithm: HS256,
			// A retry may keep its first token, so the leeway covers their half hour.
			JWT: &JWT{Expires: true, Leeway: 35 * time.Minute, Sample: func(v *View) []byte {
				return encodeJSONObject("aud", slices.Concat(v.Setting(audienceSetting), []string{v.URL})[0])
			}},
		}},
		Fields: orderedBy(withSearchFields(
			nonUniqueID(JSON("event.triggerUuid"), JSON("event.type", "type")),
			JSON("event.pulseId", "event.itemId"),
			"event.boardId", "data.account_id",
		)),
		Greet: skipResponderIf(
			RawJSON("event"),
			newEchoResponder(http.MethodPost, JSON("challenge"), echoAsJSON("challenge")),
		),
		// An integration's actions and fields have no type.
		Inspect:     markUntypedSynchronous,
		RetryWindow: time.Hour,
		SampleType:  "create_pulse",
		Handshake:   "POST echo",
		Evidence:    SecondHand,
	})
}
