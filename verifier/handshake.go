package verifier

import (
	"encoding/json/jsontext"
	"net/http"
	"regexp"
	"slices"
)

// MaxGreeting is the largest body of an unsigned handshake.
const MaxGreeting = 4 << 10

// A Reply is an answer that a provider prescribes.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	// Note is for the log, not the sender.
	Note string
	// Offer is a secret that the request supplied for the operator. It is unverified.
	Offer string
}

// emptyOK is a 200 with no body.
var emptyOK = &Reply{Status: http.StatusOK}

// newReply is a 200 with a body. It disables MIME sniffing, since body may be untrusted input.
func newReply(contentType, body string) *Reply {
	return &Reply{
		Status: http.StatusOK,
		Body:   body,
		Header: http.Header{"Content-Type": {contentType}, "X-Content-Type-Options": {"nosniff"}},
	}
}

// newTextReply is a 200 with plain text.
func newTextReply(text string) *Reply { return newReply("text/plain", text) }

// newJSONReply is a 200 with a encodeJSONObject.
func newJSONReply(members ...string) *Reply {
	return newReply("application/json", string(encodeJSONObject(members...)))
}

// encodeJSONObject writes an object of strings, given their names and values in turn.
func encodeJSONObject(members ...string) []byte {
	var body []byte
	for i, text := range members {
		body, _ = jsontext.AppendQuote(append(body, ",:"[i%2]), text) // invalid UTF-8 is replaced
	}
	return slices.Concat([]byte("{"), body[min(1, len(body)):], []byte("}"))
}

// A Handshake is what a provider's hooks work with.
type Handshake struct {
	*View
	scheme *Scheme
	keys   []*Key
	client *Client
}

// Scheme returns the scheme that the request passed by, or for Greet, one that a secret is for.
func (h *Handshake) Scheme() *Scheme { return h.scheme }

// Client returns the verifier's client. It is nil for Greet.
func (h *Handshake) Client() *Client { return h.client }

// MACs returns text signed by each key that can: all of them for Greet, and
// for Inspect those that signed the request.
func (h *Handshake) MACs(text string) (macs [][]byte) {
	for _, key := range h.keys {
		if c := key.checkers[h.scheme]; c != nil && c.MAC != nil {
			macs = append(macs, c.MAC([][]byte{[]byte(text)}))
		}
	}
	return macs
}

// A handshakeResponder answers an unsigned handshake, and gives nil for any other request.
type handshakeResponder = func(*Handshake) *Reply

// Greet answers a provider's unsigned handshake, and gives nil for any other request.
func (v *Verifier) Greet(request *Request) *Reply {
	if v.provider.Greet == nil || max(len(request.Body), len(request.Inflated)) > MaxGreeting {
		return nil
	}
	view := v.newView(request.withBody(request.Plain()), v.signed)
	for _, scheme := range v.schemes {
		if reply := v.provider.Greet(&Handshake{View: view, scheme: scheme, keys: v.keys}); reply != nil {
			return reply
		}
	}
	return nil
}

// chainResponders returns the first non-nil reply of responders.
func chainResponders(responders ...handshakeResponder) handshakeResponder {
	return func(h *Handshake) *Reply {
		for _, respond := range responders {
			if reply := respond(h); reply != nil {
				return reply
			}
		}
		return nil
	}
}

// newProbeResponder answers every request by a method with emptyOK.
func newProbeResponder(method string) handshakeResponder {
	return func(h *Handshake) *Reply {
		if h.Method != method {
			return nil
		}
		return emptyOK
	}
}

// newEchoResponder answers a request by a method that has a challenge.
func newEchoResponder(method string, challenge Field, answer func(challenge string) *Reply) handshakeResponder {
	return func(h *Handshake) *Reply {
		if h.Method != method {
			return nil
		}
		if text := challenge.Text(h.View); text != "" {
			return answer(text)
		}
		return nil
	}
}

// echoAsJSON is an answer for newEchoResponder: an object with the challenge as its one member.
func echoAsJSON(name string) func(string) *Reply {
	return func(challenge string) *Reply { return newJSONReply(name, challenge) }
}

// echoAsHeader is an answer for newEchoResponder: the challenge in a header.
func echoAsHeader(name string) func(string) *Reply {
	return func(challenge string) *Reply {
		return &Reply{Status: http.StatusOK, Header: http.Header{http.CanonicalHeaderKey(name): {challenge}}}
	}
}

// skipResponderIf skips the responder if eventField is not empty. Such a request is an event, which a
// handshake reply would acknowledge and drop.
func skipResponderIf(eventField Field, respond handshakeResponder) handshakeResponder {
	return func(h *Handshake) *Reply {
		if len(eventField.Bytes(h.View)) > 0 {
			return nil
		}
		return respond(h)
	}
}

// newMACResponder answers a GET with the first secret's MAC of a query parameter. Anyone can ask, and that key
// also signs events, so form must match no text that the provider's schemes accept as a message.
func newMACResponder(
	parameter string,
	form *regexp.Regexp,
	answer func(h *Handshake, challenge string, mac []byte) *Reply,
) handshakeResponder {
	return func(h *Handshake) *Reply {
		return newEchoResponder(http.MethodGet, Query(parameter), func(challenge string) *Reply {
			if !form.MatchString(challenge) {
				return &Reply{
					Status: http.StatusBadRequest,
					Note:   parameter + " is not of the form that the provider sends, and was not signed",
				}
			}
			return answer(h, challenge, h.MACs(challenge)[0])
		})(h)
	}
}
