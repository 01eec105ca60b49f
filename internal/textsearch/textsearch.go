// Package textsearch finds a text in webhook bodies, as a substring or as a whole value. It ignores letter case and
// Unicode normalization, and decodes JSON escapes, URL encoding and HTML character references.
package textsearch

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"slices"
)

// A Matcher searches for one text. It is not safe for concurrent use.
type Matcher struct {
	// literal is the text with its ASCII letters in lower case.
	literal []byte
	// canonical is the text after decode and foldCase.
	canonical []byte
	// words are the text's runs of ASCII letters and digits, longest first. No encoder escapes
	// those, so a body that lacks one cannot match.
	words      [][]byte
	connectors connectors
	scratch    []byte
}

var asciiWord = regexp.MustCompile(`[a-z0-9]+`)

// New returns a matcher for text.
func New(text string) *Matcher {
	decoded := decode([]byte(text))
	words := asciiWord.FindAll(lowerASCII(nil, decoded), -1)
	slices.SortStableFunc(words, func(a, b []byte) int { return len(b) - len(a) })
	return &Matcher{
		literal:    lowerASCII(nil, []byte(text)),
		canonical:  foldCase(decoded),
		words:      words,
		connectors: selectConnectors(string(decoded)),
	}
}

// MatchSubstring reports whether body contains the text anywhere. The body must not be compressed.
func (m *Matcher) MatchSubstring(body []byte) bool {
	if !m.containsWords(body) {
		return false
	}
	if bytes.Contains(m.scratch, m.literal) || bytes.Contains(foldCase(decode(body)), m.canonical) {
		return true
	}
	return bytes.ContainsAny(body, "%+") && bytes.Contains(foldCase(decode(formEscapes.decode(body))), m.canonical)
}

// MatchWholeValue reports whether body has an occurrence of the text that does not continue a longer word, address or
// ID on either side. It implies MatchSubstring.
func (m *Matcher) MatchWholeValue(body []byte) bool {
	if !m.containsWords(body) {
		return false
	}
	// Only the fully decoded body shows the neighbouring characters: %2Eau continues a domain, and \n ends a word.
	if formBody.Match(body) {
		body = formEscapes.decode(body)
	}
	body = foldCase(decode(body))
	for start := 0; start < len(body); start++ {
		offset := bytes.Index(body[start:], m.canonical)
		if offset < 0 {
			return false
		}
		start += offset
		if m.connectors.isDelimited(body[:start], body[start+len(m.canonical):]) {
			return true
		}
	}
	return false
}

// containsWords is the prefilter that spares most bodies the decoding. It leaves body in m.scratch, in lower case.
func (m *Matcher) containsWords(body []byte) bool {
	m.scratch = lowerASCII(m.scratch, body)
	for _, word := range m.words {
		if !bytes.Contains(m.scratch, word) {
			return false
		}
	}
	return true
}

// lowerASCII works on eight bytes at a time, since it is most of a search's cost. It reuses into.
func lowerASCII(into, text []byte) []byte {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	into = append(append(into[:0], text...), make([]byte, 8)...)
	for rest := into; len(rest) >= 8; rest = rest[8:] {
		group := binary.LittleEndian.Uint64(rest)
		low := group &^ highBits
		// Each sum sets a byte's high bit: the first from A on, and the second past Z.
		capitals := (low + (0x80-'A')*ones) &^ (low + (0x7f-'Z')*ones) &^ group & highBits
		binary.LittleEndian.PutUint64(rest, group|capitals>>2)
	}
	return into[:len(text)]
}
