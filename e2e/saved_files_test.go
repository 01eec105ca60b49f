package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSendPostsOnlyTheBodyOfASavedFile(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	const headers = "Content-Type: application/json\n\n"

	for i, prefix := range []string{
		"### A paid invoice\nPOST /hook HTTP/1.1\n" + headers,
		"POST http://localhost:3000/hook\n" + headers,
		headers,
		"\ufeff",
	} {
		e := newEvent(fmt.Sprint("evt_", i))
		file := writeFile(t, t.TempDir(), "event.http", prefix+string(e.body()))
		s.postern("send", s.URL(hookPath), "--file", file, "--secret-env", string(mainSecret))
		assert.Equal(t, e.body(), app.expect(e).body, prefix)
	}
}

func TestVerifyNeverVouchesForAnExportedRequest(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	// Export removes Stripe's signature. Mailgun's stays in the body, and does not cover the event.
	for provider, eventType := range map[string]string{"stripe": "invoice.paid", "mailgun": "delivered"} {
		s := startServer(t, block("postern "+hookPath+" "+provider, mainSecret.option(), app.target()))
		flags := []string{"--provider", provider, "--secret-env", string(mainSecret)}
		s.postern(append([]string{"send", s.URL(hookPath), "--id", "evt_1", "--type", eventType}, flags...)...)
		exported := s.postern("export", "evt_1")
		head, body, _ := strings.Cut(exported, "\r\n\r\n")
		edited := head + "\r\n\r\n" + strings.ReplaceAll(body, eventType, strings.ToUpper(eventType))
		require.NotEqual(t, exported, edited)

		for _, content := range []string{exported, edited} {
			file := writeFile(t, t.TempDir(), "event.http", content)
			output := s.posternFails(append([]string{"verify", file}, flags...)...)
			assert.Regexp(t, `^unverifiable: .*no provider signature to check.*\n$`, output.Stdout, provider)
			output = s.posternFails("verify", file, "--json")
			assert.Equal(t, diagnosis{Cause: "exported"}, decodeJSON[diagnosis](t, output.Stdout), provider)
		}
	}
}

func TestEverySecretOptionNamesAnInvisibleCharacter(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	value := mainSecret.value() + "\u200b"
	s.Env = append(s.Env, "PASTED="+value)
	file := writeFile(t, t.TempDir(), "secret", value+"\n")
	expectCause := func(err error, option string) {
		require.ErrorContains(t, err, "invisible character, U+200B", option)
		assert.NotContains(t, err.Error(), secretMark, option)
	}

	for _, site := range []string{
		endpointAt(hookPath, "secret "+value),
		endpointAt(hookPath, "secret {file."+file+"}"),
		endpointAt(hookPath, "secret {env.PASTED}"),
		endpointAt(hookPath, "secret {env.MAIN\u200b_SECRET}"),
		endpoint("to localhost:1", "api_key {env.PASTED}"),
		endpoint(block("target other", "to localhost:1", "sign_with {env.PASTED}")),
		block("postern "+hookPath+" whatsapp", mainSecret.option(), "verify_token {env.PASTED}"),
	} {
		expectCause(s.validate(site), site)
	}
	for _, option := range []string{"encrypt", "notify", "heartbeat", "store postgres"} {
		expectCause(s.withGlobal(option+" {env.PASTED}").validate(endpoint()), option)
	}

	r := newEvent("evt_1").request()
	for _, command := range [][]string{
		{"verify", capture(t, r, r.body), "--secret-file", file},
		{"send", s.URL(hookPath), "--secret-env", "PASTED"},
		{"check", s.URL(hookPath), "--secret-file", file},
	} {
		_, err := s.Postern(newTimeoutContext(t), command...)
		expectCause(err, command[0])
	}
}

func TestEnvFileWithAByteOrderMarkIsNamed(t *testing.T) {
	t.Parallel()
	s, directory := newServer(t), t.TempDir()
	config := writeFile(t, directory, "Caddyfile", s.config(endpointAt(hookPath, "secret {env.FIRST_VARIABLE}")))
	validateWith := func(prefix string) error {
		envFile := writeFile(t, directory, ".env", prefix+"FIRST_VARIABLE="+mainSecret.value()+"\r\n")
		_, err := s.Run(newTimeoutContext(t), "validate", "--config", config, "--envfile", envFile)
		return err
	}

	require.NoError(t, validateWith(""))
	assert.ErrorContains(t, validateWith("\ufeff"), "{env.FIRST_VARIABLE}: the env file begins with a byte order mark")
}

func TestEnvFileThatCaddyRejectsHasItsEncodingNamed(t *testing.T) {
	t.Parallel()
	s, directory := newServer(t), t.TempDir()
	config := writeFile(t, directory, "Caddyfile", s.config(endpointAt(hookPath, "secret {env.A}")))
	for content, expected := range map[string]string{
		"\ufeff# secrets\nA=b\n":        "the env file begins with a byte order mark",
		"\ufeffexport A=b\n":            "the env file begins with a byte order mark",
		"\xff\xfeA\x00=\x00b\x00\n\x00": "the env file is UTF-16",
		"\xfe\xff\x00A\x00=\x00b\x00\n": "the env file is UTF-16",
		"A\x00=\x00b\x00\n\x00":         "the env file is UTF-16",
	} {
		envFile := writeFile(t, directory, ".env", content)
		for _, command := range []string{"run", "validate"} {
			_, err := s.Run(newTimeoutContext(t), command, "--config", config, "--envfile", envFile)

			assert.ErrorContains(t, err, expected, "%s with %q", command, content)
		}
	}
}

func TestEmptySecretFileIsNamed(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for _, content := range []string{"", "\ufeff\r\n"} {
		file := writeFile(t, t.TempDir(), "secret", content)

		err := s.validate(endpointAt(hookPath, "secret {file."+file+"}"))

		require.ErrorContains(t, err, file+"}: the file is empty")
		assert.NotContains(t, err.Error(), "--envfile")
		assert.Contains(
			t,
			s.posternFails("send", s.URL(hookPath), "--secret-file", file).Stderr,
			file+": the file is empty",
		)
	}
}
