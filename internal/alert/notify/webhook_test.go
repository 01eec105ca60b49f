package notify

import (
	"io"
	"mime"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

type capturedRequest struct {
	header http.Header
	body   string
}

// captureRequest sends message to a local server, at the URL that has prefix before its scheme and ends in suffix.
func captureRequest(t *testing.T, prefix, suffix string, message Message) capturedRequest {
	requests := make(chan capturedRequest, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		requests <- capturedRequest{r.Header, string(body)}
	}))
	defer server.Close()
	destination, err := New("notify", prefix+server.URL+suffix)
	require.NoError(t, err)
	require.NoError(t, destination.Send(t.Context(), message))
	return <-requests
}

func TestDetectFormat(t *testing.T) {
	for address, expected := range map[string]string{
		"https://hooks.slack.com/services/T/B/x":                             "json",
		"https://chat.example.com/hooks/x":                                   "json",
		"https://chat.googleapis.com/v1/spaces/x/messages":                   "googlechat",
		"https://discord.com/api/webhooks/1/x":                               "discord",
		"https://canary.discordapp.com/api/webhooks/1/x":                     "discord",
		"https://notdiscord.com/api/webhooks/1/x":                            "json",
		"https://prod-1.westus.logic.azure.com:443/workflows/x":              "teams",
		"https://x.00.environment.api.powerplatform.com:443/powerautomate/x": "teams",
		"https://logic.azure.com.example.com/x":                              "json",
		"https://NTFY.sh/x":                                                  "ntfy",
		"https://ntfy.example.com/x":                                         "ntfy",
		"https://events.pagerduty.com/v2/enqueue":                            "pagerduty",
		"https://events.eu.pagerduty.com/v2/enqueue":                         "pagerduty",
		"https://events.pagerduty.com/integration/x/enqueue":                 "json",
	} {
		parsed, err := url.Parse(address)
		require.NoError(t, err)
		assert.Equal(t, expected, detectFormat(parsed), address)
	}
}

func TestQuotedTextHasNoMentionOrLink(t *testing.T) {
	message := Message{Text: "<!channel> @everyone [x](https://a.example) www.a.example\r\nBcc: x"}
	text := gjson.Get(captureRequest(t, "", "", message).body, "text").Str
	assert.Contains(t, text, "everyone")
	assert.NotRegexp(t, `[<@\r\n]|://|\]\(|www\.`, text)
}

func TestALongMessageFitsEachServiceAndKeepsItsCommand(t *testing.T) {
	for _, filler := range []string{"é", "💳", `"`, "\x00", "\xff"} {
		long := strings.Repeat(filler, 50000)
		message := Message{AlertID: long, State: Open, Title: long, Text: "Start " + long + " Run `status`."}
		assertFits := func(text string, maxBytes int) {
			t.Helper()
			assert.LessOrEqual(t, len(text), maxBytes)
			assert.True(t, utf8.ValidString(text))
			assert.Regexp(t, "^Start .*….* Run `status`.$", text)
		}

		assertFits(gjson.Get(captureRequest(t, "", "", message).body, "text").Str, 4000)
		assertFits(gjson.Get(captureRequest(t, "discord+", "", message).body, "content").Str, 2000)

		teams := captureRequest(t, "teams+", "", message).body
		assert.Less(t, len(teams), 28000)
		assertFits(gjson.Get(teams, "attachments.0.content.body.0.text").Str, 28000)

		pagerDuty := captureRequest(t, "pagerduty+", "?routing_key=key", message).body
		assertFits(gjson.Get(pagerDuty, "payload.summary").Str, 1024)
		assert.LessOrEqual(t, len(gjson.Get(pagerDuty, "dedup_key").Str), 255)

		ntfy := captureRequest(t, "ntfy+", "/topic", message)
		assertFits(ntfy.body, 4095)
		title, err := new(mime.WordDecoder).DecodeHeader(ntfy.header.Get("X-Title"))
		require.NoError(t, err)
		assert.Contains(t, title, "…")
		assert.LessOrEqual(t, len(title), 1000)
	}
}

func TestNtfyKeepsTheOperatorsParameters(t *testing.T) {
	message := Message{State: Open, Title: "Title", Text: "Title. Text."}

	request := captureRequest(t, "ntfy+", "/topic?title=Shop&p=5", message)
	assert.NotContains(t, request.header, "X-Title")
	assert.NotContains(t, request.header, "X-Priority")
	assert.Equal(t, message.Text, request.body)

	request = captureRequest(t, "ntfy+", "/topic?tpl=yes&m={{.text}}", message)
	assert.Equal(t, message.Text, gjson.Get(request.body, "text").Str)
}
