package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func target(name string, to *app, options ...string) string {
	return block("target "+name, to.target(), lines(options...))
}

func TestATargetThatIsDownHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		shop, billing, analytics := startApp(t), startApp(t), newApp(t)
		s.start(endpoint(shop.target(), target("billing", billing), target("analytics", analytics)))
		events := []event{newEvent("evt_1"), newEvent("evt_2"), newEvent("evt_3")}
		s.accept(events...)
		for _, e := range events {
			assert.Equal(t, "default", shop.expect(e).Header.Get("Postern-Target"))
			assert.Equal(t, "billing", billing.expect(e).Header.Get("Postern-Target"))
		}
		deliveries := func(target, state string) string {
			return fmt.Sprintf(`deliveries{endpoint="stripe",state=%q,target=%q}`, state, target)
		}
		s.expectMetrics(samples{
			deliveries("default", "delivered"):             3,
			deliveries("billing", "delivered"):             3,
			deliveries("analytics", "pending"):             3,
			`app_up{endpoint="stripe",target="analytics"}`: 0,
			`app_up{endpoint="stripe",target="billing"}`:   1,
		})
		assert.Regexp(t, `target billing +app is up(?s:.*)target analytics +app is DOWN`, s.postern("status"))
		assert.Len(t, s.list("--state", "pending").Events, 3)
		assert.Empty(t, s.list("--state", "pending", "--target", "billing").Events)

		s.Kill()
		analytics.start()
		s.restart()
		for _, e := range events {
			analytics.expect(e)
		}

		s.waitUntil("the results to be stored", func() bool { return len(s.list("--state", "pending").Events) == 0 })
		s.postern("replay", "evt_2", "--target", "billing")
		assert.Equal(t, "2", billing.expect(events[1]).Header.Get("Postern-Attempt"))
		marker := newEvent("evt_marker")
		s.accept(marker)
		for _, app := range []*app{shop, billing, analytics} {
			app.expect(marker)
		}
	})
}

func TestTargetsGetWhatTheirFiltersLetThrough(t *testing.T) {
	t.Parallel()
	invoices, large, european := startApp(t), startApp(t), startApp(t)
	s := startServer(t, endpoint(
		"when `event.id != 'evt_never'`",
		target("invoices", invoices, "events invoice.*"),
		target("large", large, "when `body.data.object.amount_refunded >= 10000`"),
		target("european", european, "when headers['x-region'] == 'eu' && query.shop == '1'"),
	))
	invoice, refund, other := newEvent(
		"evt_invoice",
	).ofType(
		"invoice.paid",
	), newEvent(
		"evt_refund",
	), newEvent(
		"evt_other",
	)
	refund.amountRefunded = 10000

	s.expect(filtered, newEvent("evt_never").ofType("invoice.paid").request())
	s.expect(filtered, other.request())
	s.accept(invoice)
	s.expect(accepted, refund.request().withHeader("X-Region", "eu").at(hookPath+"?shop=1"))

	invoices.expect(invoice)
	large.expect(refund)
	european.expect(refund)
	assert.Len(t, s.show(invoice).Deliveries, 1)
	assert.Regexp(
		t,
		`no target wants it(?s:.*)not matched +target european: when could not be evaluated: no such key: x-region`,
		s.postern("show", other.id),
	)
}

func TestACostlyWhenIsCutOff(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(
		t,
		endpoint(app.target(), target("slow", app, "when `body.items.all(a, body.items.all(b, a == b))`")),
	)
	body := `{"id":"evt_1","type":"charge.succeeded","items":[` + strings.Repeat("1,", 5<<20-100) + `1]}`

	s.expect(accepted, signedRequest([]byte(body)))

	assert.Equal(t, "default", app.next().Header.Get("Postern-Target"))
	assert.Contains(t, s.postern("show", "evt_1"), "too costly")
}

func TestSignWithKeepsTheProvidersSecretFromATarget(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, endpointAt(hookPath, mainSecret.labelled("live"), otherSecret.labelled("test"),
		target("analytics", app, "sign_with {env."+string(thirdSecret)+"} live", "sign_with whsec_forTests test")))
	live, test := newEvent("evt_live"), newEvent("evt_test")

	s.accept(live)
	s.expect(accepted, test.request().signedBy(otherSecret))

	require.Error(t, app.expectSignedBy(thirdSecret, live).verify(mainSecret.value()))
	d := app.next()
	require.NoError(t, d.verify("whsec_forTests"))
	require.Error(t, d.verify(thirdSecret.value()))
}

func TestOtherTargetsAreQueuedOnceAnInlineAttemptSucceeds(t *testing.T) {
	t.Parallel()
	site, analytics := startApp(t), startApp(t)
	s := startServer(t, endpoint("inline charge.*", target("analytics", analytics)), site.proxy())
	failed, taken, queued := newEvent(
		"evt_failed",
	), newEvent(
		"evt_taken",
	), newEvent(
		"evt_queued",
	).ofType(
		"invoice.paid",
	)

	site.answerAll(http.StatusConflict)
	s.expect("409 "+appBody, failed.request())
	site.answerAll(http.StatusOK)
	s.expect(fromApp, taken.request())
	s.expect(duplicate, taken.request())
	s.accept(queued)

	analytics.expect(taken)
	analytics.expect(queued)
	assert.Len(t, site.arrivals, 2)
}

func TestTargetsCanBeAddedPausedAndRemoved(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	added := startApp(t)
	old, unwanted, waiting := newEvent(
		"evt_old",
	), newEvent(
		"evt_unwanted",
	).ofType(
		"invoice.paid",
	), newEvent(
		"evt_waiting",
	)
	s.accept(old, unwanted)
	s.awaitDelivered(old, unwanted)

	s.reload(endpoint(app.target(), target("added", added, "events charge.*")))
	s.awaitListener(get("/"))
	assert.Contains(t, s.posternFails("replay", "--target", "adde").Stderr, `did you mean "added"`)
	assert.Contains(t, s.postern("replay", "--target", "added", "--yes"), "Replayed 1 event")
	added.expect(old)

	s.postern("pause", "stripe", "--target", "added")
	s.accept(waiting)
	app.expectAll(old, unwanted, waiting)
	assert.Equal(t, "paused", s.show(waiting).Deliveries[1].Waiting.Reason)

	s.reload(endpoint(app.target()))
	assert.Equal(t, "not_configured", s.statusOf("stripe").Targets[1].App)
	s.postern("discard", "--target", "added", "--state", "pending", "--yes")
	shown := s.show(waiting)
	assert.Equal(t, []string{"delivered", "discarded"}, []string{shown.Deliveries[0].State, shown.Deliveries[1].State})
	assert.Len(t, s.statusOf("stripe").Targets, 1)
	assert.Empty(t, added.arrivals)
}
