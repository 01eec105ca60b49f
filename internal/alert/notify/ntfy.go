package notify

import (
	"context"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The names under which ntfy reads each parameter from a URL's query.
var (
	ntfyTemplateParameters = []string{"x-template", "template", "tpl"}
	ntfyTitleParameters    = []string{"x-title", "title", "t"}
	ntfyPriorityParameters = []string{"x-priority", "priority", "prio", "p"}
)

// An ntfySender publishes plain text to a topic's URL.
type ntfySender struct{ address *url.URL }

func newNtfySender(address *url.URL) (sender, error) {
	// An ntfy template reads its values from a JSON body.
	if slices.ContainsFunc(ntfyTemplateParameters, address.Query().Has) {
		return newJSONSender(address)
	}
	return &ntfySender{address}, nil
}

func (s *ntfySender) send(ctx context.Context, message Message) error {
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
	body := message.Text
	// ntfy prefers a header to the query, so a header would override the operator's value.
	query := s.address.Query()
	if !slices.ContainsFunc(ntfyTitleParameters, query.Has) {
		header.Set("X-Title", mime.BEncoding.Encode("utf-8", message.Title))
		body = strings.TrimPrefix(body, message.Title+". ")
	}
	if message.State == Open && !slices.ContainsFunc(ntfyPriorityParameters, query.Has) {
		header.Set("X-Priority", "high")
	}
	return sendRequest(ctx, http.MethodPost, s.address, header, []byte(body))
}
