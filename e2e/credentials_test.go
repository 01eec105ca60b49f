package e2e

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTokensAndBasicCredentialsReachTheAppButNotTheStore(t *testing.T) {
	t.Parallel()
	const token, login = secretMark + "Token", "hooks:" + secretMark
	encoded := base64.StdEncoding.EncodeToString([]byte(login))
	for _, c := range []struct{ provider, secret, options, header, value string }{
		{"gitlab", token, "", "X-Gitlab-Token", token},
		{"telegram", token, "", "X-Telegram-Bot-Api-Secret-Token", token},
		{"chargebee", login, "", "Authorization", "Basic " + encoded},
		{"custom", token, lines("algorithm token", "header X-Shared-Word"), "X-Shared-Word", token},
	} {
		t.Run(c.provider, func(t *testing.T) {
			t.Parallel()
			app := newApp(t)
			s := startServer(t, providerEndpoint(t, c.provider, c.secret, c.options, app.target()))
			r := postJSON(`{"id":"event-1","text":"` + payloadMark + `"}`)
			s.expect("401 missing_header", r)
			s.expect("401 signature_mismatch", r.withHeader(c.header, "Basic d3Jvbmc6d3Jvbmc="))

			require.Equal(t, http.StatusOK, s.send(r.withHeader(c.header, c.value)).code)
			s.stop()

			require.NotEmpty(
				t,
				filesContaining(t, s.DataDir(), payloadMark),
				"the search must be able to see the event",
			)
			assert.Empty(t, filesContaining(t, s.DataDir(), secretMark))
			assert.Empty(t, filesContaining(t, s.DataDir(), encoded))
			assert.NotContains(t, s.Log.String(), encoded)
			app.start()
			s.restart()
			assert.Equal(t, c.value, app.expectBody(r).Header.Get(c.header))
		})
	}
}
