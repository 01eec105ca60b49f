package verifier

import (
	"crypto/hmac"
	"net/http"
)

const verifyTokenSetting = "verify_token"

func init() { Register(meta("meta")) }

func meta(name string) *Provider {
	const change, messaging = "entry.0.changes.0.value.", "entry.0.messaging.0."
	return &Provider{
		Name:    name,
		Schemes: schemes(hubSignature),
		Settings: []Setting{
			{Name: verifyTokenSetting, Help: "the token that you gave Meta for checking the URL", Secret: true},
		},
		// Meta sends the token under both names.
		TokenParameters: []string{"hub.verify_token", "hub_verify_token"},
		Fields: Fields{
			Type: JSON("object"),
			// Messages and their statuses hold IDs. Other changes can be alike, and are always delivered.
			Content: When(JSON(change+"messages.0.id", change+"statuses.0.id", messaging+"timestamp"), Body),
			Related: jsonFields("entry.0.id", change+"messages.0.id", change+"statuses.0.id", change+"leadgen_id",
				messaging+"message.mid", messaging+"sender.id"),
			// A request with several updates is ordered by the first.
			Order: First(
				qualifyID(
					JSON(change+"messages.0.from", change+"statuses.0.recipient_id"),
					JSON(change+"metadata.phone_number_id"),
				),
				newConversationKey(messaging+"sender.id", messaging+"recipient.id"),
				qualifyByKind("call", change+"calls.0.id"),
				qualifyByKind("comment", change+"comment_id"),
				qualifyByKind("post", change+"post_id"),
				qualifyByKind("template", change+"message_template_id"),
			),
		},
		Greet: greetMeta,
		// WhatsApp Flows shows the app's answer to the user.
		Inspect: func(h *Handshake, envelope *Envelope) {
			envelope.Synchronous = envelope.Type == "" && h.JSON("encrypted_flow_data") != ""
		},
		RetryWindow: 7 * day,
		SampleBody:  `{"entry":[{"changes":[{"value":{"messages":[{"id":"wamid.sample"}]}}]}]}`,
		SampleType:  "whatsapp_business_account",
		Handshake:   "GET with `verify_token`",
		Evidence:    OfficialSDK,
	}
}

func greetMeta(h *Handshake) *Reply {
	if h.Method != http.MethodGet || h.Query().Get("hub.mode") != "subscribe" {
		return nil
	}
	// Comparing hashes hides the token's length too.
	offered, expected := h.Query().Get("hub.verify_token"), h.Setting(verifyTokenSetting)
	if len(expected) == 0 ||
		!hmac.Equal([]byte(computeShortHash([]byte(offered))), []byte(computeShortHash([]byte(expected[0])))) {
		return &Reply{Status: http.StatusForbidden, Note: "hub.verify_token is not the endpoint's verify_token"}
	}
	return newTextReply(h.Query().Get("hub.challenge"))
}
