package notify

import (
	"context"
	"net/url"
)

// A jsonBody is the default format. Slack and Mattermost read text, and Discord reads content.
type jsonBody struct {
	Kind     string `json:"kind"`
	State    string `json:"state"`
	Endpoint string `json:"endpoint"`
	Target   string `json:"target"`
	Count    int    `json:"count"`
	Text     string `json:"text"`
	Content  string `json:"content"`
}

func newJSONBody(message Message) jsonBody {
	return jsonBody{
		Kind:     message.Kind,
		State:    message.State,
		Endpoint: message.Endpoint,
		Target:   message.Target,
		Count:    message.Count,
		Text:     message.Text,
		Content:  truncateMiddle(message.Text, discordMaxContentLength),
	}
}

type jsonSender struct{ address *url.URL }

func newJSONSender(address *url.URL) (sender, error) { return &jsonSender{address}, nil }

func (s *jsonSender) send(ctx context.Context, message Message) error {
	return postJSON(ctx, s.address, newJSONBody(message))
}
