package sink

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/html"
)

const (
	// MaxExcerpt is how much of the app's reply is kept for the operator.
	MaxExcerpt = 2 << 10
	// ExcerptSource is how much of a reply to read for that. An error page's text can follow a long stylesheet.
	ExcerptSource = 128 << 10
)

// Excerpt returns the start of the app's reply, or of a web page's text. It says so if there was more.
func (r *Result) Excerpt() []byte {
	text, isComplete := r.Body, len(r.Body) == r.Size
	if strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "text/html") {
		if visible := extractPageText(text); len(visible) > 0 {
			text = visible
		}
	}
	if isComplete && len(text) <= MaxExcerpt {
		return text
	}
	end := min(len(text), MaxExcerpt)
	for end < len(text) && end > MaxExcerpt-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return fmt.Appendf(text[:end:end], "\n[Cut here. The reply had %s.]", humanize.IBytes(uint64(r.Size)))
}

var (
	hiddenElements = []string{"script", "style", "svg", "template"}
	inlineElements = []string{"a", "b", "code", "em", "i", "small", "span", "strong"}
)

// extractPageText returns what a browser would show, a line for each block, until it has more than an excerpt.
func extractPageText(page []byte) (text []byte) {
	var line []byte
	endLine := func() {
		if words := bytes.Fields(line); len(words) > 0 {
			text = append(append(text, bytes.Join(words, []byte(" "))...), '\n')
		}
		line = line[:0]
	}
	tokens := html.NewTokenizer(bytes.NewReader(page))
	hiddenBy := ""
	for kind := tokens.Next(); kind != html.ErrorToken && len(text) <= MaxExcerpt+1; kind = tokens.Next() {
		if kind == html.TextToken {
			if hiddenBy == "" {
				line = append(line, tokens.Text()...)
			}
			continue
		}
		tag, _ := tokens.TagName()
		switch name := string(tag); {
		case hiddenBy == "" && kind == html.StartTagToken && slices.Contains(hiddenElements, name):
			hiddenBy = name
		case hiddenBy == name:
			hiddenBy = ""
		}
		if !slices.Contains(inlineElements, string(tag)) {
			endLine()
		}
	}
	endLine()
	return bytes.TrimSuffix(text, []byte("\n"))
}
