package verifier

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
)

// hubSpotDecoding undoes the escapes that HubSpot leaves out of what it signs.
var hubSpotDecoding = strings.NewReplacer(
	"%3A",
	":",
	"%2F",
	"/",
	"%3F",
	"?",
	"%40",
	"@",
	"%21",
	"!",
	"%24",
	"$",
	"%27",
	"'",
	"%28",
	"(",
	"%29",
	")",
	"%2A",
	"*",
	"%2C",
	",",
	"%3B",
	";",
)

func init() {
	Register(&Provider{
		Name: "hubspot",
		Schemes: []Scheme{
			{
				Headers:    []string{"X-HubSpot-Signature-v3"},
				Encoding:   Base64,
				Time:       Header("X-HubSpot-Request-Timestamp"),
				TimeFormat: Milliseconds,
				Window:     DefaultTolerance,
				Message:    []Field{Method, URL, Body, Timestamp},
				Algorithm:  hmacSHA256,
				URLs: func(called string) []string {
					return slices.Compact([]string{called, hubSpotDecoding.Replace(called)})
				},
			},
		},
		// HubSpot does not promise that an eventId is unique.
		Fields: Fields{
			Members: WholeBody, ID: JSON("eventId"), Content: Without("attemptNumber"), Type: JSON("subscriptionType"),
			MemberRelated: jsonFields("objectId", "portalId"),
			MemberOrder: qualifyID(
				JSON("objectId"),
				selectSegment(JSON("subscriptionType"), ".", 0),
				JSON("objectTypeId"),
				JSON("portalId"),
			),
		},
		// Webhooks are a posted array. Cards, hubspot.fetch and workflow actions use the answer.
		Methods: anyMethod,
		Inspect: func(h *Handshake, envelope *Envelope) {
			envelope.Synchronous = h.Method != http.MethodPost || !bytes.HasPrefix(h.Value(WholeBody), []byte("["))
		},
		RetryWindow: day, SampleBody: `[{}]`, SampleType: "contact.creation", Evidence: OfficialSDK,
	})
}
