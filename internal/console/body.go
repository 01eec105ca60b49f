package console

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/plaintext"
)

// maxShownBody is how much of a body a page holds. The download has it all.
const maxShownBody = 64 << 10

// A shownBody is a body as people can read it.
type shownBody struct {
	Text string
	// Changed says what was done to it, and Cut whether there is more.
	Changed string
	Cut     bool
}

func showBody(message *event.Message) (shown shownBody) {
	body := message.Plain()
	if indented, isJSON := indent(body); isJSON {
		body, shown.Changed = indented, "Indented for reading"
	} else if strings.HasPrefix(strings.ToLower(message.Header.Get("Content-Type")), "application/x-www-form-urlencoded") {
		body, shown.Changed = decodeForm(body), "Decoded for reading"
	}
	end := min(len(body), maxShownBody)
	for end < len(body) && end > maxShownBody-utf8.UTFMax && !utf8.RuneStart(body[end]) {
		end--
	}
	shown.Text, shown.Cut = string(body[:end]), end < len(body)
	return shown
}

// maxIndents is the deepest nesting that is indented. Thousands of levels would take gigabytes.
const maxIndents = 64

// indent stops once it has more than can be shown.
func indent(body []byte) (indented []byte, isJSON bool) {
	body = bytes.TrimPrefix(bytes.TrimSpace(body), []byte("\ufeff"))
	if !bytes.HasPrefix(body, []byte("{")) && !bytes.HasPrefix(body, []byte("[")) {
		return nil, false
	}
	var text bytes.Buffer
	from := jsontext.NewDecoder(bytes.NewReader(body), jsontext.AllowDuplicateNames(true))
	to := jsontext.NewEncoder(&text, jsontext.AllowDuplicateNames(true), jsontext.WithIndent("  "))
	for text.Len() <= maxShownBody {
		token, err := from.ReadToken()
		if err == nil {
			err = to.WriteToken(token)
		}
		if err != nil || from.StackDepth() > maxIndents {
			return bytes.TrimSpace(text.Bytes()), errors.Is(err, io.EOF)
		}
	}
	return text.Bytes(), true
}

// decodeForm gives each field a line, in their order. What cannot be decoded stays as it is.
func decodeForm(body []byte) (text []byte) {
	decode := func(encoded string) string {
		decoded, _ := url.QueryUnescape(encoded)
		return cmp.Or(decoded, encoded)
	}
	for field := range strings.SplitSeq(string(body), "&") {
		name, value, _ := strings.Cut(field, "=")
		value = decode(value)
		if indented, isJSON := indent([]byte(value)); isJSON {
			value = string(indented)
		}
		if text = fmt.Appendf(
			text,
			"%s = %s\n",
			plaintext.Line(decode(name)),
			strings.ReplaceAll(value, "\n", "\n  "),
		); len(
			text,
		) > maxShownBody {
			break
		}
	}
	return bytes.TrimSuffix(text, []byte("\n"))
}
