package notify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
)

const pagerDutyMaxSummaryLength = 1024

// A pagerDutyEvent is a request to the Events API v2.
type pagerDutyEvent struct {
	RoutingKey string            `json:"routing_key"`
	Action     string            `json:"event_action"`
	DedupKey   string            `json:"dedup_key"`
	Payload    *pagerDutyPayload `json:"payload,omitzero"`
}

type pagerDutyPayload struct {
	Summary   string   `json:"summary"`
	Source    string   `json:"source"`
	Severity  string   `json:"severity"`
	Class     string   `json:"class"`
	Component string   `json:"component,omitempty"`
	Details   jsonBody `json:"custom_details"`
}

// A pagerDutySender triggers an alert when a problem opens, and resolves the same alert when it ends.
type pagerDutySender struct {
	address    *url.URL
	routingKey string
}

// newPagerDutySender moves routing_key from the query to the body, where the API expects it.
func newPagerDutySender(address *url.URL) (sender, error) {
	query := address.Query()
	routingKey := query.Get("routing_key")
	if routingKey == "" {
		return nil, errors.New("a PagerDuty URL needs the integration key: add ?routing_key=<key>")
	}
	query.Del("routing_key")
	address.RawQuery = query.Encode()
	return &pagerDutySender{address, routingKey}, nil
}

func (s *pagerDutySender) send(ctx context.Context, message Message) error {
	event := pagerDutyEvent{
		RoutingKey: s.routingKey,
		Action:     "resolve",
		// The hash keeps the key within the limit of 255 characters for any endpoint and target name.
		DedupKey: fmt.Sprintf("postern-%x", sha256.Sum256([]byte(message.AlertID))),
	}
	if message.State == Open {
		event.Action = "trigger"
		event.Payload = &pagerDutyPayload{
			Summary:   truncateMiddle(message.Text, pagerDutyMaxSummaryLength),
			Source:    cmp.Or(message.Host, "postern"),
			Severity:  "critical",
			Class:     message.Kind,
			Component: message.Endpoint,
			Details:   newJSONBody(message),
		}
	}
	return postJSON(ctx, s.address, event)
}
