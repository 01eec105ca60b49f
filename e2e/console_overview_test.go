package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFreshConsoleGivesACommandThatWorks(t *testing.T) {
	t.Parallel()
	b, app := startBrowser(t), startApp(t)
	s := startServer(t, block("handle_path /shop/*", endpoint(app.target(), "keep 3d")), openConsole(consolePath))
	b.open(s.URL(consolePath))
	command := strings.Fields(b.text(".first pre:last-child"))
	require.Equal(t, []string{"caddy", "postern", "send"}, command[:3])
	assert.Zero(t, b.count(".counts, .chart"))

	assert.Contains(t, s.postern(command[2:]...), "200 accepted")
	app.next()
	b.await(".legend", "1 delivered")
	assert.Zero(t, b.count(".first"))

	b.press("stripe")
	assert.Contains(t, b.text(".heading"), "/shop"+hookPath)
	assert.Contains(t, b.text(".health"), "secret 1, no label")
	for _, setting := range []string{app.target(), "concurrency 4", "keep 3d"} {
		assert.Contains(t, b.text(".settings"), setting)
	}

	s.stop()
	b.await("#stale:not([hidden])", "out of date")
}

func TestChartsSurviveARestartAndAgreeWithTheTiles(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		b, app := startBrowser(t), startApp(t)
		s.start(endpoint(app.target()), openConsole(consolePath))
		s.pauseFromConsole()
		events := unrelatedEvents(9)
		s.accept(events...)
		s.expect(duplicate, events[0].request())
		s.expect(duplicate, events[0].request())
		b.open(s.URL(endpointPath))
		b.await(".depth", "9")
		b.press("Resume")
		s.awaitDelivered(events...)
		s.stop()
		s.restart()

		for _, path := range []string{consolePath, endpointPath} {
			b.open(s.URL(path))
			for _, span := range []string{"24 hours", "7 days", "hour"} {
				b.press(span)
				assert.Contains(t, b.text("figcaption"), "9 events accepted in the last "+span)
				assert.Contains(t, b.text(".legend"), "9 delivered ↑ 2 duplicates")
				assert.Equal(t, 1, b.count(`.depth[aria-label*="up to 9 events"]`))
			}
		}
		assert.Equal(t, "2", b.text(".counts .duplicate b"))
		b.open(s.URL(consolePath + "?view=events&id=" + events[0].id))
		assert.Contains(t, b.text(".event"), "resent 2 times")
	})
}

func TestGoingBackShowsThePresentState(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, _ := startConsole(t)
	b.open(s.URL(endpointPath))
	b.press("Pause")
	assert.Contains(t, b.text(".receipt"), "Paused")
	paused := evaluate[string](b, "location.search")
	b.press("Resume")
	b.load(chromedp.NavigateBack())
	require.Equal(t, paused, evaluate[string](b, "location.search"))
	assert.NotContains(t, strings.ToLower(b.text("main")), "paused")
}

func TestEndpointPageExplainsItsTrouble(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	hangsUp := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
	)
	t.Cleanup(hangsUp.Close)
	s := newServer(t)
	site := []string{endpoint("to "+hangsUp.Listener.Addr().String(), "inline"), openConsole(consolePath)}
	s.start(site...)
	s.send(newEvent("evt_1").request())
	s.expect("401 signature_mismatch", newEvent("evt_2").request().signedBy(otherSecret))
	s.send(get(hookPath))

	b.open(s.URL(endpointPath))
	assert.Contains(t, b.text(".health"), "The app gave no answer, and closed the connection.")
	assert.Contains(t, b.text(".health"), "evt_1 went inline and was not stored")
	assert.Zero(t, b.count(`.health a[href*="view=event&"]`))
	assert.Regexp(t, `signature_mismatch 1 [^·]+· \w`, b.text(".health"), "a stray GET leaves this explanation")

	s.withGlobal("min_free_disk 1000TB").load(site...)
	b.await(".problems", "disk is nearly full")
	assert.NotContains(t, b.text("main"), "cannot be read")
}

func TestConsoleFindsARefusalAndRetriesIt(t *testing.T) {
	t.Parallel()
	b, app := startBrowser(t), startApp(t)
	s := startServer(
		t,
		endpointAt(hookPath, otherSecret.option(), app.target()),
		endpointAt("/tried", "name tried", thirdSecret.option(), "observe", app.target()),
		openConsole(consolePath),
	)
	e := newEvent("evt_1")
	requestID := decodeJSON[map[string]string](t, s.expect("401 signature_mismatch", e.request()).body)["request_id"]

	b.open(s.URL(consolePath))
	assert.Contains(t, b.text(".endpoints td"), "tried stripe observing, not enforcing")
	b.search(requestID)
	assert.Contains(t, b.text(".refusals"), "signature_mismatch")
	b.press("Check 1 request again")
	assert.Contains(t, b.text(".receipt"), "None of the requests passed")

	s.reload(endpoint(app.target()), openConsole(consolePath))
	b.press("Check 1 request again")
	assert.Contains(t, b.text(".receipt"), "Accepted 1 event")
	app.expect(e)
}

func TestManyEndpointsGetOneRowEach(t *testing.T) {
	t.Parallel()
	app, site := startApp(t), []string{openConsole(consolePath)}
	for i := range 500 {
		site = append(
			site,
			endpointAt(fmt.Sprint("/hook", i), fmt.Sprint("name shop", i), mainSecret.option(), app.target()),
		)
	}
	s := startServer(t, site...)
	assert.Less(t, len(s.send(consoleGet("")).body), 200<<10)
	assert.Less(t, strings.Count(s.postern("status"), "\n"), 510)
	one := s.postern("status", "--endpoint", "shop7")
	assert.Contains(t, one, "/hook7")
	assert.NotContains(t, one, "shop8")
	assert.Contains(t, s.posternFails("status", "--endpoint", "shop").Stderr, "no endpoint is named")
}

func TestConsoleOnTwoNodesBehindALoadBalancer(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	first, second, app := startPair(t, newDatabase(t))
	balancer := startServer(t, block("reverse_proxy "+first.Addr+" "+second.Addr, "lb_policy round_robin"))
	b.open(balancer.URL(endpointPath))
	b.press("Pause")
	assert.Contains(t, b.text(".receipt"), "Paused")
	kept, dropped := newEvent("evt_kept"), newEvent("evt_dropped")
	first.accept(kept)

	b.press("Events")
	second.accept(dropped)
	b.await(".event .id", "evt_dropped evt_kept")
	b.search(dropped.id)
	b.press("Discard…")
	b.press("Discard 1 event")
	assert.Contains(t, b.text(".receipt"), "Discarded 1 event")
	b.press("stripe")
	b.press("Resume")
	app.expect(kept)

	for _, node := range []*server{first, second} {
		b.open(node.URL(endpointPath))
		b.await("figcaption", "2 events accepted")
	}
}
