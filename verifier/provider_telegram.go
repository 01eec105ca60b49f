package verifier

import (
	"github.com/caddy-postern/postern/internal/jsonpick"
)

// telegramChat is the update's chat. A user's ID is also the ID of their private chat. Inline, shipping
// and pre-checkout queries have no key: they expire in seconds, so they must not wait for other updates.
var telegramChat = JSON(
	"message.chat.id", "edited_message.chat.id", "channel_post.chat.id", "edited_channel_post.chat.id",
	"business_message.chat.id", "edited_business_message.chat.id", "deleted_business_messages.chat.id",
	"message_reaction.chat.id", "message_reaction_count.chat.id", "chat_boost.chat.id", "removed_chat_boost.chat.id",
	"my_chat_member.chat.id", "chat_member.chat.id", "chat_join_request.chat.id",
	"callback_query.message.chat.id", "callback_query.from.id", "chosen_inline_result.from.id",
	"business_connection.user_chat_id", "purchased_paid_media.from.id",
)

func init() {
	Register(&Provider{
		Name:    "telegram",
		Schemes: schemes(tokenInHeader("X-Telegram-Bot-Api-Secret-Token")),
		// After a quiet week, update IDs begin again at a random value.
		Fields: withOrderKey(
			withSearchFields(
				unsignedID(JSON("update_id"), Computed(telegramType)),
				Field{},
				"message.chat.id", "message.from.id", "edited_message.chat.id", "channel_post.chat.id",
				"callback_query.from.id",
			),
			telegramChat,
			qualifyByKind("poll", "poll.id", "poll_answer.poll_id"),
		),
		Acknowledgement: emptyOK, RetryWindow: day, SampleBody: `{"message":{"text":"sample"}}`, Evidence: SecondHand,
	})
}

// telegramType is the name of the update's one other member. It is part of the
// event's key, so of several objects the same one is always chosen: the first.
func telegramType(v *View) string {
	if !v.IsJSON() {
		return ""
	}
	var objects []string
	// Of a repeated member the last counts, so a later value can undo an object.
	undone := map[string]bool{}
	for name, value := range jsonpick.Value(jsonpick.TrimBOM(v.Body)).Members {
		if value[0] == '{' {
			objects = append(objects, name)
			delete(undone, name)
		} else if len(objects) > 0 {
			undone[name] = true
		}
	}
	for _, name := range objects {
		if !undone[name] {
			return name
		}
	}
	return ""
}
