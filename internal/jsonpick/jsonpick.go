// Package jsonpick takes a few values out of a JSON document in one validating
// pass, without decoding the rest.
package jsonpick

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Value is the raw text of one JSON value. It points into the document.
type Value []byte

// Text returns a string's content, or a number or boolean as written. Null,
// objects, arrays and absent values give "". Bytes that are not UTF-8 are kept
// and not replaced, so that different IDs stay different.
func (v Value) Text() string {
	switch jsontext.Value(v).Kind() {
	case '"':
		text, err := jsontext.AppendUnquote(nil, v)
		if err != nil {
			text = escape.ReplaceAllFunc(v[1:len(v)-1], unescape)
		}
		return string(text)
	case '0', 't', 'f':
		return string(v)
	default:
		return ""
	}
}

// escape matches a surrogate pair, or any other single escape.
var escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.`)

// unescape writes half a surrogate pair as the three bytes that WTF-8 gives it.
func unescape(escaped []byte) []byte {
	text, err := jsontext.AppendUnquote(nil, slices.Concat([]byte(`"`), escaped, []byte(`"`)))
	if err != nil {
		half, _ := strconv.ParseUint(string(escaped[2:]), 16, 16)
		return []byte{0xed, 0x80 | byte(half>>6&0x3f), 0x80 | byte(half&0x3f)}
	}
	return text
}

// Elements yields those of an array that Pick has returned, and nothing for any other value.
func (v Value) Elements(yield func(Value) bool) {
	reader := newReader(jsontext.NewDecoder(bytes.NewBuffer(v), lenient), v)
	if token, err := reader.ReadToken(); err != nil || token.Kind() != '[' {
		return
	}
	for reader.PeekKind() != ']' {
		element, err := reader.readValue()
		if err != nil || !yield(element) {
			return
		}
	}
}

// Members yields the name and value of each member of an object that Pick has
// accepted, repeated ones included, and nothing for any other value.
func (v Value) Members(yield func(string, Value) bool) {
	reader := newReader(jsontext.NewDecoder(bytes.NewBuffer(v), lenient), v)
	if token, err := reader.ReadToken(); err != nil || token.Kind() != '{' {
		return
	}
	for reader.PeekKind() != '}' {
		token, err := reader.ReadToken()
		if err != nil {
			return
		}
		name := token.String()
		value, err := reader.readValue()
		if err != nil || !yield(name, value) {
			return
		}
	}
}

// lenient accepts what apps' own parsers do.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Root is the path of the whole document.
const Root = "."

// A Picker finds a fixed set of paths. A path is member names and array
// positions joined by dots, such as "data.object.lines.0.id". Once its paths
// are added, it is safe for concurrent use.
type Picker struct {
	// Strict refuses a document in which a wanted member is repeated, even in
	// another letter case, since parsers disagree on which one counts.
	Strict bool

	root  node
	slots int
}

// A Slot is the place of one path's value in the result of Pick.
type Slot int

type node struct {
	children map[string]*node
	wanted   bool
	slot     Slot
}

// Add makes the picker find path.
func (p *Picker) Add(path string) Slot {
	at := &p.root
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		if at.children == nil {
			at.children = map[string]*node{}
		}
		if at.children[name] == nil {
			at.children[name] = &node{}
		}
		at = at.children[name]
	}
	if !at.wanted {
		at.wanted, at.slot = true, Slot(p.slots)
		p.slots++
	}
	return at.slot
}

// TrimBOM drops the byte order mark that .NET and PowerShell put before JSON.
func TrimBOM(document []byte) []byte { return bytes.TrimPrefix(document, []byte("\ufeff")) }

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Pick returns the value of each path by its slot; absent ones are nil. Of a
// repeated member the last counts, and repeated objects merge, as in Go. Nesting past
// 10,000 levels is an error. Errors give a position and never quote the document.
func (p *Picker) Pick(document []byte) ([]Value, error) {
	document = TrimBOM(document)
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	// A bytes.Buffer is read in place.
	decoder.Reset(bytes.NewBuffer(document), lenient)

	scan := scan{strict: p.Strict, decoder: newReader(decoder, document), values: make([]Value, p.slots)}
	if err := scan.value(&p.root); errors.Is(err, errAmbiguous) {
		return nil, err
	} else if err != nil {
		offset := decoder.InputOffset()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			offset = syntax.ByteOffset
		}
		return nil, fmt.Errorf("invalid or too deeply nested JSON at byte %d", offset)
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the JSON document")
	}
	return scan.values, nil
}

var errAmbiguous = errors.New("a signed JSON member is repeated")

type scan struct {
	strict  bool
	decoder reader
	values  []Value
}

func (s *scan) value(at *node) error {
	if at == nil {
		return s.decoder.skipValue()
	}
	start := s.decoder.InputOffset()
	var err error
	if kind := s.decoder.PeekKind(); at.children != nil && (kind == '{' || kind == '[') {
		err = s.members(at, kind)
	} else {
		err = s.decoder.skipValue()
	}
	if err == nil && at.wanted {
		s.values[at.slot] = s.decoder.valueSince(start)
	}
	return err
}

func (s *scan) members(at *node, kind jsontext.Kind) error {
	if _, err := s.decoder.ReadToken(); err != nil {
		return err
	}
	var seen []*node
	for position := 0; ; position++ {
		if next := s.decoder.PeekKind(); next == '}' || next == ']' {
			_, err := s.decoder.ReadToken()
			return err
		}
		var child *node
		if kind == '[' {
			child = at.children[strconv.Itoa(position)]
		} else if name, err := s.decoder.ReadValue(); err != nil {
			return err
		} else if child, err = s.child(at, name, &seen); err != nil {
			return err
		}
		if err := s.value(child); err != nil {
			return err
		}
	}
}

// child returns the node for a member's quoted name, or nil if no path goes through it.
func (s *scan) child(at *node, name []byte, seen *[]*node) (*node, error) {
	plain := name[1 : len(name)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		plain = []byte(Value(name).Text())
	}
	if s.strict {
		return at.onlyChild(string(plain), seen)
	}
	return at.children[string(plain)], nil
}

func (n *node) onlyChild(name string, seen *[]*node) (*node, error) {
	for wanted, child := range n.children {
		if !strings.EqualFold(name, wanted) {
			continue
		}
		if name != wanted || slices.Contains(*seen, child) {
			return nil, errAmbiguous
		}
		*seen = append(*seen, child)
		return child, nil
	}
	return nil, nil
}
