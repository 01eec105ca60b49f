package verifier

import (
	"crypto/sha1"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
)

const (
	publicKeySetting = "public_key"
	// maxBraintreeChallenge is less than any payload, so the answer to a challenge is never an event's signature.
	maxBraintreeChallenge = 32
)

var (
	braintreeChallenge = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{20,%d}$`, maxBraintreeChallenge))
	braintreePayload   = postedField("bt_payload")
	braintreeScheme    = Scheme{
		InBody: []Field{postedField("bt_signature")}, Separator: "&", Encoding: Hex,
		Message: []Field{braintreePayload}, Screen: screenBraintree, Algorithm: hmacSHA1,
		Key: func(privateKey string) ([]byte, error) {
			return hashMessage(sha1.New(), [][]byte{[]byte(privateKey)}), nil
		},
	}
)

func init() {
	Register(&Provider{
		Name: "braintree",
		Settings: []Setting{
			{Name: publicKeySetting, Help: "the public key that goes with your private key", Required: true},
		},
		// There is a signature for each of the merchant's keys, after the public one.
		Configure: func(p *Provider, settings map[string][]string) error {
			for i := range p.Schemes {
				p.Schemes[i].Prefix = settings[publicKeySetting][0] + "|"
			}
			return nil
		},
		// The SDK also takes a payload that has lost its last newline.
		Schemes: schemes(braintreeScheme, braintreeScheme.With(func(s *Scheme) {
			s.Variant, s.Message = "trimmed", []Field{braintreePayload, Literal("\n")}
		})),
		Wrapping: Wrapping{Open: openBraintree, Close: closeBraintree},
		Fields: orderedBy(
			withSearchFields(noID(JSON("kind")), JSON("id"), "customer-id", "subscription-id", "order-id"),
			"subscription-id",
		),
		Greet: newMACResponder("bt_challenge", braintreeChallenge, func(h *Handshake, _ string, mac []byte) *Reply {
			return newTextReply(h.Scheme().Prefix + Hex.Encode(mac))
		}),
		RetryWindow: day,
		SampleType:  "check",
		Handshake:   "keyed GET",
		Evidence:    OfficialSDK,
	})
}

// screenBraintree refuses a second payload, of which the app might read the one that was not checked.
func screenBraintree(v *View) *Refusal {
	if refusal := requireForm(v); refusal != nil {
		return refusal
	}
	form := v.Form()
	if len(form) != 2 || len(form["bt_payload"]) != 1 || len(form.Get("bt_payload")) <= maxBraintreeChallenge {
		return newRefusal(SignatureMismatch, "the form does not hold one notification and its signature alone")
	}
	return nil
}

func openBraintree(v *View) []byte {
	document, _ := Base64.Decode(strings.TrimSpace(braintreePayload.Text(v))) // what could be decoded is read
	return flattenXML(document, "kind", "id", "customer-id", "subscription-id", "order-id")
}

func closeBraintree(r *Request) {
	text := func(path string) string { return html.EscapeString(pickJSON(r.Body, path).Text()) }
	document := fmt.Appendf(
		nil,
		"<notification><kind>%s</kind><subject><subscription><id>%s</id></subscription></subject></notification>",
		text("kind"),
		text("id"),
	)
	setForm(r, url.Values{"bt_signature": {""}, "bt_payload": {Base64.Encode(document) + "\n"}})
}
