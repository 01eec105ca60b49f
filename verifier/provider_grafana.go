package verifier

import (
	"cmp"
	"net/http"
)

const (
	signatureHeaderSetting = "signature_header"
	timestampHeaderSetting = "timestamp_header"
)

func init() {
	Register(&Provider{
		Name:    "grafana",
		Schemes: schemes(bodyHMAC("X-Grafana-Alerting-Signature", "", Hex)),
		Settings: []Setting{
			{Name: signatureHeaderSetting, Help: "the contact point's header for the signature, if you changed it"},
			{Name: timestampHeaderSetting, Help: "the contact point's header for the time, if you set one"},
		},
		Configure: configureGrafana,
		// A firing alert is repeated on purpose.
		Fields: Fields{
			Type:    JSON("status"),
			Related: jsonFields("alerts.0.fingerprint", "commonLabels.alertname"),
			Order:   JSON("groupKey"),
		},
		Methods: []string{http.MethodPut}, SampleType: "firing", Evidence: OfficialDocs,
	})
}

func configureGrafana(p *Provider, settings map[string][]string) error {
	scheme := &p.Schemes[0]
	signature, signatureErr := readNameSetting(settings, signatureHeaderSetting)
	timestamp, timestampErr := readNameSetting(settings, timestampHeaderSetting)
	if signature != "" {
		scheme.Headers = []string{signature}
	}
	if timestamp != "" {
		scheme.Time, scheme.Window, scheme.Message = Header(
			timestamp,
		), DefaultTolerance, []Field{
			Timestamp,
			Literal(":"),
			Body,
		}
	}
	return cmp.Or(signatureErr, timestampErr)
}
