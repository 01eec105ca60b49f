package intake

import (
	"slices"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// A verdict is what is to be done with a request: refuse it, answer a handshake, or take its event.
type verdict struct {
	refusal   error
	handshake *verifier.Reply
	event     *event.Event

	// proof is set once the signature has passed, and the rest with the event.
	proof    *verifier.Proof
	envelope *verifier.Envelope
	message  *event.Message
	// inline is whether the sender is to get the app's own answer.
	inline bool
	// unreadable says what the event should have had and did not.
	unreadable string
	// storeError is set if the endpoint's key scopes could not be read. The event must then not be stored.
	storeError error
}

// judge changes nothing, and writes nothing to the sender.
func (in *Intake) judge(sent *request) (v verdict) {
	signed := sent.signed()
	if v.handshake = in.Verifier.Greet(signed); v.handshake != nil {
		return v
	}
	if sent.unfit != nil {
		return verdict{refusal: sent.unfit}
	}
	proof, err := in.Verifier.Verify(signed, sent.at)
	if err != nil {
		return verdict{refusal: err}
	}
	v.proof = &proof
	if v.envelope, v.refusal = in.Verifier.Envelope(signed, proof); v.refusal != nil {
		return v
	}
	envelope := v.envelope
	if v.handshake = envelope.Reply; v.handshake != nil {
		return v
	}
	keyScopes := []string{in.Name}
	if !envelope.Synchronous {
		keyScopes, v.storeError = in.loadKeyScopes()
	}
	isStored := func(keyScope string) bool { return in.isStoredUnderFormerKeys(keyScope, envelope) }
	if envelope.FormerKeys != nil && slices.ContainsFunc(keyScopes, isStored) {
		envelope.Keys = envelope.FormerKeys
	}
	if v.message, v.refusal = in.Capture(sent.message, proof); v.refusal != nil {
		return v
	}
	verified := &endpoint.Verified{
		Envelope:    envelope,
		Message:     v.message,
		Destination: sent.destination,
		Secrets:     endpoint.Refs(proof.Keys),
		At:          event.At(sent.at),
	}
	verified.ReserveMemory = bodyBudget.reserveForExpression
	if parameter := in.Verifier.TokenParameter(proof.Variant); parameter != "" {
		// A token is no part of where an event was sent, and a hash of that is stored.
		verified.Destination.Query = verifier.HideParameters("?"+sent.destination.Query, []string{parameter})[1:]
	}
	v.event = in.NewEvent(verified, keyScopes)
	if envelope.Synchronous {
		v.event.Identity = dedupe.Unique()
	}
	inline := envelope.Synchronous || slices.ContainsFunc(envelope.Types, in.Inline.Match) ||
		(in.InlinePerishable && proof.Perishable)
	in.Route(v.event, verified, inline)
	v.inline, v.unreadable = inline && v.event.Delivery(event.DefaultTarget) != nil, in.whatIsUnreadable(envelope)
	return v
}

// loadKeyScopes returns the endpoint's name beside an error, so that the event can still be described.
func (in *Intake) loadKeyScopes() ([]string, error) {
	ctx, cancel := storeContext()
	defer cancel()
	keyScopes, err := in.store.GetKeyScopes(ctx, in.Name)
	if err != nil {
		return []string{in.Name}, err
	}
	return keyScopes, nil
}

func (in *Intake) whatIsUnreadable(envelope *verifier.Envelope) string {
	listsTypes := func(target *endpoint.Target) bool { return len(target.Filter.Events) > 0 }
	switch {
	case envelope.MissingID:
		return "the event's ID could not be read, so a copy of it would be delivered again" + droppedByCaddy(
			in.Verifier.Provider().Fields.IDHeader(),
		)
	case envelope.MissingType && (len(in.Filter.Events) > 0 || slices.ContainsFunc(in.Targets, listsTypes) || in.Verifier.Provider().Name == verifier.CustomName):
		return "the event's type could not be read, so options that list types do not apply to it"
	default:
		return ""
	}
}

// isStoredUnderFormerKeys reports whether an earlier release stored this very event.
// Its keys could be the same for different events, so the stored body decides.
func (in *Intake) isStoredUnderFormerKeys(keyScope string, envelope *verifier.Envelope) bool {
	ctx, cancel := storeContext()
	defer cancel()
	former := *envelope
	former.Keys = envelope.FormerKeys
	// With a token, the event's own key is Identity.Once, and IDs has only the token's.
	former.Token = ""
	record, err := in.store.Find(ctx, dedupe.Identify(keyScope, &former, false).IDs[0])
	if err != nil {
		return false
	}
	if record.Message == nil {
		// The body has expired. For a single event under Fields.IDPerType, the stored type decides.
		return in.Verifier.Provider().Fields.IDPerType && len(envelope.Keys) == 1 && record.Event.Type == envelope.Type
	}
	stored, err := in.Reread(record)
	return err == nil && slices.Equal(stored.Envelope.Keys, envelope.Keys)
}
