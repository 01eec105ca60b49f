package textsearch

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// connectors holds the punctuation that extends a value on each side, provided that a word character lies beyond it.
// So the dot in ann@example.com.au extends the address, and the one that ends a sentence does not.
type connectors struct{ left, right string }

const (
	domainConnectors = ".-@\u2010\u2011"
	wordConnectors   = domainConnectors + "+'’"
	// localPartConnectors omits = / ? and |, which RFC 5322 allows but which usually precede an address.
	localPartConnectors = wordConnectors + "!#$%&*^~"
)

// selectConnectors returns the connectors for the kind of value that text is.
func selectConnectors(text string) connectors {
	if strings.Index(text, "@") > 0 {
		return connectors{left: localPartConnectors, right: domainConnectors}
	}
	// A slash delimits cus_12 in /customers/cus_12/sources, but extends INV/2027/1 to INV/2027/1/2.
	punctuation := wordConnectors
	for _, separator := range []string{"/", ":"} {
		if strings.Contains(text, separator) {
			punctuation += separator
		}
	}
	return connectors{left: punctuation, right: punctuation}
}

// isDelimited reports whether an occurrence between before and after is a whole value.
func (c connectors) isDelimited(before, after []byte) bool {
	previous, _ := utf8.DecodeLastRune(bytes.TrimRightFunc(before, matchConnector(c.left)))
	next, _ := utf8.DecodeRune(bytes.TrimLeftFunc(after, matchConnector(c.right)))
	return !isWordCharacter(previous) && !isWordCharacter(next)
}

// matchConnector returns a predicate for punctuation and for format characters, such as a zero-width joiner.
func matchConnector(punctuation string) func(rune) bool {
	return func(r rune) bool { return strings.ContainsRune(punctuation, r) || unicode.Is(unicode.Cf, r) }
}

func isWordCharacter(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark, unicode.Pc)
}
