package verifier

import (
	"cmp"
	"slices"
	"strings"
)

// Facts is a human-readable summary of a provider, derived from its declaration.
type Facts struct {
	Name string `json:"name"`
	// Time says whether a time is signed, and the default tolerance.
	Time string `json:"time"`
	// Duplicates says what they are known by.
	Duplicates string `json:"duplicates"`
	Handshake  string `json:"handshake"`
	// Delivery says what the app gets by way of a signature.
	Delivery string   `json:"delivery"`
	Evidence Evidence `json:"evidence"`
}

// Facts describes the provider by its first scheme.
func (p *Provider) Facts() Facts {
	scheme := &p.Schemes[0]
	facts := Facts{
		Name: p.Name, Time: "none", Duplicates: p.describeDuplicateKey(scheme), Handshake: cmp.Or(p.Handshake, "none"),
		Delivery: "original signature", Evidence: p.Evidence,
	}
	switch {
	case scheme.Window > 0:
		facts.Time = "signed, " + strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(scheme.Window.String())
	case scheme.JWT != nil && scheme.JWT.Expires:
		facts.Time = "signed expiry"
	case scheme.Time.isDeclared():
		facts.Time = "signed, no window"
	}
	switch {
	case p.AlwaysSynchronous:
		facts.Delivery = "always inline"
	case scheme.Perishable:
		facts.Delivery = "inline by default"
	case scheme.Algorithm.kind == tokenKind:
		facts.Delivery = "credential put back"
	case scheme.isRenewable() || scheme.RenewInBody:
		facts.Delivery = "signed again"
	}
	return facts
}

// KnowsCopies reports whether any of its requests can be recognised as a duplicate.
func (p *Provider) KnowsCopies() bool {
	fields := p.Fields.resolveForScheme(&p.Schemes[0])
	return !p.AlwaysSynchronous && (fields.ID.isDeclared() || fields.Content.isDeclared())
}

func (p *Provider) describeDuplicateKey(scheme *Scheme) (by string) {
	switch fields := p.Fields.resolveForScheme(scheme); {
	case !p.KnowsCopies():
		return "never"
	case !fields.ID.isDeclared():
		by = "content"
	case scheme.covers(fields.ID):
		by = "signed ID"
	default:
		by = "unsigned ID"
	}
	if p.Fields.ID.isDeclared() && p.Fields.Content.isDeclared() {
		by += " and content"
	}
	if p.Fields.IDPerType {
		by += " and type"
	}
	if p.Fields.Members != "" {
		by += " of each member"
	}
	if p.RedeliveryHasNewID {
		by += "; a redelivery has a new ID"
	}
	return by
}

// covers reports whether the signature protects a field. A body is taken to be
// protected unless the scheme has a Token, says otherwise or signs nothing.
func (s *Scheme) covers(field Field) bool {
	if field.header != "" {
		return slices.ContainsFunc(
			s.Message,
			func(signed Field) bool { return strings.EqualFold(signed.header, field.header) },
		)
	}
	if field.query != "" {
		return s.signsURL() ||
			slices.ContainsFunc(s.Message, func(signed Field) bool { return signed.query == field.query })
	}
	return s.Algorithm.kind != tokenKind && s.Algorithm.kind != unsignedKind && !s.Token.isDeclared() && !s.OpenBody
}
