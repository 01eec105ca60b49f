package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lifecycles sends four events for each of five customers, and returns each customer's IDs in order.
func (s *server) lifecycles() map[string][]string {
	sent := map[string][]string{}
	for _, status := range []string{"incomplete", "active", "past_due", "canceled"} {
		for i := range 5 {
			e := newEvent(fmt.Sprint("evt_", i, "_", status)).forCustomer(fmt.Sprint("cus_", i))
			s.accept(e)
			sent[e.id[:5]] = append(sent[e.id[:5]], e.id)
		}
	}
	return sent
}

// takeAll lets the app take the next events, and returns each customer's IDs in order.
func (a *app) takeAll(count int) map[string][]string {
	taken := map[string][]string{}
	for range count {
		d := a.next()
		taken[d.id[:5]] = append(taken[d.id[:5]], d.id)
	}
	return taken
}

func TestADeployBehindNginxKeepsEveryCustomersOrder(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := newApp(t)
		// Any retry time that the outage spent would make the events dead.
		s.start(endpoint(startNginx(t, app), shortRetry))
		assert.Equal(t, "unknown", s.statusOf("stripe").App)
		sent := s.lifecycles()

		assert.Contains(t, s.logged(match{"msg": "app is unreachable"}).Field("reason"), "502")
		s.expectMetrics(samples{`app_up{endpoint="stripe",target="default"}`: 0})
		assert.Regexp(t, `app is DOWN since .*last tried(?s:.*)waiting +.*because the app is down`, s.postern("status"))
		assert.Contains(t, s.postern("show", "evt_3_canceled"), "the app has been down since")

		app.start()
		assert.Equal(t, sent, app.takeAll(20))
		s.awaitStored(20)
		assert.Equal(t, "up", s.statusOf("stripe").App)
		assert.Empty(t, s.Log.Find(match{"msg": "delivery failed"}), "probes are not logged")
	})
}

func TestABadDeployIsFailingAndKeepsTheOrder(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		broken, fixed := startApp(t), startApp(t)
		broken.answerAll(http.StatusNotFound)
		s.start(endpoint(broken.target()))
		sent := s.lifecycles()

		s.logged(match{"msg": "app is failing"})
		assert.Contains(t, s.postern("status"), "app is FAILING since")

		s.reload(endpoint(fixed.target()))
		assert.Equal(t, sent, fixed.takeAll(20))
	})
}

func TestEveryKindOfFailedConnectionIsAnOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scheme string
		treat  func(*net.TCPConn)
	}{
		"a reset": {"", func(c *net.TCPConn) {
			_, _ = c.Read(make([]byte, 1))
			_ = errors.Join(c.SetLinger(0), c.Close())
		}},
		"a TLS alert":                           {"https://", func(c *net.TCPConn) { _, _ = c.Write([]byte{21, 3, 3, 0, 2, 2, 40}) }},
		"a handshake that outlasts the timeout": {"https://", func(*net.TCPConn) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer listener.Close()
			go func() {
				for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
					defer connection.Close()
					c.treat(connection.(*net.TCPConn))
				}
			}()
			s := startServer(t, endpoint("to "+c.scheme+listener.Addr().String(), "timeout 700ms", shortRetry))
			e := newEvent("evt_1")
			s.accept(e)
			s.logged(match{"msg": "app is unreachable"})
			assert.Equal(t, "pending", s.show(e).State)
		})
	}
}

func TestShowSaysWhyADeliveryWaits(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	first, second := newEvent("evt_1"), newEvent("evt_2")
	s.accept(first, second)
	working := app.expect(first)
	assert.Equal(t, "attempting", s.show(first).Deliveries[0].Waiting.Reason)
	assert.Equal(
		t,
		"it is behind an earlier event with the same order key, evt_1",
		s.show(second).Deliveries[0].Waiting.Text,
	)
	assert.Contains(t, s.statusOf("stripe").Targets[0].Waiting, "1 with an attempt under way")

	s.postern("pause", "stripe")
	working.finish()
	assert.Equal(t, "paused", s.show(second).Deliveries[0].Waiting.Reason)

	s.reload(endpointAt(hookPath, app.target(), otherSecret.labelled("other")))
	s.postern("resume", "stripe")
	s.logged(match{"msg": "event is held"})
	assert.Equal(t, "held", s.show(second).Deliveries[0].Waiting.Reason)
	assert.Equal(t, []string{second.id}, s.list("--state", "held").ids())
}

func TestARotationAndANewPathDeliverTheWaitingEventsFirst(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := newApp(t)
		s.start(endpoint(app.target()))
		live, test, newer := newEvent("evt_live").forCustomer("cus_live"), newEvent("evt_test"), newEvent("evt_newer")
		live.livemode = true
		s.expect(accepted, live.request().at(hookPath+"?shop=1"))
		s.accept(test)

		s.reload(endpointAt("/new", app.target(), otherSecret.option()))
		app.start()
		assert.Equal(t, "/new?shop=1", app.expectSignedBy(otherSecret, live).RequestURI)
		s.logged(match{"msg": "event is held", "event_id": test.id}) // the new secret may be a live one

		s.expect(accepted, newer.request().signedBy(otherSecret).at("/new"))
		app.expectSignedBy(otherSecret, test)
		app.expectSignedBy(otherSecret, newer)
	})
}

func TestNoAttemptStartsOnceAStopHasBegun(t *testing.T) {
	t.Parallel()
	app, site := startApp(t), startApp(t)
	app.hold()
	site.hold()
	s := startServer(t, endpoint(app.target()), site.proxy())
	first, second := newEvent("evt_1"), newEvent("evt_2")
	s.accept(first, second)
	working := app.expect(first)
	s.sendAsync(get("/stream"))
	stream := site.next()

	stopped := make(chan error, 1)
	go func() { stopped <- s.Stop(newTimeoutContext(t)) }()
	s.logged(match{"msg": "exiting; byeee!! 👋"})
	working.finish()
	s.awaitDelivered(first)
	stream.finish()
	require.NoError(t, <-stopped)
	assert.Empty(t, app.arrivals)
}
