package verifier

import (
	"regexp"
	"strings"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

// A token has no brace and an event must have one, so the answer to a token is never an event's signature.
var xToken = regexp.MustCompile(`^[\w+/=-]{1,128}$`)

const xDirectMessage = "direct_message_events.0.message_create."

func init() {
	Register(&Provider{
		Name: "x",
		Schemes: eitherHeader(
			bodyHMAC("X-Twitter-Webhooks-Signature", "sha256=", Base64).With(func(s *Scheme) {
				s.Screen = requireJSONObject
			}),
			"oauth2",
			"X-Twitter-Webhooks-Signature-OAuth2",
		),
		Fields: Fields{
			Type: First(JSON("data.event_type"), Computed(xEventsName)),
			Related: jsonFields("for_user_id", "tweet_create_events.0.id_str", "direct_message_events.0.id",
				"data.filter.user_id"),
			Order: First(
				newConversationKey(xDirectMessage+"sender_id", xDirectMessage+"target.recipient_id"),
				JSON("data.payload.conversation_id", "data.payload.broadcast_id"),
				JSON("tweet_create_events.0.id_str", "tweet_delete_events.0.status.id"),
			),
		},
		Greet: newMACResponder("crc_token", xToken, func(_ *Handshake, _ string, mac []byte) *Reply {
			return newJSONReply("response_token", "sha256="+Base64.Encode(mac))
		}),
		SampleType: "profile.update.bio",
		Handshake:  "keyed GET",
		Evidence:   SecondHand,
	})
}

// xEventsName is the name of the member that holds an account's activity.
func xEventsName(v *View) string {
	for name := range jsonpick.Value(v.Body).Members {
		if strings.HasSuffix(name, "_events") || name == "user_event" {
			return name
		}
	}
	return ""
}
