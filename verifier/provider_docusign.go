package verifier

import (
	"strconv"
)

func init() {
	Register(&Provider{
		Name: "docusign",
		Schemes: schemes(
			bodyHMAC("", "", Base64).With(func(s *Scheme) { s.Headers = numbered("X-DocuSign-Signature-") }),
		),
		Fields: orderedBy(
			withSearchFields(
				Fields{
					Content: When(JSON("generatedDateTime"), Without("retryCount")),
					Type:    JSON("event"),
				},
				Field{},
				"data.envelopeId", "data.accountId",
			),
			"data.envelopeId",
		),
		// Connect can include an envelope's 200 MB of documents, in base64.
		MaxBody:     256 << 20,
		RetryWindow: 15 * day,
		SampleBody:  `{"generatedDateTime":"2026-01-01T00:00:00.0000000Z"}`,
		SampleType:  "envelope-completed",
		Evidence:    OfficialDocs,
	})
}

func numbered(prefix string) (names []string) {
	for number := 1; number <= MaxSignatures; number++ {
		names = append(names, prefix+strconv.Itoa(number))
	}
	return names
}
