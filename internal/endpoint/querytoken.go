package endpoint

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// A token in the query is not stored. It has to be back in the URL before a request is built,
// which is before it is signed, so the message itself notes which secrets it may be.

// tokenOwners is the entry of Message.Sealed that has that note. It holds no secret, and no fingerprint has its name.
const tokenOwners = "query"

// hideQueryToken takes the token, if there is one, out of a message.
func (e *Endpoint) hideQueryToken(message *event.Message, proof verifier.Proof) error {
	parameter := e.Verifier.TokenParameter(proof.Variant)
	if parameter == "" {
		return nil
	}
	hide := func(address string) string { return verifier.HideParameters(address, []string{parameter}) }
	message.URI, message.OriginalURI = hide(message.URI), hide(message.OriginalURI)
	// A proxy in front may have copied the URL into a header.
	message.Header = message.Header.Clone()
	for _, values := range message.Header {
		for i, value := range values {
			values[i] = hide(value)
		}
	}
	owners, err := cbor.Marshal(Refs(proof.Keys))
	if err != nil {
		return fmt.Errorf("noting the token's secret: %w", err)
	}
	if message.Sealed == nil {
		message.Sealed = map[string][]byte{}
	}
	message.Sealed[tokenOwners] = owners
	return nil
}

// withQueryToken returns a message's URI and OriginalURI as the app is to see them.
// Complete is false if it had a token and no secret of today's can take its place.
func (e *Endpoint) withQueryToken(message *event.Message) (uri, original string, complete bool) {
	note := message.Sealed[tokenOwners]
	if note == nil {
		return message.URI, message.OriginalURI, true
	}
	var owners []dedupe.SecretRef
	_ = event.Decoding.Unmarshal(note, &owners) // with none, only a successor will do
	configured := e.Verifier.Keys()
	keys := SigningKeys(configured, owners)
	// A delivery is attempted only if some key may sign it, and keys with one label are as good as each other.
	if len(keys) == 0 &&
		!slices.ContainsFunc(
			configured[1:],
			func(key *verifier.Key) bool { return key.Label == "" || key.Label != configured[0].Label },
		) {
		keys = configured[:1]
	}
	if len(keys) == 0 || e.Verifier.TokenParameter(message.Variant) == "" {
		return message.URI, message.OriginalURI, false
	}
	restore := func(address string) string {
		request := &verifier.Request{URL: address, Header: http.Header{}}
		e.Verifier.Sign(request, message.Variant, keys, time.Now())
		return request.URL
	}
	return restore(message.URI), restore(message.OriginalURI), true
}
