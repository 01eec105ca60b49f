package e2e

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// sendUntilClosed sends one customer's events in turn until done closes, and
// returns those that it sent.
func sendUntilClosed(t *testing.T, s *server, customer string, done <-chan struct{}) []event {
	const limit, tries = 2000, 5
	var sent []event
	for len(sent) < limit {
		select {
		case <-done:
			return sent
		default:
		}
		e := newEvent(fmt.Sprint("evt_", customer, "_", len(sent))).forCustomer(customer)
		a := s.send(e.request())
		// Caddy itself drops a connection that it has not begun to serve when it
		// swaps listeners. No handler saw that request, so the retry is no duplicate.
		for try := 1; a.err != nil && try < tries; try++ {
			a = s.send(e.request())
		}
		if !assert.Equal(t, accepted, a.outcome(), e.id) {
			break
		}
		sent = append(sent, e)
	}
	return sent
}

func TestReloadsUnderTrafficRefuseLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	const senders, reloads = 4, 8
	s, app := startQueue(t)

	var (
		wg   sync.WaitGroup
		sent [senders][]event
		done = make(chan struct{})
	)
	for i := range senders {
		wg.Go(func() { sent[i] = sendUntilClosed(t, s, fmt.Sprint("cus_", i), done) })
	}
	var err error
	for i := 0; i < reloads && err == nil; i++ {
		err = s.Reload(newTimeoutContext(t), s.config(endpoint(app.target(), fmt.Sprint("concurrency ", 2+i))))
	}
	close(done)
	wg.Wait()
	require.NoError(t, err)

	// A repeat would arrive ahead of its customer's marker.
	var events []event
	for i := range senders {
		require.NotEmpty(t, sent[i])
		marker := newEvent(fmt.Sprint("evt_marker", i)).forCustomer(sent[i][0].customer)
		s.accept(marker)
		events = append(append(events, sent[i]...), marker)
	}
	app.expectAll(events...)
	assert.Empty(t, s.Log.Find(match{"msg": "delivery failed"}))
}

func TestAttemptAndItsOrderKeyOutliveAReload(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	working, waiting, unrelated := newEvent(
		"evt_working",
	), newEvent(
		"evt_waiting",
	), newEvent(
		"evt_3",
	).forCustomer(
		"cus_other",
	)
	s.accept(working, waiting)
	d := app.expect(working)

	s.reload(endpoint(app.target(), "concurrency 8"))

	s.accept(unrelated)
	app.expect(unrelated).finish()
	require.NoError(t, d.Context().Err(), "the reload cut the attempt short")
	d.finish()
	app.expect(waiting).finish()
	s.expectNothingMore(app)
}

func TestFailedReloadLeavesTheOldConfigWorking(t *testing.T) {
	t.Parallel()
	app, wrongApp := newApp(t), startApp(t)
	s := startServer(t, endpoint(app.target()))
	before, after := newEvent("evt_before"), newEvent("evt_after")
	s.accept(before)
	app.start()
	app.expect(before)
	busyPort := harness.Port(wrongApp.addr)

	// The first fails while modules are provisioned. The second fails while apps
	// start, which they do in random order, so it is tried several times.
	require.ErrorContains(t, s.Reload(newTimeoutContext(t), s.config(
		endpointAt(hookPath, "secret {env.UNSET_SECRET}", wrongApp.target()))), "secret")
	for range 4 {
		require.ErrorContains(t, s.Reload(newTimeoutContext(t),
			s.config(endpoint(wrongApp.target()))+block("http://:"+busyPort, "respond ok")), "address already in use")
	}

	s.expect(duplicate, before.request())
	s.accept(after)
	app.expect(after)
	assert.Empty(t, wrongApp.arrivals)
}

func TestEventsWaitForAnEndpointToReturn(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpoint(app.target(), "name shop"))
	e := newEvent("evt_1")
	s.accept(e)

	// The same path, secret and app under another name do not inherit the event.
	s.reload(endpoint(app.target(), "name renamed"))
	s.logged(match{"msg": "events wait for an endpoint that is not in the config", "level": "warn", "endpoint": "shop"})
	app.start()
	s.expectNothingMore(app)

	s.reload(endpoint(app.target(), "name shop"))
	assert.Equal(t, "shop", app.expect(e).Header.Get("Postern-Endpoint"))
}

func TestEventsOutliveAConfigWithoutPostern(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpoint(app.target()))
	e := newEvent("evt_1")
	s.accept(e)

	s.reload(`respond "page"`)
	s.expect("200 page", get(hookPath))
	app.start()
	s.reload(endpoint(app.target()))

	app.expect(e)
	s.expectNothingMore(app)
}
