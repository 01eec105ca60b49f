package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPHPGetsEveryEventAfterAKill(t *testing.T) {
	t.Parallel()
	php := newPHP(t)
	s := startServer(t, endpoint("tolerance 1h", block("deliver", "root * "+php.root, php.fastcgi())))
	events := unrelatedEvents(5)
	acceptExpired(t, s, events...)

	s.Kill()
	php.start()
	s.restart()

	for _, d := range php.app.expectAll(events...) {
		s.logged(match{"msg": "event delivered", "event_id": d.id})
	}
}

func TestPHPInheritsTheSitesRootAndSeesTheOriginalRequest(t *testing.T) {
	t.Parallel()
	php := startPHP(t)
	s := startServer(t, "root * "+php.root, endpoint(block("deliver", php.fastcgi())), php.fastcgi())
	e := newEvent("evt_1")
	r := e.request().at("/hook?wc-api=wc_stripe")
	r.host, r.chunked = "shop.example.com", true

	s.expect(accepted, r)

	d := php.app.expect(e)
	assert.Equal(t, r.host, d.Host)
	assert.Equal(t, r.path, d.RequestURI)
	assert.Equal(t, "127.0.0.1", d.Header.Get("Php-Remote-Addr"))
	s.logged(match{"msg": "event delivered", "event_id": e.id})
}

func TestPHPRootCorrectedByAReloadAppliesToWaitingEvents(t *testing.T) {
	t.Parallel()
	php := startPHP(t)
	hook := endpoint(block("deliver", php.fastcgi()))
	s := startServer(t, "root * "+t.TempDir(), hook)
	e := newEvent("evt_1")
	s.accept(e)
	s.logged(match{"msg": "delivery failed", "event_id": e.id})

	s.reload("root * "+php.root, hook)

	php.app.expect(e)
}

func TestPHPBehindTheMiddleware(t *testing.T) {
	t.Parallel()
	php := startPHP(t)
	s := startServer(t, "root * "+php.root, endpoint(), php.fastcgi())
	e := newEvent("evt_1")

	s.expect("401 missing_header", e.request().unsigned().at("/index.php/hook"))
	s.expect("200 ", e.request())
	s.expect(duplicate, e.request())

	php.app.expect(e)
	assert.Empty(t, php.app.arrivals)
}

func TestTimeoutBoundsAHungPHPScript(t *testing.T) {
	t.Parallel()
	php := startPHP(t)
	s := startServer(t, "root * "+php.root, endpoint("timeout 1s", "concurrency 1", block("deliver", php.fastcgi())))
	php.app.hold()
	e, unrelated := newEvent("evt_hung"), newEvent("evt_unrelated").forCustomer("cus_other")
	s.accept(e, unrelated)
	hung := php.app.expect(e)
	php.app.answerAll(http.StatusOK)

	s.logged(match{"msg": "delivery failed", "event_id": e.id, "attempt": "1"})
	php.app.expect(unrelated)

	hung.answer(http.StatusInternalServerError)
	assert.Equal(t, "2", php.app.expect(e).Header.Get("Postern-Attempt"))
}

func TestPHPScriptThatSucceedsLateIsNotRunAgain(t *testing.T) {
	t.Parallel()
	php := startPHP(t)
	s := startServer(t, "root * "+php.root, endpoint("timeout 500ms", block("deliver", php.fastcgi())))
	php.app.hold()
	slow, waiting, unrelated := newEvent(
		"evt_slow",
	), newEvent(
		"evt_waiting",
	), newEvent(
		"evt_3",
	).forCustomer(
		"cus_other",
	)
	s.accept(slow, waiting)
	running := php.app.expect(slow)
	php.app.answerAll(http.StatusOK)
	s.logged(match{"msg": "delivery failed", "event_id": slow.id})

	// The script is still running, so it still holds its customer's turn.
	s.accept(unrelated)
	php.app.expect(unrelated)
	running.finish()

	s.logged(match{"msg": "event delivered", "event_id": slow.id, "attempt": "1"})
	assert.NotContains(t, php.app.expect(waiting).alongside, slow.id)
}
