package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v87/webhook"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func gzipped(t *testing.T, plain []byte) []byte {
	t.Helper()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(plain)
	require.NoError(t, errors.Join(err, writer.Close()))
	return compressed.Bytes()
}

func TestGzipReachesTheAppAsSentAndSignedTheSameWay(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "max_body 1MiB")
	for _, overPlain := range []bool{true, false} {
		e := newEvent(fmt.Sprint("evt_", overPlain))
		compressed := gzipped(t, e.body())
		signed := map[bool][]byte{true: e.body(), false: compressed}[overPlain]
		r := signedRequest(signed).withHeader("Content-Encoding", "GZip")
		r.body = compressed

		s.expect(accepted, r)

		d := app.expectBody(r)
		assert.Equal(
			t,
			[]string{e.id, "GZip"},
			[]string{d.Header.Get("Postern-Event-Id"), d.Header.Get("Content-Encoding")},
		)
		require.NoError(t, webhook.ValidatePayload(signed, d.Header.Get(signatureHeader), mainSecret.value()))
		s.expect(duplicate, e.request().withHeader("Content-Encoding", "UTF-8"))
		s.expect("401 signature_mismatch", r.signedBy(otherSecret))
	}
	s.expect("413 too_large", signedRequest(gzipped(t, make([]byte, 1<<20+1))).withHeader("Content-Encoding", "gzip"))
}

func TestLargeMailAndPushesPass(t *testing.T) {
	t.Parallel()
	padded := func(size int) request { return postJSON(`{"pad":"` + strings.Repeat("x", size) + `"}`) }
	now := unixText(time.Now())
	for provider, r := range map[string]request{
		"postmark": padded(48<<20).withHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("user:password"))),
		"gitlab":   padded(25_000_000).withHeader("X-Gitlab-Token", "user:password"),
		"mailgun":  postForm("body-mime=" + strings.Repeat("%3D", 10<<20) + "&token=t&timestamp=" + now + "&signature=" + hexMACBy("user:password", now+"t")),
	} {
		s, app := startProviderWith(t, provider, "user:password")
		s.expect(accepted, r)
		// Mailgun's time and signature are renewed if this has been slow.
		unrenewed, _, _ := bytes.Cut(r.body, []byte("&timestamp="))
		assert.True(t, bytes.HasPrefix(app.next().body, unrenewed), provider)
		s.Kill()
	}
}

func TestSecretFileMayBeSavedByWindows(t *testing.T) {
	t.Parallel()
	for name, encoding := range map[string]encoding.Encoding{
		"UTF-8":    unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		saved, err := encoding.NewEncoder().String(mainSecret.value() + "\r\n")
		require.NoError(t, err)
		s, _ := startProviderWith(t, "stripe", saved)
		s.accept(newEvent("evt_1"))
		assert.Contains(
			t,
			s.postern("send", s.URL(hookPath), "--secret-file", writeFile(t, t.TempDir(), "secret", saved)),
			accepted,
			name,
		)
	}
}
