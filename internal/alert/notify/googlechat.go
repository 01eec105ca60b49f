package notify

import (
	"context"
	"net/url"
)

// A googleChatSender posts only text, because Google Chat refuses an unknown field.
type googleChatSender struct{ address *url.URL }

func newGoogleChatSender(address *url.URL) (sender, error) { return &googleChatSender{address}, nil }

func (s *googleChatSender) send(ctx context.Context, message Message) error {
	return postJSON(ctx, s.address, map[string]string{"text": message.Text})
}
