package textsearch

import (
	"bytes"
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// An escapeSyntax is decoded in place, since a body need not be valid as a whole and one format may embed another.
type escapeSyntax struct {
	// markers holds the bytes that can begin an escape. Checking for them is faster than running pattern.
	markers  string
	pattern  *regexp.Regexp
	unescape func(escapes string) string
}

var (
	formEscapes    = escapeSyntax{"%+", regexp.MustCompile(`(?:%[[:xdigit:]]{2}|\+)+`), unescapeURL}
	percentEscapes = escapeSyntax{"%", regexp.MustCompile(`(?:%[[:xdigit:]]{2})+`), unescapeURL}
	htmlEscapes    = escapeSyntax{"&", regexp.MustCompile(`&#?\w+;`), html.UnescapeString}
	jsonEscapes    = escapeSyntax{`\`, regexp.MustCompile(`(?:\\u[[:xdigit:]]{4}|\\["\\/bfnrt])+`), unescapeJSON}
	// nestedJSONEscapes are those of a JSON document inside a JSON string. They exclude \n, \t and the like, which
	// may be a literal backslash before a name, as in CORP\tanya.
	nestedJSONEscapes = escapeSyntax{`\`, regexp.MustCompile(`(?:\\u[[:xdigit:]]{4}|\\["/])+`), unescapeJSON}
)

// formBody matches a body that has only the characters that form encoders emit. Only there is + known to be a space:
// elsewhere it may be part of an address, as in shop+ann@example.com.
var formBody = regexp.MustCompile(`^[\w%+.~*!'()\[\]&=,:/-]+\s*$`)

func (s escapeSyntax) decode(text []byte) []byte {
	if !bytes.ContainsAny(text, s.markers) {
		return text
	}
	return s.pattern.ReplaceAllFunc(text, func(escapes []byte) []byte { return []byte(s.unescape(string(escapes))) })
}

// decode returns text in NFC, with every escape decoded except a form's +.
func decode(text []byte) []byte {
	for _, syntax := range []escapeSyntax{jsonEscapes, percentEscapes, nestedJSONEscapes, htmlEscapes} {
		text = syntax.decode(text)
	}
	return norm.NFC.Bytes(text)
}

func unescapeJSON(escapes string) string {
	var text string
	_ = json.Unmarshal([]byte(`"`+escapes+`"`), &text) // the patterns match only valid escapes
	return text
}

func unescapeURL(escapes string) string {
	text, _ := url.QueryUnescape(escapes) // the patterns match only valid escapes
	return text
}

// foldCase maps each rune to the smallest one that is equal to it under [bytes.EqualFold].
func foldCase(text []byte) []byte {
	return bytes.Map(func(r rune) rune {
		smallest := r
		for variant := unicode.SimpleFold(r); variant != r; variant = unicode.SimpleFold(variant) {
			smallest = min(smallest, variant)
		}
		return smallest
	}, text)
}
