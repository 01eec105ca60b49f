package verifier

import (
	"slices"
	"strings"
	"time"
)

// MaxSignatures is the most signatures that one request may offer. Providers
// send one for each active secret.
const MaxSignatures = 16

// maxItems bounds all the items that come with them, known or not.
const maxItems = 8 * MaxSignatures

// A Scheme declares one way in which a provider signs.
type Scheme struct {
	// Variant tells a provider's schemes apart. It is stored with events, so it
	// can never change. The first scheme's is empty.
	Variant string

	// Headers carry the signatures. A fresh one goes in the first.
	Headers []string
	// InBody carries them instead. With PerMember,
	// each member of the batch is signed by itself, and all must pass.
	InBody    []Field
	PerMember bool
	// InQuery is the parameter that carries a token instead.
	InQuery string
	// Separator, if any, stands between a header's items. Items without Prefix are skipped.
	// Without one, a signature header is split at commas, as when a proxy has joined its repeated lines.
	Separator, Prefix string
	// SetSeparator, if any, stands between sets of items that each repeat the time.
	SetSeparator string
	// Several is whether a header may be given more than one fresh signature.
	Several  bool
	Encoding Encoding
	// RetainedItem is the prefix of an item that Message reads, and that Unsign therefore leaves in the header.
	RetainedItem string
	// FormatHeader, if set, returns the header's whole value when a request is signed.
	// Its argument sign returns the encoded signature of a message.
	FormatHeader func(v *View, sign func(message []Field) string) string

	// Time is the signed time, if there is one: a Header, an Item or a field in the body.
	Time       Field
	TimeFormat TimeFormat
	// TimeLast puts an Item after the signatures.
	TimeLast bool
	// Window is the default tolerance. It is zero, for no check, unless the
	// provider signs its retries again.
	Window time.Duration
	// RenewInBody lets Sign renew a time that is in the body, and the signature with it.
	// TimeCopy, if set, is an unsigned header that repeats that time.
	RenewInBody bool
	TimeCopy    string
	// Perishable marks a time that apps check and that Postern cannot renew.
	Perishable bool

	// Message lists the signed bytes in order.
	Message []Field
	// JWT takes the place of Message where the signature is one.
	JWT *JWT
	// OpenBody marks a signature that passes with other bodies than its own.
	OpenBody bool
	// ID, if set, replaces the provider's Fields.ID for requests that pass by this scheme.
	ID Field
	// Fields, if set, replaces all of the provider's Fields for those requests. It cannot declare a batch.
	Fields *Fields
	// Token is a signed value that is new for each request, where the signature
	// does not protect the body. It is accepted for one body alone.
	Token Field
	// Screen, if set, refuses a request that the message does not wholly cover, or
	// that is not for this endpoint.
	Screen func(*View) *Refusal
	// URLs, if set, gives the spellings of the URL that the provider may have signed.
	URLs      func(url string) []string
	Algorithm Algorithm
	// Key is nil when the secret is used as text.
	Key KeyDecoder
	// CompleteSample, if set, adds to a sample's headers or URL what the scheme needs before it is signed.
	CompleteSample func(*View)

	// Companions are further signatures under the same key that are not checked,
	// but are renewed where the request has them, since an app may check those.
	Companions []Scheme
}

// With returns the scheme as change leaves it.
func (s Scheme) With(change func(*Scheme)) Scheme {
	change(&s)
	return s
}

// A claim is what a request asserts about itself, before verification.
type claim struct {
	view       *View
	signatures [][]byte
	// message is built for the first key that needs it, and holds for one spelling of the URL.
	message [][]byte
}

func (s *Scheme) inHeaders() bool { return len(s.Headers) > 0 }

// timeInHeaders reports whether the time can be read, and renewed, without the body.
func (s *Scheme) timeInHeaders() bool { return s.Time.isItem || s.Time.header != "" }

func (s *Scheme) signsURL() bool {
	return slices.ContainsFunc(s.Message, func(f Field) bool { return f.readsURL })
}

func (s *Scheme) describeLocation() string {
	switch {
	case s.inHeaders():
		return s.Headers[0]
	case s.InQuery != "":
		return "the query parameter " + s.InQuery
	default:
		return "the body"
	}
}

func (s *Scheme) listFields() []Field {
	return slices.Concat(s.InBody, s.Message, []Field{s.Time, s.Token})
}

// getItemSeparator returns the character at which values are split into items, or "" if each value is one item.
func (s *Scheme) getItemSeparator() string {
	switch {
	case s.Separator != "":
		return s.Separator[:1]
	case !s.inHeaders() || s.JWT != nil:
		return ""
	case s.Algorithm.kind == tokenKind || s.Encoding.name == Text.name || strings.Contains(s.Prefix, ","):
		// The comma may be part of the item.
		return ""
	default:
		return ","
	}
}

// findItem returns the first item of a header's value that begins with prefix, or "".
func findItem(value, separator, prefix string) string {
	for item := range strings.SplitSeq(value, separator) {
		item = strings.TrimSpace(item)
		if strings.HasPrefix(item, prefix) {
			return item
		}
	}
	return ""
}

// readItems returns the texts that may be signatures or the timestamp, but stops after one too many.
func (s *Scheme) readItems(view *View) (items []string) {
	values := slices.DeleteFunc(readTexts(s.InBody, view), func(text string) bool { return text == "" })
	for _, name := range s.Headers {
		values = append(values, view.Header.Values(name)...)
	}
	if s.InQuery != "" {
		values = readQueryTokens(view.URL, s.InQuery)
	}
	separator := s.getItemSeparator()
	if separator == "" {
		return values[:min(len(values), maxItems+1)]
	}
	for _, value := range values {
		if s.SetSeparator != "" {
			value = strings.ReplaceAll(value, s.SetSeparator, s.Separator)
		}
		for item := range strings.SplitSeq(value, separator) {
			items = append(items, item)
			if len(items) > maxItems {
				return items
			}
		}
	}
	return items
}

// readClaim finds the signatures, and any timestamp that is outside the body.
func (s *Scheme) readClaim(view *View) (found claim, refusal *Refusal) {
	found.view = view
	if s.Algorithm.kind == unsignedKind {
		return found, nil
	}
	if found.signatures, refusal = s.readSignatures(view); refusal != nil {
		return claim{}, refusal
	}
	for _, field := range s.Message {
		if field.header != "" && field.Text(view) == "" {
			return claim{}, newMissingHeaderRefusal(field.header)
		}
	}
	if s.timeInHeaders() {
		_, refusal = s.readTime(view)
	} else if s.JWT != nil {
		view.jwt, refusal = s.parseJWT(found.signatures)
	}
	return found, refusal
}

// readSignatures also gives the view a timestamp that is among them.
func (s *Scheme) readSignatures(view *View) (signatures [][]byte, refusal *Refusal) {
	items := s.readItems(view)
	switch absent := len(items) == 0 || (len(items) == 1 && items[0] == ""); {
	case absent && s.inHeaders():
		return nil, newMissingHeaderRefusal(s.describeLocation())
	case absent && s.Algorithm.kind == tokenKind:
		return nil, newRefusal(MissingHeader, "%s holds no token", s.describeLocation())
	case absent:
		return nil, newRefusal(MissingHeader, "the body has no signature")
	case len(items) > maxItems:
		return nil, newRefusal(MalformedHeader, "%s has more than %d items", s.describeLocation(), maxItems)
	}
	offered := 0
	view.timestamp = ""
	for i, item := range items {
		item = strings.TrimSpace(item)
		if s.Separator == " " {
			item = strings.TrimSuffix(item, ",") // Supabase writes both
		}
		if text, ok := strings.CutPrefix(item, s.Time.item); ok && s.Time.isItem && (s.Time.item != "" || i == 0) {
			// SDKs disagree on which of two counts, so a request with two is ambiguous.
			if view.timestamp != "" && (s.SetSeparator == "" || view.timestamp != text) {
				return nil, newRefusal(MalformedHeader, "%s has more than one timestamp", s.describeLocation())
			}
			view.timestamp = text
		} else if text, ok := strings.CutPrefix(item, s.Prefix); ok {
			offered++
			if offered > MaxSignatures {
				return nil, newRefusal(MalformedHeader, "%s has more than %d signatures", s.describeLocation(),
					MaxSignatures)
			}
			if signature, err := s.Encoding.Decode(text); err == nil && len(signature) > 0 {
				signatures = append(signatures, signature)
			}
		}
	}
	if len(signatures) == 0 {
		return nil, newRefusal(MalformedHeader, "%s has no signature of the form %s<%s>", s.describeLocation(),
			s.Prefix, s.Encoding.name)
	}
	return signatures, nil
}

func (s *Scheme) readTime(view *View) (time.Time, *Refusal) {
	view.timestamp = s.Time.Text(view)
	if view.timestamp == "" && s.Time.header != "" {
		return time.Time{}, newMissingHeaderRefusal(s.Time.header)
	}
	signedAt, err := s.TimeFormat.parse(view.timestamp)
	if err != nil {
		return time.Time{}, newRefusal(MalformedHeader, "the request has no readable timestamp")
	}
	return signedAt, nil
}

func buildMessage(fields []Field, view *View) [][]byte {
	parts := make([][]byte, len(fields))
	for i, field := range fields {
		parts[i] = field.Bytes(view)
	}
	return parts
}
