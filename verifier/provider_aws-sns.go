package verifier

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The certificate's URL is in the request, and is trusted only because of its host.
// The region is spelled out, since any label would admit an S3 bucket named sns.
const snsOrigin = `^https://sns\.[a-z]{2}(-gov)?-[a-z]{4,12}-\d\.amazonaws\.com(\.cn)?/`

var (
	snsCertificateURL = regexp.MustCompile(snsOrigin + `SimpleNotificationService-[0-9A-Za-z]{1,64}\.pem$`)
	snsSubscribeURL   = regexp.MustCompile(snsOrigin + `\?`)
	snsHashes         = map[string]crypto.Hash{"1": crypto.SHA1, "2": crypto.SHA256}
	snsSignedMembers  = []string{
		"Message",
		"MessageId",
		"Subject",
		"SubscribeURL",
		"Timestamp",
		"Token",
		"TopicArn",
		"Type",
	}
)

// The secret, if any, is a certificate to use in place of fetching. The key is
// Amazon's, so any account's topic would pass but for the list of topics.
func init() {
	Register(&Provider{
		Name:           "aws-sns",
		SecretOptional: true,
		Settings: []Setting{
			{
				Name:     "topics",
				Help:     "the ARNs of the topics that may deliver here",
				Required: true,
				Several:  true,
				Lists:    JSON("TopicArn"),
			},
		},
		Schemes: []Scheme{
			{
				InBody:     jsonFields("Signature"),
				Encoding:   Base64,
				Time:       JSON("Timestamp"),
				TimeFormat: RFC3339,
				Message: []Field{
					Computed(
						snsMessage,
						append([]string{"SignatureVersion", "SigningCertURL"}, snsSignedMembers...)...),
				},
				Screen:    screenSNS,
				Key:       decodeDERKey,
				Algorithm: newAsymmetricAlgorithm(snsChecker),
			},
		},
		Fields:      withSearchFields(signedID("MessageId", "Type"), Field{}, "TopicArn"),
		Inspect:     confirmSNS,
		RetryWindow: day,
		SampleType:  "Notification",
		SampleBody: `{"Message":"sample","SignatureVersion":"2",` +
			`"SigningCertURL":"https://sns.us-east-1.amazonaws.com/SimpleNotificationService-0.pem"}`,
		Handshake: "confirms the subscription",
		Evidence:  OfficialSDK,
	})
}

func screenSNS(v *View) *Refusal {
	switch {
	case !snsCertificateURL.MatchString(v.JSON("SigningCertURL")):
		return newRefusal(MalformedHeader, "SigningCertURL is not one of the SNS certificate URLs")
	case slices.ContainsFunc(snsSignedMembers[1:], func(name string) bool {
		return strings.Contains(snsText(v, name), "\n")
	}):
		// Fields are joined by line feeds, so one of these could hide another topic's true ending.
		return newRefusal(SignatureMismatch, "a signed field other than Message has a line break")
	case snsHashes[v.JSON("SignatureVersion")] == 0:
		return newRefusal(MalformedHeader, "SignatureVersion is neither 1 nor 2")
	}
	return nil
}

// confirmSNS lets the app get the confirmation too, since it may have its own use for it.
func confirmSNS(h *Handshake, envelope *Envelope) {
	if envelope.Type != "SubscriptionConfirmation" {
		return
	}
	rawURL := h.JSON("SubscribeURL")
	envelope.Then = func() error {
		parsed, err := url.Parse(rawURL)
		if err != nil || !snsSubscribeURL.MatchString(rawURL) || parsed.Query().Get("Action") != "ConfirmSubscription" {
			return errors.New("the subscription was not confirmed: SubscribeURL is not an SNS address")
		}
		if _, err := h.Client().Fetch(rawURL, nil); err != nil {
			return fmt.Errorf("the subscription was not confirmed: %w", err)
		}
		return nil
	}
}

func snsMessage(v *View) string {
	var message strings.Builder
	for _, name := range snsSignedMembers {
		if value := v.Value(name); value != nil && string(value) != "null" {
			message.WriteString(name + "\n" + snsText(v, name) + "\n")
		}
	}
	return message.String()
}

// snsText gives anything but a string raw: read as empty text, it would pass under a signature over nothing.
func snsText(v *View, name string) string {
	if value := v.Value(name); len(value) > 0 && value[0] != '"' {
		return string(value)
	}
	return v.JSON(name)
}

// snsChecker takes no key, a certificate, or to sign samples, a PKCS #8 private key.
func snsChecker(der []byte, options *Options) (*signatureChecker, error) {
	public, private := parseKey(der)
	pinned, _ := public.(*rsa.PublicKey)
	if der != nil && pinned == nil {
		return nil, errors.New("this is not an RSA certificate; leave the secret out, and Postern fetches Amazon's")
	}
	return &signatureChecker{
		Sign: newSHA256Signer(private),
		Verify: func(v *View, message, signatures [][]byte) (signed bool, err error) {
			key := pinned
			if key == nil {
				key, err = options.Client.CertifiedKey(
					v.JSON("SigningCertURL"),
					func(*x509.Certificate) bool { return true },
				)
			}
			return err == nil && verifyRSA(key, snsHashes[v.JSON("SignatureVersion")], message, signatures), err
		},
	}, nil
}
