package verifier

import (
	"encoding/json/jsontext"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

// A Field is a value that a request holds. It is empty when the request lacks it.
// The zero Field is always empty.
type Field struct {
	// One of text and raw is set. raw avoids copying a large value.
	text func(*View) string
	raw  func(*View) []byte

	// edit, if set, says how to make the value text and leave every other byte of the body as it is.
	edit func(v *View, text string) edit
	// paths are the JSON paths that it reads.
	paths []string
	// At most one of these says where it is written: the first of its choices.
	header, query, path, claim string
	// isItem marks a time in the signature's own header, after the prefix in item. With none, it comes first.
	isItem bool
	item   string
	// readsURL marks a field that needs the URL as the provider called it.
	readsURL bool
}

func (f Field) isDeclared() bool { return f.text != nil || f.raw != nil }

// Text returns the value in a request.
func (f Field) Text(v *View) string {
	if f.text != nil {
		return f.text(v)
	}
	return string(f.Bytes(v))
}

// replace returns a copy of the body in which the value is text, or nil if the body has no such value.
func (f Field) replace(v *View, text string) []byte {
	if f.edit == nil {
		return nil
	}
	return v.splice(f.edit(v, text))
}

// Bytes is like Text, but may point into the body.
func (f Field) Bytes(v *View) []byte {
	switch {
	case f.raw != nil:
		return f.raw(v)
	case f.text != nil:
		return []byte(f.text(v))
	default:
		return nil
	}
}

// The parts of every request.
var (
	// Body is the raw bytes.
	Body = Field{raw: (*View).SignedBody, edit: func(v *View, text string) edit { return edit{v.Body, text} }}
	// Member is one member of a batch, as it is written.
	Member = Field{raw: func(v *View) []byte { return v.Document() }}
	Method = Computed(func(v *View) string { return v.Method })
	// URL is the absolute URL that the provider called.
	URL = Field{text: func(v *View) string { return v.URL }, readsURL: true}
	// Timestamp is the scheme's signed time as it was sent.
	Timestamp = Computed(func(v *View) string { return v.timestamp })
)

// Literal is fixed text.
func Literal(text string) Field {
	fixed := []byte(text)
	return Field{raw: func(*View) []byte { return fixed }}
}

// Header is a header's first value.
func Header(name string) Field {
	return Field{text: func(v *View) string { return v.Header.Get(name) }, header: name}
}

// Item is a scheme's timestamp when that is in the signature's own header, after prefix.
// With no prefix, it is the header's first item.
func Item(prefix string) Field { return Field{text: Timestamp.text, isItem: true, item: prefix} }

// Query is a parameter's first value.
func Query(name string) Field {
	return Field{text: func(v *View) string { return v.Query().Get(name) }, query: name}
}

// JSON is the first of the dotted paths that leads to a string, number or boolean.
func JSON(paths ...string) Field {
	return Field{paths: paths, path: paths[0], text: func(v *View) string {
		for _, path := range paths {
			if text := v.JSON(path); text != "" {
				return text
			}
		}
		return ""
	}, edit: func(v *View, text string) edit { return editJSON(v.Value(paths[0]), text) }}
}

// editJSON lets a number stay a number.
func editJSON(value jsonpick.Value, text string) edit {
	if _, err := strconv.ParseUint(text, 10, 64); err == nil && len(value) > 0 && value[0] != '"' {
		return edit{value, text}
	}
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 is replaced
	return edit{value, string(quoted)}
}

// outerJSON is like JSON for a provider with a Wrapping: it reads the body and not what that wraps.
func outerJSON(path string) Field {
	outer := newLayout(JSON(path))
	outer.picker.Strict = true
	find := func(v *View) jsonpick.Value { return (&View{layout: outer, document: v.Body}).Value(path) }
	return Field{
		text: func(v *View) string { return find(v).Text() },
		edit: func(v *View, text string) edit { return editJSON(find(v), text) },
	}
}

// RawJSON is the exact text of the value at path.
func RawJSON(path string) Field {
	return Field{paths: []string{path}, raw: func(v *View) []byte { return v.Value(path) }}
}

// Without is the JSON document less one member, such as a count of attempts.
func Without(path string) Field {
	return Field{raw: func(v *View) []byte {
		if rest, err := sjson.DeleteBytes(v.Document(), path); err == nil {
			return rest
		}
		return v.Document()
	}}
}

// Form is a field of a URL-encoded body.
func Form(name string) Field {
	return Field{text: func(v *View) string { return v.Form().Get(name) }, edit: func(v *View, text string) edit {
		return edit{lastURLEncoded(v.Body, name), url.QueryEscape(text)}
	}}
}

// maskValue is the body with one value in it made constant, such as the time of each attempt.
func maskValue(volatileField Field) Field {
	return Field{paths: volatileField.paths, raw: func(v *View) []byte {
		if rest := volatileField.replace(v, "0"); rest != nil {
			return rest
		}
		return v.Body
	}}
}

// Computed is whatever read makes of the request. Paths lists the JSON that it asks for.
func Computed(read func(*View) string, paths ...string) Field { return Field{text: read, paths: paths} }

// computedBytes is like Computed for a value that may be large.
func computedBytes(read func(*View) []byte) Field { return Field{raw: read} }

// computedFromURL is a value that is made from the URL as the provider called it.
func computedFromURL(read func(*View) []byte) Field { return Field{raw: read, readsURL: true} }

func combineFields(fields []Field) Field {
	combined := Field{header: fields[0].header, path: fields[0].path, claim: fields[0].claim}
	for _, field := range fields {
		combined.paths = slices.Concat(combined.paths, field.paths)
	}
	return combined
}

// First is the first of the fields that is not empty.
func First(fields ...Field) Field {
	first := combineFields(fields)
	first.text = func(v *View) string {
		for _, field := range fields {
			if text := field.Text(v); text != "" {
				return text
			}
		}
		return ""
	}
	first.edit = func(v *View, text string) edit {
		for _, field := range fields {
			if field.edit != nil && field.Text(v) != "" {
				return field.edit(v, text)
			}
		}
		return edit{}
	}
	return first
}

// Join is the fields with separator between them, or empty if the first is.
func Join(separator string, fields ...Field) Field {
	joined := combineFields(fields)
	joined.text = func(v *View) string {
		if texts := readTexts(fields, v); texts[0] != "" {
			return strings.Join(texts, separator)
		}
		return ""
	}
	return joined
}

// joinDotted is those of the fields that are not empty with dots between them, such as a type and its subtype.
func joinDotted(fields ...Field) Field {
	dotted := combineFields(fields)
	dotted.text = func(v *View) string {
		return strings.Join(slices.DeleteFunc(readTexts(fields, v), func(text string) bool { return text == "" }), ".")
	}
	return dotted
}

// When is value if condition is not empty, and otherwise empty.
func When(condition, value Field) Field {
	return Field{paths: slices.Concat(condition.paths, value.paths), raw: func(v *View) []byte {
		if len(condition.Bytes(v)) == 0 {
			return nil
		}
		return value.Bytes(v)
	}}
}

// mapField is the result of transform for the value of field.
func mapField(field Field, transform func(value string) string) Field {
	return Field{paths: field.paths, text: func(v *View) string { return transform(field.Text(v)) }}
}

func readTexts(fields []Field, v *View) []string {
	all := make([]string, len(fields))
	for i, field := range fields {
		all[i] = field.Text(v)
	}
	return all
}

// jsonFields is one field for each path.
func jsonFields(paths ...string) (fields []Field) {
	for _, path := range paths {
		fields = append(fields, JSON(path))
	}
	return fields
}
