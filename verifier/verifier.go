package verifier

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// DefaultTolerance is the window that most providers' own SDKs use.
const DefaultTolerance = 5 * time.Minute

// maxSignedURL bounds the work of respelling and sorting a URL that has not been verified yet.
const maxSignedURL = 64 << 10

// A Request is the part of an HTTP request that a signature can cover.
type Request struct {
	Method string
	// URL is the absolute URL that the provider called.
	URL    string
	Header http.Header
	// Body is the raw bytes, never a parsed and re-encoded copy.
	Body []byte
	// Inflated is the body with its gzip undone, or nil. Verify tries it only if
	// it is set, so that the caller decides how much unauthenticated input to decompress.
	Inflated []byte
}

// Options configure a Verifier.
type Options struct {
	// Secrets holds at least one secret. A request passes when any of them signed it.
	Secrets []Secret
	// Settings holds the values of the provider's own settings, by name.
	Settings map[string][]string
	// Tolerance is how far the signed time may lie from now, in either
	// direction. Zero means the provider's default; that cannot be turned off.
	Tolerance time.Duration
	// OrderBy replaces the provider's JSON paths for Envelope.OrderKey. Nil keeps
	// them; an empty slice gives no order key.
	OrderBy []string
	// Client fetches certificates and keys. Nil is one that the whole process shares.
	Client *Client
}

// A Verifier checks and signs one endpoint's requests. It is safe for concurrent use.
type Verifier struct {
	provider *Provider
	options  Options
	keys     []*Key
	// schemes are those of the provider's that some key is for.
	schemes []*Scheme
	// signed finds what the schemes read, in the body or in a member.
	signed    *layout
	envelopes map[*Scheme]*envelopeReader
}

// New returns a Verifier for provider. An unusable secret gives a *SecretError.
func New(provider *Provider, options Options) (*Verifier, error) {
	provider, err := provider.Configured(options.Settings)
	if err = cmp.Or(err, provider.checkChoices(options.Settings)); err != nil {
		return nil, err
	}
	if options.Tolerance < 0 {
		return nil, errors.New("the tolerance is negative")
	}
	options.Client = cmp.Or(options.Client, sharedClient)
	v := &Verifier{provider: provider, options: options, envelopes: map[*Scheme]*envelopeReader{}}
	v.options.Secrets = nil
	if err := v.addKeys(options.Secrets); err != nil {
		return nil, err
	}
	nameKeys(v.keys)

	var fields []Field
	for _, setting := range provider.Settings {
		fields = append(fields, setting.Lists)
	}
	for i := range provider.Schemes {
		scheme := &provider.Schemes[i]
		if slices.ContainsFunc(v.keys, func(key *Key) bool { return key.checkers[scheme] != nil }) {
			v.schemes, fields = append(v.schemes, scheme), append(fields, scheme.listFields()...)
			v.envelopes[scheme] = newEnvelopeReader(
				provider.Fields.resolveForScheme(scheme),
				provider.Wrapping,
				options.OrderBy,
			)
		}
	}
	v.signed = newLayout(fields...)
	// What a signature covers only in part must have one reading.
	v.signed.picker.Strict = len(v.schemes[0].InBody) > 0 || v.schemes[0].OpenBody
	return v, nil
}

func (v *Verifier) addKeys(secrets []Secret) error {
	if len(secrets) == 0 {
		if !v.provider.SecretOptional {
			return errors.New("at least one secret is needed")
		}
		key := &Key{Label: v.provider.Name, Fingerprint: v.provider.Name, checkers: map[*Scheme]*signatureChecker{}}
		v.keys = []*Key{key}
		return key.prepare(&v.provider.Schemes[0], nil, &v.options)
	}
	for i, secret := range secrets {
		key, err := newKey(v.provider, secret, &v.options)
		if err != nil {
			return &SecretError{Index: i, Err: err}
		}
		for j, earlier := range v.keys {
			if earlier.Fingerprint == key.Fingerprint && earlier.Label != key.Label {
				return &SecretError{
					Index: i,
					Err:   fmt.Errorf("it has the same value as secret %d under another label", j+1),
				}
			}
		}
		v.keys = append(v.keys, key)
	}
	return nil
}

// Provider returns the provider whose requests v checks.
func (v *Verifier) Provider() *Provider { return v.provider }

// Keys returns the keys in the order of their secrets. Callers must not change it.
func (v *Verifier) Keys() []*Key { return v.keys }

func (v *Verifier) newView(request *Request, within *layout) *View {
	return &View{
		Request:  request,
		settings: v.options.Settings,
		layout:   within,
		document: request.Body,
		unwrap:   v.provider.Wrapping.Open,
	}
}

// CheckHeader refuses a request whose headers alone show that Verify would, so
// that its body need not be read. The error is a *Refusal.
func (v *Verifier) CheckHeader(header http.Header) error {
	var mostSpecific *Refusal
	for _, scheme := range v.schemes {
		if !scheme.inHeaders() {
			return nil
		}
		_, refusal := scheme.readClaim(v.newView(&Request{Header: header}, v.signed))
		if refusal == nil {
			return nil
		}
		mostSpecific = selectMoreSpecific(mostSpecific, refusal)
	}
	return mostSpecific
}

// A Proof is what Verify established.
type Proof struct {
	// Keys are all the keys that signed the request.
	Keys []*Key
	// Variant names the scheme, and URL is the spelling that was signed, if any
	// was. Signing the request again needs both.
	Variant, URL string
	// Timed is whether a time was signed, and Skew is then this clock minus that time.
	Timed bool
	Skew  time.Duration
	// Perishable is whether apps check a time that cannot be renewed.
	Perishable bool

	// token is read along with the signature, so that no other reading of the body can differ.
	token string
	// concealed is the plain body without its token, made while the token's offsets were known.
	concealed []byte
}

// Verify checks every signature against every secret in constant time, and then
// the signed time against now. The error is a *Refusal. It may fetch a key.
func (v *Verifier) Verify(request *Request, now time.Time) (Proof, error) {
	// The plain bytes go first, so that a variant without the suffix proves that the compressed ones are signed.
	var plainRefusal *Refusal
	if request.Inflated != nil {
		proof, refusal := v.verifyView(v.newView(request.withBody(request.Inflated), v.signed), now)
		if refusal == nil {
			proof.Variant += inflatedSuffix
			return proof, nil
		}
		plainRefusal = refusal
	}
	proof, refusal := v.verifyView(v.newWireView(request), now)
	if refusal != nil {
		return Proof{}, selectMoreSpecific(plainRefusal, refusal)
	}
	return proof, nil
}

func (v *Verifier) verifyView(view *View, now time.Time) (proof Proof, mostSpecific *Refusal) {
	// The schemes share one view, so that the body is parsed once. Each may respell its URL.
	calledURL := view.URL
	for _, scheme := range v.schemes {
		view.URL = calledURL
		proof, refusal := v.verifyBy(scheme, view, now)
		if refusal == nil {
			return proof, nil
		}
		mostSpecific = selectMoreSpecific(mostSpecific, refusal)
	}
	return Proof{}, mostSpecific
}

func (v *Verifier) verifyBy(scheme *Scheme, whole *View, now time.Time) (Proof, *Refusal) {
	claims, refusal := v.readClaims(scheme, whole)
	if refusal != nil {
		return Proof{}, refusal
	}
	proof, refusal := v.findSigners(scheme, claims)
	if refusal == nil && scheme.JWT != nil {
		refusal = scheme.JWT.check(whole, now, v.options.Tolerance)
	}
	if refusal != nil {
		return Proof{}, refusal
	}
	if scheme.tokenInBody() {
		views := make([]*View, len(claims))
		for i := range claims {
			views[i] = claims[i].view
		}
		proof.concealed = scheme.withBodyToken(whole, views, redactedToken)
	}
	view, tolerance := claims[0].view, cmp.Or(v.options.Tolerance, scheme.Window)
	// A JWT need not say when it was made, unless there is a tolerance to check.
	if !scheme.Time.isDeclared() || (scheme.JWT != nil && tolerance == 0 && view.timestamp == "") {
		return proof, nil
	}
	signedAt, refusal := scheme.readTime(view)
	if refusal != nil {
		return Proof{}, refusal
	}
	proof.Timed, proof.Skew = true, scheme.TimeFormat.skew(now, signedAt)
	if tolerance > 0 && proof.Skew.Abs() > tolerance {
		refusal := newRefusal(StaleTimestamp,
			"the signature is right, but its time is %s from this clock and the tolerance is %s", proof.Skew.Abs(),
			tolerance)
		refusal.Skew = proof.Skew
		return Proof{}, refusal
	}
	return proof, nil
}

// listSignedViews returns the whole request, or each member of it if the scheme signs those.
func (v *Verifier) listSignedViews(scheme *Scheme, whole *View) []*View {
	if !scheme.PerMember {
		return []*View{whole}
	}
	outer := newLayout(RawJSON(v.provider.Fields.Members))
	outer.picker.Strict = true
	return v.newView(whole.Request, outer).members(v.provider.Fields.Members, v.signed)
}

// readClaims returns at least one claim. A key must have signed all of them.
func (v *Verifier) readClaims(scheme *Scheme, whole *View) (claims []claim, refusal *Refusal) {
	if len(whole.URL) > maxSignedURL && scheme.signsURL() {
		return nil, newRefusal(SignatureMismatch, "the URL is longer than %d bytes", maxSignedURL)
	}
	views := v.listSignedViews(scheme, whole)
	if len(views) == 0 || len(views) > MaxMembers {
		return nil, newRefusal(MissingHeader, "the body is not JSON with 1 to %d signed items", MaxMembers)
	}
	for _, view := range views {
		claimed, refusal := scheme.readClaim(view)
		if refusal == nil && len(whole.Body) == 0 && !v.provider.EmptyBody &&
			!slices.Contains(v.provider.Methods, whole.Method) {
			refusal = v.provider.refuseEmptyBody()
		}
		if refusal == nil {
			refusal = v.provider.checkAllowLists(view)
		}
		if refusal == nil && scheme.Screen != nil {
			refusal = scheme.Screen(view)
		}
		if refusal == nil && scheme.Token.isDeclared() && scheme.Token.Text(view) == "" {
			refusal = newRefusal(MalformedHeader, "the signature has no token")
		}
		if refusal != nil {
			return nil, refusal
		}
		if !scheme.Time.isItem {
			view.timestamp = scheme.Time.Text(view)
		}
		claims = append(claims, claimed)
	}
	return claims, nil
}

func (v *Verifier) findSigners(scheme *Scheme, claims []claim) (Proof, *Refusal) {
	request := claims[0].view.Request
	called := request.URL
	urls := []string{called}
	if scheme.URLs != nil {
		urls = scheme.URLs(called)
	}
	proof := Proof{Variant: scheme.Variant, Perishable: scheme.Perishable, token: scheme.Token.Text(claims[0].view)}
	// One key that cannot be fetched must not hide another that passes.
	var checkerRefusal *Refusal
	for _, request.URL = range urls {
		for i := range claims {
			claims[i].message = nil
		}
		for _, key := range v.keys {
			signed, err := verifyAllClaims(key.checkers[scheme], scheme, claims)
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				checkerRefusal = selectMoreSpecific(checkerRefusal, refusal)
			} else if signed {
				proof.Keys = append(proof.Keys, key)
			}
		}
		if proof.Keys != nil {
			if v.provider.SignsURL() {
				proof.URL = request.URL
			}
			return proof, nil
		}
	}
	if checkerRefusal != nil {
		return Proof{}, checkerRefusal
	}
	refusal := newRefusal(SignatureMismatch,
		"no secret signed this body: the secret is another endpoint's, or the body was changed on the way")
	refusal.keyUnknown = true
	if scheme.Algorithm.kind == tokenKind {
		refusal.Detail = "the credential in " + scheme.describeLocation() + " is none of the secrets"
	}
	if v.provider.SignsURL() {
		refusal.Detail += ", or the provider called another URL; set public_url or trusted_proxies"
		refusal.URL = HideParameters(called, v.provider.SecretParameters())
	}
	return Proof{}, refusal
}

func verifyAllClaims(key *signatureChecker, scheme *Scheme, claims []claim) (bool, error) {
	if key == nil {
		return false, nil
	}
	for i := range claims {
		claimed := &claims[i]
		if claimed.message == nil {
			claimed.message = buildMessage(scheme.Message, claimed.view)
		}
		if signed, err := key.Verify(claimed.view, claimed.message, claimed.signatures); !signed {
			return false, err
		}
	}
	return true, nil
}

// Envelope reads the facts about a verified request's event. The error is a *Refusal.
func (v *Verifier) Envelope(request *Request, proof Proof) (*Envelope, error) {
	scheme := v.findScheme(proof.Variant)
	reader := v.envelopes[scheme]
	plain := request.withBody(request.Plain())
	if proof.concealed != nil {
		// A hash of the body would let its reader test guesses at the token.
		plain.Body = proof.concealed
	}
	view := v.newView(plain, reader.layout)
	envelope, refusal := reader.read(view)
	if refusal != nil {
		return nil, refusal
	}
	envelope.Synchronous, envelope.SignedID = v.provider.AlwaysSynchronous, reader.ID.isDeclared() &&
		scheme.covers(reader.ID)
	if proof.token != "" {
		envelope.Token, envelope.BodyHash, envelope.SignedID = proof.token, computeShortHash(view.Body), true
	}
	if v.provider.Inspect != nil {
		v.provider.Inspect(&Handshake{View: view, scheme: scheme, keys: proof.Keys, client: v.options.Client}, envelope)
	}
	if refusal := reader.check(view, envelope); refusal != nil {
		return nil, refusal
	}
	return envelope, nil
}
