package notify

import (
	"context"
	"net/url"
)

// A teamsBody is the request for the Workflows trigger "When a Teams webhook request is received".
// It includes the default fields, because a custom flow or Logic App that reads them has a URL of the same form.
type teamsBody struct {
	jsonBody

	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string `json:"contentType"`
	// ContentURL must be present and null.
	ContentURL *string      `json:"contentUrl"`
	Content    adaptiveCard `json:"content"`
}

type adaptiveCard struct {
	Schema  string      `json:"$schema"`
	Type    string      `json:"type"`
	Version string      `json:"version"`
	Body    []textBlock `json:"body"`
}

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Wrap is false by default, which clips the text to one line.
	Wrap bool `json:"wrap"`
}

type teamsSender struct{ address *url.URL }

func newTeamsSender(address *url.URL) (sender, error) { return &teamsSender{address}, nil }

func (s *teamsSender) send(ctx context.Context, message Message) error {
	card := adaptiveCard{
		Schema:  "http://adaptivecards.io/schemas/adaptive-card.json",
		Type:    "AdaptiveCard",
		Version: "1.2",
		Body:    []textBlock{{Type: "TextBlock", Text: message.Text, Wrap: true}},
	}
	return postJSON(ctx, s.address, teamsBody{
		jsonBody:    newJSONBody(message),
		Type:        "message",
		Attachments: []teamsAttachment{{ContentType: "application/vnd.microsoft.card.adaptive", Content: card}},
	})
}
