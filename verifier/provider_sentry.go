package verifier

import (
	"net/http"
)

func init() {
	Register(&Provider{
		Name: "sentry",
		Schemes: schemes(
			bodyHMAC("Sentry-Hook-Signature", "", Hex),
			withVariant("component", bodyHMAC("Sentry-App-Signature", "", Hex)),
		),
		// Its Request-ID is new each time that a request is sent.
		Fields: withOrderKey(
			withSearchFields(
				noID(Header("Sentry-Hook-Resource")),
				JSON("data.issue.id", "data.event.event_id", "data.error.event_id"),
				"data.issue.shortId", "data.event.issue_id", "data.error.issue_id",
			),
			qualifyByKind("issue", "data.issue.id", "data.issue_id"),
			qualifyByKind("metric_alert", "data.metric_alert.id"),
			qualifyByKind("seer_run", "data.run_id"),
		),
		Methods: []string{http.MethodGet},
		// The UI components of an integration show the app's answer.
		Inspect: func(h *Handshake, envelope *Envelope) {
			envelope.Synchronous = h.Scheme().Variant == "component"
		},
		SampleType: "issue",
		Evidence:   OfficialDocs,
	})
}
