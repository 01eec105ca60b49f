package verifier

import (
	"errors"
	"net/http"
	"net/url"
)

const mandrillEvents = "mandrill_events"

func init() {
	Register(&Provider{
		Name: "mandrill",
		Schemes: []Scheme{{
			Headers: []string{"X-Mandrill-Signature"}, Encoding: Base64,
			Message: []Field{URL, sortedFormField(false)}, Screen: requireForm, Algorithm: hmacSHA1, Key: mandrillKey,
		}},
		Wrapping: Wrapping{
			Open:  Form(mandrillEvents).Bytes,
			Close: func(r *Request) { setForm(r, url.Values{mandrillEvents: {string(r.Body)}}) },
		},
		// The _id is the message's and not the event's.
		Fields: Fields{
			Members:       WholeBody,
			Type:          JSON("event", "type"),
			MemberRelated: jsonFields("_id"),
			MemberOrder:   JSON("_id"),
		},
		// If HEAD fails, Mandrill posts an empty batch under a key that is not the webhook's.
		Greet: chainResponders(newProbeResponder(http.MethodHead), func(h *Handshake) *Reply {
			if h.Form().Get(mandrillEvents) == "[]" {
				return emptyOK
			}
			return nil
		}),
		// Inbound mail has up to 25 MB, as it came and once more in parts.
		MaxBody: 128 << 20, SampleBody: `[{}]`, SampleType: "send", Handshake: "unsigned HEAD", Evidence: SecondHand,
	})
}

func mandrillKey(secret string) ([]byte, error) {
	if secret == "test-webhook" {
		return nil, errors.New("everyone knows this key; use the one that Mandrill shows for the webhook")
	}
	return []byte(secret), nil
}
