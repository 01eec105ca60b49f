package verifier

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
)

// The certificate's URL is in the request. It is trusted only because of its host, so this admits nothing else.
var paypalCertificateURL = regexp.MustCompile(
	`^https://api(-m)?(\.sandbox)?\.paypal\.com/v1/notifications/certs/CERT-[0-9A-Za-z-]{1,100}$`,
)

var paypalTransmission = Header("Paypal-Transmission-Id")

// The secret is the webhook's ID. Only a CRC-32 of the body is signed, so
// whoever saw one request could fit another body to its signature.
func init() {
	Register(&Provider{
		Name: "paypal",
		Schemes: []Scheme{
			{
				Headers:    []string{"Paypal-Transmission-Sig"},
				Encoding:   Base64,
				Time:       Header("Paypal-Transmission-Time"),
				TimeFormat: RFC3339,
				// This is past its retries, so that a transmission is refused before it is forgotten.
				Window:    4 * day,
				Message:   []Field{paypalTransmission, Literal("|"), Timestamp},
				Token:     paypalTransmission,
				Screen:    screenPayPal,
				Algorithm: newAsymmetricAlgorithm(paypalChecker),
			},
		},
		Fields: orderedBy(withSearchFields(
			signedID("id", "event_type"),
			JSON("resource.id", "resource.dispute_id"),
			"resource.supplementary_data.related_ids.order_id",
			"resource.billing_agreement_id",
			"resource.invoice_id",
			"resource.custom_id",
		),
			"resource.supplementary_data.related_ids.order_id", "resource.billing_agreement_id"),
		RetryWindow: 3 * day, SampleType: "PAYMENT.CAPTURE.COMPLETED", Evidence: OfficialDocs,
	})
}

func screenPayPal(v *View) *Refusal {
	if !paypalCertificateURL.MatchString(v.Header.Get("Paypal-Cert-Url")) {
		return newRefusal(MalformedHeader, "Paypal-Cert-Url is not one of PayPal's certificate URLs")
	}
	return nil
}

func paypalChecker(webhookID []byte, options *Options) (*signatureChecker, error) {
	return &signatureChecker{Verify: func(v *View, message, signatures [][]byte) (bool, error) {
		key, err := options.Client.CertifiedKey(
			v.Header.Get("Paypal-Cert-Url"),
			func(certificate *x509.Certificate) bool {
				return strings.HasSuffix(certificate.Subject.CommonName, ".paypal.com")
			},
		)
		rest := fmt.Appendf(nil, "|%s|%d", webhookID, crc32.ChecksumIEEE(v.SignedBody()))
		return err == nil && verifyRSA(key, crypto.SHA256, append(message, rest), signatures), err
	}}, nil
}
