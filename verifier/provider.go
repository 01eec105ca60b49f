package verifier

import (
	"net/http"
	"slices"
	"time"
)

// A Provider declares how one service signs its requests and lays out its events.
type Provider struct {
	// Name is what users write in a config.
	Name string
	// Schemes are the ways in which it signs. A request passes by any that a secret is for.
	Schemes []Scheme
	// Fields says where a request holds the facts about its event.
	Fields   Fields
	Wrapping Wrapping
	// Settings are what users must or may give beside the secret.
	Settings []Setting
	// Configure, if set, adapts a copy of the provider to the values of its Settings.
	Configure func(p *Provider, settings map[string][]string) error
	// SecretOptional is for a provider whose key can be fetched.
	SecretOptional bool
	// OwnSecret is whether the provider gives each URL a secret of its own. An event
	// that comes to another path under the same secret is then a copy.
	OwnSecret bool

	// TokenParameters are the query parameters in which it may send a secret.
	TokenParameters []string
	// OfferHeader is the header in which a handshake brings the secret, if one does.
	OfferHeader string

	// Methods are those that it uses beside POST. Only they may have no body, unless EmptyBody is set.
	Methods   []string
	EmptyBody bool
	// MaxBody is its own limit, where that is above the usual default.
	MaxBody int64
	// Addresses, if set, is where it publishes the addresses that it calls from.
	Addresses *Addresses
	// RetryWindow is how long it keeps retrying by itself.
	RetryWindow time.Duration
	// RedeliveryHasNewID is set if a manual redelivery cannot be told from a new event, and so is delivered again.
	RedeliveryHasNewID bool

	// Greet, if set, answers an unsigned handshake, and gives nil for any other
	// request. It sees only small bodies, and none of what it sees is verified.
	Greet func(*Handshake) *Reply
	// Inspect, if set, sees each verified request, and may give its envelope a
	// Reply, mark it Synchronous or amend it.
	Inspect func(*Handshake, *Envelope)
	// AlwaysSynchronous is for a provider that acts on every answer.
	AlwaysSynchronous bool
	// Acknowledgement replaces Postern's own 200 where the provider needs another.
	Acknowledgement *Reply
	// BareRefusals is for a provider that allows no body in a refusal either.
	BareRefusals bool
	// Awaited lists the event types whose response blocks a user, so the app
	// should see them before they are acknowledged.
	Awaited []string

	// A sample is SampleBody, or an empty object, with the ID and SampleType put
	// where Fields has them. A form has the ID added at its end.
	SampleBody, SampleType string

	// Handshake names its handshake for the docs, and Evidence how its scheme is known.
	Handshake string
	Evidence  Evidence

	// declared is the provider that this one is a configured copy of, or nil.
	declared *Provider
}

// Evidence is the best source against which a provider's scheme was checked.
type Evidence string

// The kinds of evidence.
const (
	OfficialSDK  Evidence = "official SDK"
	OfficialDocs Evidence = "official docs"
	SecondHand   Evidence = "second-hand"
)

// Addresses locates a published list of source addresses.
type Addresses struct {
	// URL gives a JSON object, whose Member is an array of addresses or ranges.
	URL, Member string
	// Bundled is for use until the first refresh.
	Bundled []string
}

// SignsURL reports whether requests must be given the URL exactly as the provider called it.
func (p *Provider) SignsURL() bool {
	return slices.ContainsFunc(p.Schemes, func(s Scheme) bool { return s.signsURL() })
}

// SignsTime reports whether a tolerance can apply.
func (p *Provider) SignsTime() bool {
	return slices.ContainsFunc(p.Schemes, func(s Scheme) bool { return s.Time.isDeclared() })
}

// HasToken reports whether its signature is good for any body until it has been used.
func (p *Provider) HasToken() bool { return p.Schemes[0].Token.isDeclared() }

// UsesBasic reports whether the provider sends HTTP Basic credentials.
func (p *Provider) UsesBasic() bool { return p.Schemes[0].Prefix == basicCredentials.Prefix }

// Unsigned reports whether its requests carry nothing to check, so that every one passes.
func (p *Provider) Unsigned() bool { return p.Schemes[0].Algorithm.kind == unsignedKind }

// TokenHeaders lists the headers in which the provider may send a secret itself.
func (p *Provider) TokenHeaders() (names []string) {
	for _, scheme := range p.Schemes {
		if scheme.Algorithm.kind == tokenKind && scheme.inHeaders() {
			names = append(names, http.CanonicalHeaderKey(scheme.Headers[0]))
		}
	}
	return names
}

// SecretHeaders is TokenHeaders and the others whose value would let a reader forge an event.
func (p *Provider) SecretHeaders() []string {
	names := p.TokenHeaders()
	for _, scheme := range p.Schemes {
		if scheme.JWT != nil && scheme.OpenBody {
			names = append(names, http.CanonicalHeaderKey(scheme.Headers[0]))
		}
	}
	if p.OfferHeader != "" {
		names = append(names, http.CanonicalHeaderKey(p.OfferHeader))
	}
	return names
}

// SecretParameters is TokenParameters and those that its schemes read a token from.
func (p *Provider) SecretParameters() []string {
	names := slices.Clone(p.TokenParameters)
	for _, scheme := range p.Schemes {
		if scheme.InQuery != "" {
			names = append(names, scheme.InQuery)
		}
	}
	return names
}

// CustomName is the name of the provider that users declare in their config.
const CustomName = "custom"

// areSchemesComplete reports whether there is a scheme, and each has a signature location, an encoding, an
// algorithm and a message.
func areSchemesComplete(schemes []Scheme) bool {
	return len(schemes) > 0 && !slices.ContainsFunc(schemes, func(s Scheme) bool {
		return (len(s.Headers)+len(s.InBody) == 0 && s.InQuery == "") ||
			s.Encoding.decode == nil || s.Algorithm.prepare == nil ||
			(len(s.Message) == 0 && s.Algorithm.kind != tokenKind && s.JWT == nil) ||
			(s.JWT == nil) != (s.Algorithm.jwt == "")
	})
}
