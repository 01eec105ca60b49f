package verifier

import (
	"fmt"
	"slices"
	"time"
)

// A Reason names why a request was refused. It is safe to show to the sender.
type Reason string

// The reasons that this package gives.
const (
	MissingHeader     Reason = "missing_header"
	MalformedHeader   Reason = "malformed_header"
	SignatureMismatch Reason = "signature_mismatch"
	StaleTimestamp    Reason = "stale_timestamp"
	MissingBody       Reason = "missing_body"
	MalformedEnvelope Reason = "malformed_envelope"
	// UnsupportedEncoding is a compression other than gzip.
	UnsupportedEncoding Reason = "unsupported_encoding"
	// Busy means that the request cannot be verified now, and should be retried.
	Busy Reason = "busy"
)

// A Refusal is the error for a request that must not be trusted.
type Refusal struct {
	Reason Reason
	// Detail is for the operator, not the sender. It never holds a secret, a
	// signature or any of the body.
	Detail string
	// Skew is set with StaleTimestamp, which is given only when the signature
	// was right: this clock minus the signed time.
	Skew time.Duration
	// URL is set with SignatureMismatch where the URL is signed: the one that was tried.
	URL string
	// Header is set with MissingHeader where a header is what the request lacks.
	Header string

	// keyUnknown marks a SignatureMismatch whose only known cause is that no secret signed the request.
	keyUnknown bool
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Detail }

func newMissingHeaderRefusal(header string) *Refusal {
	return &Refusal{Reason: MissingHeader, Detail: "the request has no " + header + " header", Header: header}
}

// refuseEmptyBody returns the refusal for a request that needs a body and has none.
func (p *Provider) refuseEmptyBody() *Refusal {
	if p.Name == CustomName {
		return newRefusal(MissingBody,
			"the request has no body; if this sender posts empty bodies, add the option empty_body")
	}
	return newRefusal(
		MissingBody,
		"the request has no body, which %s requires: check that no proxy or handler drops it; "+
			"for another sender that posts empty bodies, use the provider custom with the option empty_body",
		p.Name,
	)
}

// newRefusal returns a Refusal whose Detail is formatted.
func newRefusal(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// selectMoreSpecific returns the refusal from the later verification stage. a may be nil.
func selectMoreSpecific(a, b *Refusal) *Refusal {
	order := []Reason{MissingHeader, MalformedHeader, MissingBody, SignatureMismatch, Busy, StaleTimestamp}
	if a == nil || slices.Index(order, b.Reason) > slices.Index(order, a.Reason) {
		return b
	}
	return a
}
