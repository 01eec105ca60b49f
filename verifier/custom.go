package verifier

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/caddy-postern/postern/internal/suggest"
)

// Custom declares a provider with strings, as a config does. A location is written
// header:<name>, query:<name>, json:<dotted path> or form:<name>.
type Custom struct {
	// The header that holds the signature or the token. Required, except for `basic`, `none` and with `token`.
	Header string `json:"header,omitempty"`
	// The location in which the sender puts the secret itself. It implies the algorithm `token`.
	Token string `json:"token,omitempty"`
	// The text before the signature, such as `sha256=`.
	Prefix string `json:"prefix,omitempty"`
	// For a header of name=value items, the name of those that hold a signature,
	// and the character between items. The default is a comma.
	Item      string `json:"item,omitempty"`
	Separator string `json:"separator,omitempty"`
	// One of hmac-sha256 (the default), hmac-sha1, hmac-sha512, ed25519, ecdsa-sha256,
	// rsa-sha256, jwt-hs256, token, basic and none. With none, every request passes.
	Algorithm string `json:"algorithm,omitempty"`
	// How the signature, or a JWT's body claim, is written: hex (the default), base64 or base64url.
	Encoding string `json:"encoding,omitempty"`
	// How the secret is written: text (the default), hex, base64 or base64url,
	// after an optional prefix.
	KeyEncoding string `json:"key_encoding,omitempty"`
	KeyPrefix   string `json:"key_prefix,omitempty"`
	// The signed bytes in order: body, timestamp, method, url, a location, punctuation,
	// or text:<literal>. The default is the body alone.
	Signed []string `json:"signed,omitempty"`
	// Where the signed time is: a location, or item:<name>. Its format is seconds (the
	// default), milliseconds or rfc3339.
	Timestamp       string `json:"timestamp,omitempty"`
	TimestampFormat string `json:"timestamp_format,omitempty"`
	// For a JWT: the claim that holds the body's SHA-256, and what iss and aud may be.
	// Each is checked only if it is given.
	BodyClaim string   `json:"body_claim,omitempty"`
	Issuer    []string `json:"issuer,omitempty"`
	Audience  []string `json:"audience,omitempty"`

	// The methods that events come by, beside POST. They need no body.
	Methods []string `json:"methods,omitempty"`
	// Whether a POST may have no body.
	EmptyBody bool `json:"empty_body,omitempty"`
	// The unsigned requests by which the sender tests the URL.
	Handshakes []CustomHandshake `json:"handshakes,omitempty"`
	// The answer to a queued event, in place of Postern's own.
	Reply *CustomReply `json:"reply,omitempty"`

	// The dotted path of a batch's array, or `.` if the body is that array.
	// The locations below are then paths in each member.
	Batch string `json:"batch,omitempty"`
	// The locations of the event's ID and type. With no ID, every request is delivered.
	EventID   string `json:"event_id,omitempty"`
	EventType string `json:"event_type,omitempty"`
	// The location of the ID of what the event is about, to search by.
	ObjectID string `json:"object_id,omitempty"`
}

var (
	customAlgorithms = map[string]Algorithm{
		"hmac-sha256":  HMAC(sha256.New),
		"hmac-sha1":    HMAC(sha1.New),
		"hmac-sha512":  HMAC(sha512.New),
		"ed25519":      Ed25519,
		"ecdsa-sha256": ECDSA,
		"rsa-sha256":   rsaSHA256,
		"jwt-hs256":    HS256,
		"token":        Token,
		"basic":        Token,
		"none":         noAlgorithm,
	}
	customEncodings   = map[string]Encoding{"hex": Hex, "base64": Base64, "base64url": Base64URL, "text": Text}
	customTimeFormats = map[string]TimeFormat{"seconds": Seconds, "milliseconds": Milliseconds, "rfc3339": RFC3339}
	customParts       = map[string]Field{"body": Body, "timestamp": Timestamp, "method": Method, "url": URL}
)

func lookupChoice[T any](optionName, name, fallback string, choices map[string]T) (T, error) {
	choice, ok := choices[strings.ToLower(cmp.Or(name, fallback))]
	if !ok {
		return choice, fmt.Errorf("unknown %s %q; %s", optionName, name,
			suggest.Among(name, slices.Sorted(maps.Keys(choices))))
	}
	return choice, nil
}

// parseLocation gives the zero Field for no text.
func parseLocation(optionName, text string) (Field, error) {
	switch kind, name, _ := strings.Cut(text, ":"); {
	case text == "":
		return Field{}, nil
	case kind == "header" && httpguts.ValidHeaderFieldName(name):
		return Header(name), nil
	case kind == "query" && name != "":
		return Query(name), nil
	case kind == "json" && name != "":
		return JSON(name), nil
	case kind == "form" && name != "":
		return Form(name), nil
	}
	if optionName == "token" {
		return Field{}, errors.New(
			"token takes a place such as query:token, json:auth.token or form:token; the secret itself " +
				"goes under secret",
		)
	}
	return Field{}, fmt.Errorf("%s: %q is not a place such as header:X-Name, query:name, json:data.id or form:name",
		optionName, text)
}

// Provider returns the declared provider, or says what is missing or unsafe.
func (c *Custom) Provider() (*Provider, error) {
	scheme, err := c.buildScheme()
	if err != nil {
		return nil, err
	}
	provider := &Provider{
		Name: CustomName, Schemes: []Scheme{scheme}, SecretOptional: scheme.Algorithm.kind == unsignedKind,
		EmptyBody: c.EmptyBody, SampleType: "sample",
	}
	if name, inForm := strings.CutPrefix(c.Token, "form:"); inForm {
		provider.SampleBody = name + "=&sample="
	} else if c.Batch == WholeBody {
		provider.SampleBody = "[{}]"
	}
	err = cmp.Or(c.readFields(provider), c.readMethods(provider), c.readHandshakes(provider), c.readReply(provider))
	if err != nil {
		return nil, err
	}
	return provider, nil
}

func (c *Custom) readFields(provider *Provider) error {
	id, idErr := parseLocation("event_id", c.EventID)
	kind, typeErr := parseLocation("event_type", c.EventType)
	object, objectErr := parseLocation("object_id", c.ObjectID)
	if err := cmp.Or(idErr, typeErr, objectErr); err != nil {
		return err
	}
	fields, scheme := &provider.Fields, &provider.Schemes[0]
	switch {
	case c.Token != "" && slices.Contains([]string{c.EventID, c.EventType, c.ObjectID}, c.Token):
		return errors.New("the token's place is also that of an ID or the type, which are stored and logged")
	case c.Batch == "":
		*fields = Fields{ID: id, Type: kind, Object: object}
	case strings.ContainsAny(c.Batch, ":$[]*"):
		return errors.New("batch: write the array's path with dots, such as data.events, or . if the body is the array")
	case id.isDeclared() && id.path == "":
		return errors.New("event_id: in a batch it must be a path in each member, such as json:id")
	default:
		*fields = Fields{Members: c.Batch, ID: id, Type: kind, MemberRelated: []Field{object}}
	}
	switch {
	case id.header+id.query != "" && !scheme.covers(id):
		fields.Content = Body
		// A retry may carry a new time.
		if scheme.Time.edit != nil {
			fields.Content, fields.FormerContent = maskValue(scheme.Time), Body
		}
	case id.isDeclared() && scheme.OpenBody:
		fields.Content = Member
	}
	return nil
}

func (c *Custom) readMethods(provider *Provider) error {
	for _, written := range c.Methods {
		switch method := strings.ToUpper(written); method {
		case http.MethodPost:
		case http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete:
			provider.Methods = append(provider.Methods, method)
		default:
			return fmt.Errorf("methods: %q is not GET, PUT, PATCH or DELETE; for HEAD and OPTIONS, use handshake",
				written)
		}
	}
	if len(provider.Schemes[0].Message) == 1 && slices.Contains(provider.Methods, http.MethodGet) {
		return errors.New("methods: a GET has no body, so one signature would pass with any query; add url to signed")
	}
	return nil
}
