package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func (r request) onHost(host string) request {
	r.host = host
	return r
}

func TestUnsignedIDIsNewAtEachDestination(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := startApp(t)
		for mode, taken := range map[string]string{"": accepted, "inline": fromApp} {
			site := block("postern /hooks/* github", mainSecret.option(), app.target(), mode)
			s.load(site)
			r := fromGitHub("delivery"+mode, `{"ref":"main"}`).onHost("a.example")
			for _, r := range []request{
				r.at("/hooks/deploy"), r.at("/hooks/notify"), r.at("/hooks/deploy?site=2"), r.at("/hooks/deploy").onHost("b.example"),
				r.at("/hooks/example.com"), r.at("/hooks/example.org"),
			} {
				s.expect(taken, r)
				assert.Equal(t, r.host+r.path, func(d *delivery) string { return d.Host + d.RequestURI }(app.next()))
			}
			for _, path := range []string{"/hooks/deploy", "/hooks/notify", "/HOOKS/deploy/", "/index.php/hooks/notify.json", "/hooks/deploy?site=2"} {
				s.expect(duplicate, r.at(path).onHost("A.example:8443"))
			}
		}
	})
}

func TestCapturedStripeRequestIsADuplicateAnywhere(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := startApp(t)
		s.start(endpointAt("/stripe/webhook/*", mainSecret.option(), otherSecret.option(), app.target()))
		e := newEvent("evt_1")
		for path, under := range map[string]secret{"/stripe/webhook/a/": mainSecret, "/stripe/webhook/b/": otherSecret} {
			s.expect(accepted, e.request().signedBy(under).at(path))
			assert.Equal(t, path, app.expectSignedBy(under, e).RequestURI)
		}
		for _, under := range []secret{mainSecret, otherSecret} {
			r := e.request().signedBy(under).at("/stripe/webhook/c/")
			for _, r := range []request{r, r.at("/stripe/webhook/a/?x=1"), r.at("/Stripe/webhook/b"), r.onHost("other.example")} {
				s.expect(duplicate, r)
			}
		}
		assert.Len(t, s.list().Events, 2)
	})
}

func fromAdyen(disputeStatus string) request {
	signature := base64.StdEncoding.EncodeToString(
		mac(sha256.New, "\xab\xcd", "psp1::Shop:order:100:EUR:CHARGEBACK:true"),
	)
	return postJSON(
		fmt.Sprintf(
			`{"notificationItems":[{"NotificationRequestItem":{"pspReference":"psp1","merchantAccountCode":"Shop",
		"merchantReference":"order","amount":{"value":100,"currency":"EUR"},"eventCode":"CHARGEBACK","success":"true",
		"additionalData":{"disputeStatus":%q,"hmacSignature":%q}}}]}`,
			disputeStatus,
			signature,
		),
	)
}

func TestAdyenItemWithNewsIsDelivered(t *testing.T) {
	t.Parallel()
	s, app := startProviderWith(t, "adyen", "abcd")
	for _, status := range []string{"Undefended", "Lost"} {
		assert.Equal(t, "accepted", s.send(fromAdyen(status)).header.Get(outcomeHeader))
		app.expectBody(fromAdyen(status))
		assert.Equal(t, "duplicate", s.send(fromAdyen(status)).header.Get(outcomeHeader))
	}
}

func TestOddIDsStayDistinctAndUnreadableOnesAreReported(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "custom", "header X-Signature", "event_id json:id", "event_type json:type")
	signed := func(body string) request { return postJSON(body).withHeader("X-Signature", hexMAC(body)) }
	ids := map[string]bool{}
	for _, id := range []string{"evt_\xff", "evt_\xfe", `evt_\ud800`, `evt_\\ud800`} {
		r := signed("\ufeff" + `{"id":"` + id + `","type":"a"}`)
		s.expect(accepted, r)
		s.expect(duplicate, r)
		ids[app.expectBody(r).Header.Get("Postern-Event-Id")] = true
	}
	assert.Len(t, ids, 4)
	assert.NotContains(t, s.postern("status"), "could not be read")

	s.expect(accepted, signed(`{"key":"1","type":"a"}`))
	s.logged(match{"msg": "event ID or type is unreadable"})
	assert.Contains(t, s.postern("status"), "ID could not be read")
	s.expect(accepted, signed(`{"id":"2"}`))
	assert.Contains(t, s.postern("status"), "type could not be read")
}
