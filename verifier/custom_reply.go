package verifier

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A CustomHandshake is an unsigned request by which a sender tests the URL.
type CustomHandshake struct {
	// HEAD, GET, OPTIONS or POST.
	Method string `json:"method"`
	// The location of a challenge to send back. Without one, the answer is a bare 200.
	Echo string `json:"echo,omitempty"`
	// Where the answer has it: header:<name> or json:<name>. The default is as plain text.
	As string `json:"as,omitempty"`
}

// A CustomReply is a fixed answer.
type CustomReply struct {
	// From 200 to 299.
	Status int    `json:"status"`
	Body   string `json:"body,omitempty"`
	// The default is application/json for a JSON object or array, and otherwise text/plain.
	ContentType string `json:"content_type,omitempty"`
}

func (c *Custom) readHandshakes(provider *Provider) error {
	var echoes, probes []handshakeResponder
	for _, handshake := range c.Handshakes {
		method := strings.ToUpper(handshake.Method)
		carriesEvents := method == http.MethodPost || slices.Contains(provider.Methods, method)
		switch {
		case !slices.Contains([]string{http.MethodHead, http.MethodGet, http.MethodOptions, http.MethodPost}, method):
			return fmt.Errorf("handshake: %q is not HEAD, GET, OPTIONS or POST", handshake.Method)
		case handshake.Echo == "" && carriesEvents:
			return fmt.Errorf(
				"handshake: events come by %s, and would be answered and lost; name the place of a "+
					"challenge that no event has",
				method,
			)
		case handshake.Echo == "":
			probes = append(probes, newProbeResponder(method))
			continue
		case slices.Contains([]string{c.Token, c.EventID, c.EventType, c.ObjectID}, handshake.Echo) ||
			strings.EqualFold(handshake.Echo, "header:"+c.Header):
			return fmt.Errorf("handshake: events have %s too, and would be answered and lost", handshake.Echo)
		}
		echo, err := handshake.buildEchoResponder(method)
		if err != nil {
			return err
		}
		if carriesEvents && c.Batch != "" {
			echo = skipResponderIf(RawJSON(strings.TrimSuffix(provider.Fields.getMemberPrefix(0), ".")), echo)
		} else if carriesEvents {
			echo = skipResponderIf(provider.Fields.ID, echo)
		}
		echoes = append(echoes, echo)
	}
	if len(c.Handshakes) > 0 {
		// A bare 200 comes last, or it would hide an echo by the same method.
		provider.Greet = chainResponders(slices.Concat(echoes, probes)...)
	}
	return nil
}

func (h CustomHandshake) buildEchoResponder(method string) (handshakeResponder, error) {
	challenge, challengeErr := parseLocation("handshake", h.Echo)
	as, asErr := parseLocation("handshake", h.As)
	switch err := cmp.Or(challengeErr, asErr); {
	case err != nil:
		return nil, err
	case h.As == "":
		return newEchoResponder(method, challenge, newTextReply), nil
	case as.header != "":
		return newEchoResponder(method, challenge, echoAsHeader(as.header)), nil
	case as.path != "" && !strings.Contains(as.path, "."):
		return newEchoResponder(method, challenge, echoAsJSON(as.path)), nil
	default:
		return nil, errors.New("handshake: the answer's place must be header:<name>, or json:<name> with no dots")
	}
}

func (c *Custom) readReply(provider *Provider) error {
	reply := c.Reply
	switch {
	case reply == nil:
		return nil
	case reply.Status/100 != 2:
		return errors.New("reply: the status must be from 200 to 299, since the event has been taken")
	case reply.Status == http.StatusNoContent && reply.Body != "":
		return errors.New("reply: a 204 has no body")
	}
	contentType := reply.ContentType
	if contentType == "" && reply.Body != "" {
		contentType = "text/plain"
		if strings.IndexAny(reply.Body, "{[") == 0 && jsontext.Value(reply.Body).IsValid() {
			contentType = "application/json"
		}
	}
	provider.Acknowledgement = &Reply{Status: reply.Status, Body: reply.Body}
	if contentType != "" {
		provider.Acknowledgement.Header = http.Header{"Content-Type": {contentType}}
	}
	return nil
}
