package verifier

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"encoding/xml"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

// asArray reads an array, a single object and one object to a line all as an array.
var asArray = Wrapping{NormalizesBatch: true, Open: func(v *View) []byte {
	body := bytes.TrimSpace(jsonpick.TrimBOM(v.Body))
	if bytes.HasPrefix(body, []byte("[")) {
		return body
	}
	array := []byte("[")
	decoder := jsontext.NewDecoder(
		bytes.NewBuffer(body),
		jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true),
	)
	for {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return append(bytes.TrimSuffix(array, []byte(",")), ']')
		} else if err != nil {
			return nil
		}
		array = append(append(array, value...), ',')
	}
}}

const payloadField = "payload"

// inPayloadField reads the JSON in a body of the form payload=<JSON>, and any other body as it is.
var inPayloadField = Wrapping{Open: func(v *View) []byte {
	if hasPayloadField(v) {
		return Form(payloadField).Bytes(v)
	}
	return v.Body
}}

// hasPayloadField tests the body, which is signed, and ignores the Content-Type, which is not.
func hasPayloadField(v *View) bool {
	return bytes.HasPrefix(v.Body, []byte(payloadField+"="))
}

// setForm makes a sample a URL-encoded form.
func setForm(request *Request, form url.Values) {
	request.Header.Set("Content-Type", formMediaType)
	request.Body = []byte(form.Encode())
}

// maxXML is how much of a document is read. What identifies an event comes early, and the parser is slow.
const maxXML = 64 << 10

// flattenXML returns a JSON object with the text of the outermost element
// of each of the names, and with the name of the root as "root".
func flattenXML(document []byte, names ...string) []byte {
	decoder := xml.NewDecoder(bytes.NewReader(document[:min(len(document), maxXML)]))
	texts, depths := map[string]string{}, map[string]int{}
	var open []string
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		switch token := token.(type) {
		case xml.StartElement:
			open = append(open, token.Name.Local)
			if len(open) == 1 {
				texts["root"] = token.Name.Local
			}
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			if len(open) == 0 {
				continue
			}
			name, text := open[len(open)-1], strings.TrimSpace(string(token))
			if text != "" && slices.Contains(names, name) && (texts[name] == "" || len(open) < depths[name]) {
				texts[name], depths[name] = text, len(open)
			}
		}
	}
	flat, _ := json.Marshal(texts) // strings always encode
	return flat
}
