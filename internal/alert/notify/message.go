package notify

import (
	"strings"

	"github.com/caddy-postern/postern/internal/plaintext"
)

// The states of a message.
const (
	Open     = "open"
	Resolved = "resolved"
)

const (
	// maxTextBytes fits ntfy (under 4,096 bytes), Slack (4,000 characters advised), Mattermost (16,383 characters),
	// Google Chat (32,000 bytes) and Teams (28 KB). Discord and PagerDuty have lower limits of their own.
	maxTextBytes = 4000
	// maxTitleBytes fits ntfy, which refuses a title over 1 KB.
	maxTitleBytes = 250
)

// A Message says that a problem is open, or is resolved.
type Message struct {
	// AlertID is the same in every message about one occurrence of a problem, whichever node sends it.
	AlertID string
	// Host is the name of the node that sends the message.
	Host string

	Kind     string
	State    string
	Endpoint string
	Target   string
	Count    int
	// Title is one line, and Text the whole message.
	Title string
	Text  string
}

// markupEscaper disables what chat services would parse as a mention or a link,
// since an error's text can quote an app or a sender.
var markupEscaper = strings.NewReplacer(
	"<", "‹", ">", "›", "@", "＠", "://", ":\u200b//", "](", "] (", "www.", "www\u200b.",
)

// sanitizeMessage makes the free-text fields single lines of valid UTF-8, with no markup and a bounded size.
func sanitizeMessage(message Message) Message {
	message.Host = plaintext.Line(message.Host)
	message.Title = truncateMiddle(markupEscaper.Replace(plaintext.Line(message.Title)), maxTitleBytes)
	message.Text = truncateMiddle(markupEscaper.Replace(plaintext.Line(message.Text)), maxTextBytes)
	return message
}

// truncateMiddle limits text to maxBytes, and so also to that many characters.
// It keeps the start, which names the problem, and the end, which names the command to run.
func truncateMiddle(text string, maxBytes int) string {
	const ellipsis = "…"
	if len(text) <= maxBytes {
		return text
	}
	suffixBytes := maxBytes / 4
	prefixBytes := maxBytes - suffixBytes - len(ellipsis)
	prefix := strings.ToValidUTF8(text[:prefixBytes], "")
	suffix := strings.ToValidUTF8(text[len(text)-suffixBytes:], "")
	return prefix + ellipsis + suffix
}
