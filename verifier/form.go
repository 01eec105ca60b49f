package verifier

import (
	"bytes"
	"iter"
	"maps"
	"net/url"
	"regexp"
	"slices"
)

// The standard library's form readers copy each value. These return slices of
// the body, which lets a value be replaced in place and keeps large mail cheap.

// maxFormFields bounds the work on a form that has not been verified yet.
const maxFormFields = 10_000

// postedField is a field of a URL-encoded or multipart form. Of a repeated name the
// last counts, as in PHP, Rails and Django.
func postedField(name string) Field {
	find := func(v *View) []byte {
		switch mediaType, parameters := v.mediaType(); mediaType {
		case formMediaType:
			return lastURLEncoded(v.Body, name)
		case "multipart/form-data":
			if v.parts == nil {
				v.parts = multipartFields(v.Body, parameters["boundary"])
			}
			return v.parts[name]
		default:
			return nil
		}
	}
	return Field{raw: func(v *View) []byte {
		if !v.IsForm() {
			return find(v)
		}
		decoded, _ := url.QueryUnescape(string(find(v))) // a bad escape leaves it empty
		return []byte(decoded)
	}, edit: func(v *View, text string) edit {
		if v.IsForm() {
			text = url.QueryEscape(text)
		}
		return edit{find(v), text}
	}}
}

// sortedFormField is each of a URL-encoded form's values after its name, in order.
// With distinct, a value that a name repeats counts once.
func sortedFormField(distinct bool) Field {
	return Field{raw: func(v *View) []byte {
		if v.sortedForm == nil && v.IsForm() {
			v.sortedForm = make([]byte, 0, len(v.Body))
			for name, value := range sortPairs(v.Form(), distinct) {
				v.sortedForm = append(append(v.sortedForm, name...), value...)
			}
		}
		return v.sortedForm
	}}
}

// sortPairs yields the pairs by name, and then by value.
func sortPairs(pairs url.Values, distinct bool) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			values := slices.Sorted(slices.Values(pairs[name]))
			if distinct {
				values = slices.Compact(values)
			}
			for _, value := range values {
				if !yield(name, value) {
					return
				}
			}
		}
	}
}

// requireForm is a Screen for a signature over a form's fields. It refuses a body that has anything else.
func requireForm(v *View) *Refusal {
	if len(v.Body) == 0 {
		return nil
	}
	// A pair that cannot be parsed would be left out of what is signed.
	v.Form()
	if !v.IsForm() || v.formErr != nil {
		return newRefusal(SignatureMismatch, "the body is not a valid form")
	}
	return nil
}

// lastURLEncoded returns a field's value as it is written, or nil.
func lastURLEncoded(body []byte, name string) []byte {
	prefix := []byte("&" + name + "=")
	start := bytes.LastIndex(body, prefix)
	if start < 0 && !bytes.HasPrefix(body, prefix[1:]) {
		return nil
	}
	value, _, _ := bytes.Cut(body[start+len(prefix):], []byte("&"))
	return value
}

var partName = regexp.MustCompile(`(?im)^content-disposition: *form-data; *name="?([^";\r\n]+)`)

// multipartFields returns each field's last value.
func multipartFields(body []byte, boundary string) map[string][]byte {
	const maxPartHeader = 256
	fields, delimiter := map[string][]byte{}, []byte("\r\n--"+boundary)
	for range maxFormFields {
		part, rest, found := bytes.Cut(body, delimiter)
		if !found {
			break
		}
		header, value, _ := bytes.Cut(part, []byte("\r\n\r\n"))
		if name := partName.FindSubmatch(header[:min(len(header), maxPartHeader)]); name != nil {
			fields[string(name[1])] = value
		}
		body = rest
	}
	return fields
}
