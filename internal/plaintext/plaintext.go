// Package plaintext makes a stranger's text safe to show.
package plaintext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line spells out whatever a terminal would obey or a reader would miss, such
// as escapes, line breaks and changes of direction.
func Line(text string) string { return escape(text, "") }

// Block is Line for text whose line ends and tabs belong to it.
func Block(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

// JSON does the same for an encoded JSON document, and keeps its meaning.
// Encoders leave all but the ASCII controls as they are.
func JSON(document string) string {
	return replace(document, "\n", func(r rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

// IndexInvisible returns the byte index of the first character that a reader cannot see, or cannot tell from an ASCII
// space. It returns -1 if there is none. Tabs and line ends do not count. The text must be valid UTF-8.
func IndexInvisible(text string) int {
	var previous rune
	for i, r := range text {
		isBlankGlyph := r > unicode.MaxASCII && unicode.In(r, unicode.Zs, unicode.Other_Default_Ignorable_Code_Point)
		isExpected := isVisible(r) || strings.ContainsRune("\t\r\n", r) ||
			isPartOfWord(previous, r, text[i+utf8.RuneLen(r):])
		if isBlankGlyph || !isExpected {
			return i
		}
		previous = r
	}
	return -1
}

func escape(text, allowed string) string {
	return replace(text, allowed, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func replace(text, allowed string, spell func(rune) string) string {
	var safe strings.Builder
	safe.Grow(len(text))
	var previous rune
	for i, r := range text {
		if isVisible(r) || strings.ContainsRune(allowed, r) || isPartOfWord(previous, r, text[i+utf8.RuneLen(r):]) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(spell(r))
		}
		previous = r
	}
	return safe.String()
}

// isVisible also takes the emoji that are newer than Go's tables.
func isVisible(r rune) bool { return unicode.IsGraphic(r) || (0x1f300 <= r && r <= 0x1faff) }

// isPartOfWord reports whether an invisible character is where its script needs it: a joiner within
// an emoji or a Persian or Indic word, or a direction mark beside right-to-left text. Between
// Latin letters, the same character would make two different IDs look alike.
func isPartOfWord(previous, r rune, rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest)
	joins := func(r rune) bool { return r >= 0x590 && r != utf8.RuneError && isVisible(r) }
	rightToLeft := func(r rune) bool { return unicode.IsLetter(r) && unicode.In(r, unicode.Arabic, unicode.Hebrew) }
	switch r {
	case '\u200c', '\u200d':
		return joins(previous) && (joins(next) || unicode.IsLetter(previous) || unicode.IsMark(previous))
	case '\u200e', '\u200f':
		return rightToLeft(previous) || rightToLeft(next)
	default:
		return false
	}
}
