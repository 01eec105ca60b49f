package verifier

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// listSignatureOptions returns the names of the options about a signature that have a value.
func (c *Custom) listSignatureOptions() (names []string) {
	for name, isSet := range map[string]bool{
		"header": c.Header != "", "token": c.Token != "", "prefix": c.Prefix != "", "item": c.Item != "",
		"encoding": c.Encoding != "", "key_encoding": c.KeyEncoding != "", "signed": c.Signed != nil,
		"timestamp": c.Timestamp != "", "body_claim": c.BodyClaim != "",
		"issuer": c.Issuer != nil, "audience": c.Audience != nil,
	} {
		if isSet {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// allowOnlyOptions refuses an option that would be ignored, since the user expects it to be checked.
func (c *Custom) allowOnlyOptions(reason string, options ...string) error {
	extra := slices.DeleteFunc(
		c.listSignatureOptions(),
		func(name string) bool { return slices.Contains(options, name) },
	)
	if len(extra) > 0 {
		return fmt.Errorf("%s; remove %s", reason, strings.Join(extra, ", "))
	}
	return nil
}

func (c *Custom) buildScheme() (Scheme, error) {
	name := strings.ToLower(cmp.Or(c.Algorithm, "hmac-sha256"))
	if c.Algorithm == "" && c.Token != "" {
		name = "token"
	}
	algorithm, err := lookupChoice("algorithm", name, "", customAlgorithms)
	signsNothing := "algorithm " + name + " signs nothing"
	switch {
	case err != nil:
		return Scheme{}, err
	case name == "none":
		return Scheme{Algorithm: algorithm}, c.allowOnlyOptions(signsNothing)
	case name == "basic":
		return basicCredentials, c.allowOnlyOptions(signsNothing)
	case name == "token" && c.Token != "":
		return c.buildTokenScheme()
	case c.Token != "":
		return Scheme{}, fmt.Errorf("token is for a sender that signs nothing; remove either it or algorithm %s", name)
	case !httpguts.ValidHeaderFieldName(c.Header):
		return Scheme{}, errors.New("name the header that holds the signature, as in `header X-Signature`")
	}
	scheme := Scheme{Headers: []string{c.Header}, Prefix: c.Prefix, Encoding: Text, Algorithm: algorithm}
	switch name {
	case "token":
		err = c.allowOnlyOptions(signsNothing, "header", "prefix")
	case "jwt-hs256":
		err = c.readJWT(&scheme)
	default:
		err = c.readSignature(&scheme)
	}
	return scheme, err
}

func (c *Custom) buildTokenScheme() (scheme Scheme, err error) {
	location, err := parseLocation("token", c.Token)
	switch {
	case err != nil:
		return scheme, err
	case location.header != "":
		scheme = tokenInHeader(location.header).With(func(s *Scheme) { s.Prefix = c.Prefix })
		return scheme, c.allowOnlyOptions("a token signs nothing", "token", "prefix")
	case location.query != "":
		scheme = tokenInQuery(location.query)
	case location.path != "":
		// A body that is an array has nowhere for it but in each member.
		scheme = tokenInBody(location).With(func(s *Scheme) { s.PerMember = c.Batch == WholeBody })
	default:
		scheme = tokenInBody(postedField(strings.TrimPrefix(c.Token, "form:")))
	}
	return scheme, c.allowOnlyOptions("a token signs nothing", "token")
}

func (c *Custom) readJWT(scheme *Scheme) error {
	if c.Encoding != "" && c.BodyClaim == "" {
		return errors.New("encoding: for a JWT it is that of body_claim, which is not given")
	}
	encoding, err := lookupChoice("encoding", c.Encoding, "hex", customEncodings)
	scheme.Time, scheme.OpenBody = issuedAt, c.BodyClaim == ""
	scheme.JWT = &JWT{Issuers: c.Issuer, Audiences: c.Audience, BodyClaim: c.BodyClaim, BodyEncoding: encoding}
	return cmp.Or(
		err,
		c.readKey(scheme),
		c.allowOnlyOptions("a JWT signs its own claims", "header", "prefix", "encoding", "key_encoding", "body_claim",
			"issuer", "audience"),
	)
}

func (c *Custom) readSignature(scheme *Scheme) (err error) {
	if c.Item != "" && c.Prefix != "" {
		return errors.New("give either prefix or item, not both")
	}
	scheme.Separator = c.Separator
	if c.Item != "" {
		scheme.Prefix, scheme.Separator = c.Item+"=", cmp.Or(c.Separator, ",")
	}
	scheme.Encoding, err = lookupChoice("encoding", c.Encoding, "hex", customEncodings)
	return cmp.Or(
		err,
		c.readKey(scheme),
		c.readTime(scheme),
		c.readMessage(scheme),
		c.allowOnlyOptions("only algorithm jwt-hs256 has claims", "header", "prefix", "item", "encoding",
			"key_encoding", "signed", "timestamp"),
	)
}

func (c *Custom) readKey(scheme *Scheme) error {
	if c.KeyEncoding == "" &&
		(strings.EqualFold(c.Algorithm, "ecdsa-sha256") || strings.EqualFold(c.Algorithm, "rsa-sha256")) {
		scheme.Key = decodeDERKey
		return nil
	}
	encoding, err := lookupChoice("key_encoding", c.KeyEncoding, "text", customEncodings)
	scheme.Key = Decoded(encoding, c.KeyPrefix)
	return err
}

func (c *Custom) readTime(scheme *Scheme) (err error) {
	if item, isItem := strings.CutPrefix(c.Timestamp, "item:"); isItem {
		if c.Item == "" {
			return errors.New("timestamp: an item needs the item option, which names the signature's")
		}
		scheme.Time = Item(item + "=")
	} else if scheme.Time, err = parseLocation("timestamp", c.Timestamp); err != nil || c.Timestamp == "" {
		return err
	}
	scheme.Window = DefaultTolerance
	scheme.Perishable = !scheme.timeInHeaders() || scheme.Algorithm.kind == asymmetricKind
	scheme.TimeFormat, err = lookupChoice("timestamp format", c.TimestampFormat, "seconds", customTimeFormats)
	return err
}

func (c *Custom) readMessage(scheme *Scheme) error {
	signed := c.Signed
	if signed == nil {
		signed = []string{"body"}
	}
	for _, text := range signed {
		part, isPart := customParts[text]
		literal, isLiteral := strings.CutPrefix(text, "text:")
		if isLiteral || strings.ToLower(text) == strings.ToUpper(text) {
			part = Literal(literal)
		} else if !isPart {
			var err error
			if part, err = parseLocation("signed", text); err != nil {
				return fmt.Errorf("%w; the other parts are body, timestamp, method, url and text:<literal>", err)
			}
		}
		scheme.Message = append(scheme.Message, part)
	}
	timeIsSigned := slices.Contains(signed, "timestamp")
	switch {
	case !slices.Contains(signed, "body"):
		return errors.New("signed must include body, or a captured signature would pass with any event")
	case !timeIsSigned && (scheme.timeInHeaders() || (scheme.Time.query != "" && !scheme.covers(scheme.Time))):
		return errors.New(
			"signed must include timestamp, as in `signed timestamp . body`; a time that is not signed proves nothing",
		)
	case timeIsSigned && c.Timestamp == "":
		return errors.New("signed includes timestamp, so the timestamp option must say where it is")
	}
	return nil
}
