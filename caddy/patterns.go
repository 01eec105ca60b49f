package posterncaddy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/runenames"
)

// maxTypeLength is the length in bytes of the longest event type that intake accepts.
const maxTypeLength = 255

// typePatternRule refuses a pattern that no event type can match. In `events`, it would filter every event.
func typePatternRule(option string, patterns []string) rule {
	return newListRule(option, patterns, func(pattern string) string {
		switch {
		case pattern == "" || strings.ContainsAny(pattern, ",;") || strings.HasPrefix(pattern, "[") ||
			strings.Count(pattern, "[") != strings.Count(pattern, "]"):
			return "separate event types with spaces alone"
		case strings.ContainsAny(pattern, `{}|\^?`) || strings.HasSuffix(pattern, "$") || strings.HasPrefix(pattern, "!"):
			return "only * is a wildcard, and placeholders are not expanded; list each type, separated by spaces"
		case len(strings.ReplaceAll(pattern, "*", "")) > maxTypeLength:
			return fmt.Sprintf("no event type is longer than %d bytes", maxTypeLength)
		default:
			return explainPastedCharacter(pattern)
		}
	})
}

func jsonPathRule(option string, paths []string) rule {
	return newListRule(option, paths, func(path string) string {
		if slices.Contains(strings.Split(path, "."), "") || strings.ContainsAny(path, "$[]*,/") {
			return "write each path with dots, such as data.object.customer"
		}
		return explainPastedCharacter(path)
	})
}

// newListRule is broken by the first of values for which findMistake returns a message.
func newListRule(option string, values []string, findMistake func(string) string) rule {
	for _, value := range values {
		if mistake := findMistake(value); mistake != "" {
			return rule{option, true, fmt.Sprintf("%s (%+q cannot match)", mistake, value)}
		}
	}
	return rule{}
}

// explainPastedCharacter names the first character that a word processor or
// a web page has put in text, or returns "". Letters of any script are allowed.
func explainPastedCharacter(text string) string {
	if strings.TrimSpace(text) != text {
		return "remove the space at its start or end"
	}
	for _, r := range text {
		isQuote := unicode.Is(unicode.Quotation_Mark, r) || r == '`' || r == '´'
		isTypographic := r > unicode.MaxASCII &&
			(unicode.In(r, unicode.Dash, unicode.Zs) || strings.ContainsRune("…∗＊．，、", r))
		if isQuote || isTypographic || !unicode.IsGraphic(r) {
			return fmt.Sprintf(
				"it contains %U %s; type it again in plain characters, without quotes",
				r,
				runenames.Name(r),
			)
		}
	}
	return ""
}
