package verifier

import (
	"mime"
	"net/url"
	"strings"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

// A layout finds all of a verifier's JSON paths in one pass.
type layout struct {
	picker jsonpick.Picker
	slots  map[string]jsonpick.Slot
}

func newLayout(fields ...Field) *layout {
	l := &layout{slots: map[string]jsonpick.Slot{}}
	for _, field := range fields {
		for _, path := range field.paths {
			l.slots[path] = l.picker.Add(path)
		}
	}
	return l
}

// A View reads a request, or one member of a batch in it. The body is parsed
// only if something in it is asked for.
type View struct {
	*Request
	settings map[string][]string
	layout   *layout
	// document is the body, or the member. If unwrap is set, it has yet to be taken out of the body.
	document []byte
	unwrap   func(*View) []byte
	// compressed is the gzipped body, if the signature is taken to cover that. Body is then its plain form.
	compressed []byte
	// timestamp is the signed time as it was sent.
	timestamp string
	// jwt is the token that the request offers, under a scheme that has one.
	jwt *parsedJWT

	picked  bool
	values  []jsonpick.Value
	jsonErr error
	form    url.Values
	formErr error
	// parts are a multipart form's fields.
	parts      map[string][]byte
	sortedForm []byte
	query      url.Values
	queryErr   error

	// The Content-Type is parsed once.
	mediaTypeParsed bool
	media           string
	mediaParameters map[string]string
}

// SignedBody returns the bytes that a signature over the whole body covers. They may be
// compressed, so fields are read from Body, which never is.
func (v *View) SignedBody() []byte {
	if v.compressed != nil {
		return v.compressed
	}
	return v.Body
}

// Document returns the JSON in which paths are looked up: the body, what it wraps, or a member of a batch.
func (v *View) Document() []byte {
	if unwrap := v.unwrap; unwrap != nil {
		// While it runs, JSON reads the body itself.
		v.unwrap = nil
		v.document = unwrap(v)
		v.picked = false
	}
	return v.document
}

// IsJSON reports whether the document is valid JSON.
func (v *View) IsJSON() bool { return v.parse() == nil }

func (v *View) parse() error {
	document := v.Document()
	if !v.picked {
		v.picked = true
		v.values, v.jsonErr = v.layout.picker.Pick(document)
	}
	return v.jsonErr
}

// Value returns the raw JSON at a dotted path, or nil.
func (v *View) Value(path string) jsonpick.Value {
	slot, declared := v.layout.slots[path]
	if !declared {
		return pickJSON(v.Document(), path)
	}
	if v.parse() != nil {
		return nil
	}
	return v.values[slot]
}

// pickJSON returns the raw JSON at a dotted path in a document, or nil.
func pickJSON(document []byte, path string) jsonpick.Value {
	return (&View{layout: newLayout(JSON(path)), document: document}).Value(path)
}

// JSON returns the string, number or boolean at a dotted path, or "". A path
// that no Field has declared costs another pass over the body.
func (v *View) JSON(path string) string { return v.Value(path).Text() }

// Form returns the body's fields, if it is a URL-encoded form.
func (v *View) Form() url.Values {
	if v.form == nil {
		v.form, v.formErr = url.ParseQuery(string(v.Body))
	}
	return v.form
}

func (v *View) mediaType() (string, map[string]string) {
	// Real ones have a boundary or a charset at most, and parsing is slow.
	const maxContentType = 1 << 10
	if written := v.Header.Get("Content-Type"); !v.mediaTypeParsed && len(written) <= maxContentType {
		v.mediaTypeParsed = true
		v.media, v.mediaParameters, _ = mime.ParseMediaType(written) // a bad one is none
	}
	return v.media, v.mediaParameters
}

// formMediaType is the media type of a URL-encoded form.
const formMediaType = "application/x-www-form-urlencoded"

// IsForm reports whether the Content-Type is application/x-www-form-urlencoded.
func (v *View) IsForm() bool {
	mediaType, _ := v.mediaType()
	return mediaType == formMediaType
}

// Query returns the URL's parameters.
func (v *View) Query() url.Values {
	if v.query == nil {
		_, query, _ := strings.Cut(v.URL, "?")
		v.query, v.queryErr = url.ParseQuery(query)
	}
	return v.query
}

// QueryIsValid reports whether Query has all of the URL's parameters.
func (v *View) QueryIsValid() bool {
	v.Query()
	return v.queryErr == nil
}

// Setting returns the values that the user gave one of the provider's settings.
func (v *View) Setting(name string) []string { return v.settings[name] }

// An edit puts text in place of old, which is a slice of the body.
type edit struct {
	old  []byte
	text string
}

// splice returns a copy of the body with the edits made, which must be in order.
// It gives nil if one of them is not in the body.
func (v *View) splice(edits ...edit) []byte {
	body, done := make([]byte, 0, len(v.Body)), 0
	for _, e := range edits {
		// Slices of one array end at the same address.
		start := cap(v.Body) - cap(e.old)
		if e.old == nil || start < done || start+len(e.old) > len(v.Body) ||
			(len(e.old) > 0 && &v.Body[start] != &e.old[0]) {
			return nil
		}
		body, done = append(append(body, v.Body[done:start]...), e.text...), start+len(e.old)
	}
	return append(body, v.Body[done:]...)
}

// members returns a view of each element of the array at path, but stops after one too many.
func (v *View) members(path string, within *layout) (members []*View) {
	for element := range v.Value(path).Elements {
		members = append(members, &View{Request: v.Request, settings: v.settings, layout: within, document: element})
		if len(members) > MaxMembers {
			break
		}
	}
	return members
}
