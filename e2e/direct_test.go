package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// With one plain upstream, `to` does not go through reverse_proxy's handler.
func TestToSendsWhatReverseProxyWould(t *testing.T) {
	t.Parallel()
	forwarded := func(r request) request {
		r = r.withHeader(
			"X-Forwarded-For",
			"198.51.100.7",
		).withHeader(
			"X-Forwarded-Proto",
			"https",
		).withHeader(
			"X-Forwarded-Host",
			"shop.example",
		).withHeader(
			"Via",
			"1.1 edge",
		)
		r.header.Add("X-Forwarded-For", "203.0.113.9")
		return r
	}
	requests := []request{
		fromGitHub("plain", `{"a":1}`),
		fromGitHub("large", `{"a":"`+strings.Repeat("x", 100<<10)+`"}`),
		fromGitHub(
			"odd",
			`{"a":2}`,
		).at(
			hookPath+"/?a=%2f%zz;b=+&a",
		).withHeader(
			"User-Agent",
			"",
		).withHeader(
			"Alt-Svc",
			"clear",
		).
			withHeader(
				"Connection",
				"X-Note",
			).withHeader(
			"X-Note",
			"{http.request.host}",
		).withHeader(
			"Authorization",
			"Basic YTpi",
		),
		forwarded(fromGitHub("forwarded", `{"a":3}`)),
	}
	for name, setup := range map[string][2]string{
		"queued": {"", ""}, "behind a proxy": {block("servers", "trusted_proxies static 127.0.0.0/8"), ""}, "inline": {"", "inline"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, app := newServer(t), startApp(t)
			s.global = setup[0]
			s.start("respond ok")
			app.hold()
			var seen [2][]string
			for i, target := range []string{app.target(), block("deliver", app.proxy())} {
				s.reload(
					block(
						"postern "+hookPath+" github",
						fmt.Sprint("name n", i),
						mainSecret.option(),
						target,
						setup[1],
					),
				)
				for _, r := range requests {
					answered := s.sendAsync(r)
					d := app.next()
					d.answerWith(
						reply{
							status: http.StatusAccepted,
							header: http.Header{"X-Reply": {"a", "b"}, "Keep-Alive": {"timeout=5"}},
							body:   appBody,
						},
					)
					d.Header.Del("Postern-Endpoint")
					d.Header.Set("Cdn-Loop", strings.TrimSuffix(d.Header.Get("Cdn-Loop"), fmt.Sprint("n", i)))
					d.Header.Del("Postern-Received-At")
					seen[i] = append(
						seen[i],
						fmt.Sprint(
							d.Method,
							d.RequestURI,
							d.Proto,
							d.Host,
							d.Header,
							d.TransferEncoding,
							sha256.Sum256(d.body),
						),
					)
					if a := <-answered; setup[1] != "" {
						a.header.Del("Date")
						seen[i] = append(seen[i], fmt.Sprint(a.code, a.header, a.body))
					}
				}
			}
			assert.Equal(t, seen[1], seen[0])
		})
	}
}
