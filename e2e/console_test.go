package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

const (
	consolePath  = "/postern"
	endpointPath = consolePath + "?view=endpoint&endpoint=stripe"
)

// openConsole returns a console that takes everyone for operator.
func openConsole(matcher string) string { return block("postern_console "+matcher, "user operator") }

// startConsole is startQueue with a console at consolePath.
func startConsole(t *testing.T, options ...string) (*server, *app) {
	t.Helper()
	app := startApp(t)
	return startServer(t, endpoint(app.target(), lines(options...)), openConsole(consolePath)), app
}

func consoleGet(query string) request { return get(consolePath + query) }

func consolePost(query string) request {
	r := consoleGet(query)
	r.method = http.MethodPost
	return r
}

func (s *server) pauseFromConsole() {
	s.t.Helper()
	require.Equal(s.t, http.StatusSeeOther, s.send(consolePost("?view=pause&endpoint=stripe")).code)
}

func (b *browser) search(text string) {
	b.t.Helper()
	b.fill("q", text)
	b.press("Find")
}

func TestConsoleShowsADeadEventAndReplaysIt(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, app := startConsole(t, "retry_for 2s")
	app.answerAll(http.StatusInternalServerError)
	e := newEvent("evt_1")
	s.accept(e)
	s.logged(match{"msg": "event is dead", "event_id": e.id})
	for len(app.arrivals) > 0 {
		app.expect(e)
	}

	b.open(s.URL(consolePath))
	assert.Contains(t, b.text(".problems"), "1 event is dead")
	b.press("stripe")
	assert.Contains(t, b.text(".health"), "The app answered 500")
	assert.Positive(t, b.count(".chart rect.failed"))
	b.press("dead 1")
	b.press(e.kind)
	assert.Equal(t, "dead", b.text("h1 .badge"))
	assert.Contains(t, b.text(".timeline"), "attempt 1 500")
	assert.Contains(t, b.text(".reply"), appBody)
	assert.Contains(t, b.text(".headers"), "application/json")
	assert.Contains(t, b.text(".body"), payloadMark)

	app.answerAll(http.StatusOK)
	b.press("Replay…")
	assert.Empty(t, s.Log.Find(match{"msg": "events replayed"}), "asking changes nothing")
	b.press("Replay 1 event")
	assert.Contains(t, b.text(".receipt"), "Replayed 1 event.")
	app.expect(e)
	s.logged(match{"msg": "event delivered", "event_id": e.id})

	b.refresh()
	assert.Equal(t, "delivered", b.text("h1 .badge"))
	assert.Contains(t, b.text(".timeline"), "by operator")
	assert.Equal(t, "200", b.text(".timeline .delivered .code"))
	s.expectNothingMore(app)
}

func TestConsolePausesDiscardsAndResumes(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, app := startConsole(t)
	b.open(s.URL(endpointPath))
	b.press("Pause")
	assert.Contains(t, b.text(".endpoint header"), "paused")
	s.logged(match{"msg": "deliveries paused", "user": "operator"})

	kept, late := newEvent("evt_kept"), newEvent("evt_late").ofType("invoice.paid")
	s.accept(
		newEvent("evt_1").ofType("invoice.paid"),
		newEvent("evt_2").ofType("invoice.created"),
		newEvent("evt_3"),
		kept,
	)

	b.search("evt_3")
	b.press("Discard…")
	b.press("Discard 1 event")
	assert.Contains(t, b.text("main"), "The body was discarded")
	assert.Equal(t, http.StatusGone, s.send(consoleGet("?view=body&id=evt_3")).code)

	b.press("Events")
	b.fill("type", "invoice.*")
	b.fill("since", "1h")
	b.press("Filter")
	b.press("Discard all matching")
	assert.Equal(t, "Discard 2 events?", b.text("h1"))
	s.accept(late) // matches, but is not what the operator agreed to
	b.press("Discard 2 events")
	assert.Contains(t, b.text(".receipt"), "Discarded 2 events.")
	assert.Equal(t, "pending discarded discarded", b.text(".events .badge"))

	b.press("Replay all matching")
	assert.Contains(t, b.text(".confirm"), "2 events: the body is discarded")

	b.press("Overview")
	b.press("stripe")
	b.press("Resume")
	app.expect(kept)
	app.expect(late)
	s.expectNothingMore(app)
}

func TestConsoleReplaysAtAnotherEndpoint(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	first, second := startApp(t), startApp(t)
	s := startServer(
		t,
		endpoint(first.target()),
		openConsole(consolePath),
		endpointAt(
			"/other",
			"name other",
			otherSecret.labelled("blue"),
			thirdSecret.labelled("green"),
			second.target(),
		),
	)
	s.pauseFromConsole()
	e := newEvent("evt_1")
	s.accept(e)

	b.open(s.URL(consolePath + "?view=replay&id=" + e.id))
	b.do(chromedp.Click(chromedp.CSS("summary")))
	b.fill("to", "other")
	b.press("Preview")
	assert.Equal(t, "Nothing to replay", b.text("h1"), "either secret could sign it")
	b.fill("sign_with", "green")
	b.press("Preview")
	assert.Contains(t, b.text(".notice.warn"), "a secret that is not in the config")
	b.press("Replay 1 event")

	assert.Contains(t, b.text(".receipt"), "Replayed 1 event at other.")
	second.expectSignedBy(thirdSecret, e)
}

func TestConsoleSearchesAndPages(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, _ := startConsole(t)
	upgraded := newEvent("evt_1")
	upgraded.apiVersion = "2026-01-28.clover"
	s.accept(
		newEvent("evt_1"),
		upgraded,
		newEvent("evt_2").forCustomer("cus_rare"),
		newEvent("evt_3").forCustomer("cus_rare"),
	)

	b.open(s.URL(consolePath))
	b.search(" evt_2 ")
	assert.Equal(t, "evt_2", b.text(".heading .id"))
	for text, expected := range map[string]string{"cus_rare": "evt_3 evt_2", "ch_evt_3": "evt_3", "evt_1": "evt_1 evt_1"} {
		b.search(text)
		assert.Equal(t, expected, b.text(".event .id"), text)
	}
	b.search("evt_unknown")
	assert.Equal(t, "No events match", b.text(".empty h2"))

	b.open(s.URL(consolePath + "?view=events&object=cus_rare&limit=1"))
	assert.Equal(t, "evt_3", b.text(".event .id"))
	b.press("Older")
	assert.Equal(t, "evt_2", b.text(".event .id"))
	assert.Zero(t, b.count("[rel=next]"))

	b.open(s.URL(consolePath + "?view=events&limit=1&utm_source=mail&typ=x"))
	assert.Equal(t, "This page ignores typ in its address.", b.text(".notice.warn"))
	assert.Equal(t, "4 events 4 events", b.text(".total"))
	assert.True(
		t,
		evaluate[bool](
			b,
			`!!(document.querySelector("[rel=next]").compareDocumentPosition(document.querySelector("table")) & Node.DOCUMENT_POSITION_FOLLOWING)`,
		),
		"the keyboard reaches Older before the rows",
	)
	for _, step := range [][2]string{{"Older", "evt_2"}, {"Older", "evt_1"}, {"Newer", "evt_2"}, {"Newer", "evt_3"}} {
		b.press(step[0])
		assert.Equal(t, step[1], b.text(".event .id"))
	}
	assert.Zero(t, b.count("[rel=prev]"))
}

func TestConsoleShowsHostileTextAsText(t *testing.T) {
	t.Parallel()
	const (
		markup  = `"><img src=x onerror=alert(1)><script>alert(1)</script>{{env "MAIN_SECRET"}}`
		hostile = markup + "\u202e"
		shown   = markup + `\u202e`
	)
	b := startBrowser(t)
	app := startApp(t)
	// Inside a handle block, the console's output passes through the site's templates.
	s := startServer(t, endpoint(app.target()), "templates",
		block("handle "+consolePath, openConsole("")),
		block("handle /control", "header Content-Type text/html", "respond `{{add 1 2}}`"))
	s.expect("200 3", get("/control"))

	app.hold()
	e := newEvent("evt_1").ofType(hostile)
	e.objectID, e.description = hostile, strings.Repeat("wide", 200)+"</pre><script>{{add 1 2}}"
	s.expect(accepted, e.request().withHeader("X-Note", markup))
	app.expect(
		e,
	).answerWith(
		reply{
			status: http.StatusInternalServerError,
			header: http.Header{"Retry-After": {"600"}},
			body:   hostile + "\x1b[2J\x00",
		},
	)
	s.logged(match{"msg": "delivery failed"})

	b.open(s.URL(consolePath + "?view=event&id=evt_1"))
	assert.Contains(t, b.text("h1"), shown)
	assert.Contains(t, b.text(".headers"), markup)
	assert.Equal(t, shown+`\x1b[2J\x00`, b.text(".reply"))
	assert.Contains(t, b.text(".body"), e.description)
	assert.Contains(t, b.text(".timeline"), "next attempt is due")

	b.do(chromedp.EmulateViewport(375, 700))
	for _, query := range []string{
		"", "?view=endpoint&endpoint=stripe", "?view=refused", "?view=events", "?view=event&seq=1", "?view=replay&seq=1", "?view=discard&state=pending",
		"?view=events&type=%7B%7Badd+1+2%7D%7D%22%3E%3Cscript%3E",
	} {
		html := s.send(consoleGet(query)).body
		for _, banned := range []string{"{", "\u202e", "\x1b", secretMark} {
			assert.NotContains(t, html, banned, query)
		}
		b.open(s.URL(consolePath + query))
		assert.Zero(t, b.count("body script, main img, [onerror], [style]"), query)
		assert.Zero(
			t,
			evaluate[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"),
			"overflow at %q",
			query,
		)
	}

	download := s.send(consoleGet("?view=body&seq=1"))
	assert.Equal(t, string(e.body()), download.body)
	assert.Equal(t, "application/octet-stream", download.header.Get("Content-Type"))
	assert.Contains(t, download.header.Get("Content-Disposition"), "attachment")

	// The policy is in force, and the browser would have told of a violation.
	require.Empty(t, b.takeViolations())
	assert.Equal(
		t,
		"block",
		evaluate[string](
			b,
			`document.body.setAttribute("style", "display: none"), getComputedStyle(document.body).display`,
		),
	)
	assert.Eventually(t, func() bool { return len(b.takeViolations()) > 0 }, waitTimeout, 10*time.Millisecond)
}

func TestConsoleWorksUnderAnyPath(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s := startServer(t, endpoint(startApp(t).target()),
		openConsole("/exact"), openConsole("/deep/prefix/*"), block("handle_path /stripped/*", openConsole("")))
	s.accept(newEvent("evt_1"))

	for _, path := range []string{"/exact", "/deep/prefix/", "/stripped/", "/stripped/more"} {
		b.open(s.URL(path))
		assert.Equal(
			t,
			"grid",
			evaluate[string](b, `getComputedStyle(document.querySelector("main")).display`),
			"the stylesheet at %s",
			path,
		)
		b.press("stripe")
		b.press("Pause")
		b.press("Resume")
		assert.Contains(t, b.text(".receipt"), "Resumed")
		b.search("evt_1")
		assert.Equal(t, "evt_1", b.text(".heading .id"))
		assert.Equal(t, path, evaluate[string](b, "location.pathname"))
	}
}

func TestConsoleNeedsAUser(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte("sesame"), bcrypt.MinCost)
	require.NoError(t, err)
	s := newServer(t)
	s.Env = append(s.Env, "HASH="+string(hash))
	s.start(
		endpoint(startApp(t).target()),
		block(
			"handle "+consolePath,
			block("basic_auth", "support {env.HASH}"),
			"postern_console",
		),
		"postern_console /unguarded",
	)
	s.accept(newEvent("evt_1"))
	credentials := "Basic " + base64.StdEncoding.EncodeToString([]byte("support:sesame"))

	assert.Equal(t, http.StatusUnauthorized, s.send(consoleGet("")).code)
	page := s.send(consoleGet("").withHeader("Authorization", credentials))
	require.Equal(t, http.StatusOK, page.code)
	assert.Contains(t, page.body, "Signed in as support")
	assert.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	assert.Equal(t, "no-store", page.header.Get("Cache-Control"))
	assert.Equal(t, "nosniff", page.header.Get("X-Content-Type-Options"))

	_, rest, found := strings.Cut(page.body, `rel="stylesheet" href="`)
	require.True(t, found)
	stylesheet, _, _ := strings.Cut(rest, `"`)
	assert.Contains(
		t,
		s.send(consoleGet(stylesheet).withHeader("Authorization", credentials)).header.Get("Cache-Control"),
		"immutable",
	)

	for _, query := range []string{"", stylesheet, "?view=events", "?view=body&id=evt_1", "?view=pause&endpoint=stripe"} {
		for _, r := range []request{consoleGet(query), consolePost(query)} {
			assert.Equal(
				t,
				http.StatusForbidden,
				s.send(r.at("/unguarded"+query).withHeader("Authorization", credentials)).code,
				"%s %s",
				r.method,
				query,
			)
		}
	}
}

func TestConsoleRefusesAFormOnAnotherOrigin(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, app := startConsole(t)
	const pause = "?view=pause&endpoint=stripe"
	other := startServer(t, "header Content-Type text/html",
		fmt.Sprintf("respond `<form method=post action=%q><button>Go</button></form>`", s.URL(consolePath+pause)))

	b.open(other.URL("/"))
	assert.Equal(t, http.StatusForbidden, b.load(chromedp.Click(chromedp.CSS("button"))))
	// Over plain HTTP to a host other than loopback, a browser sends only Origin.
	assert.Equal(t, http.StatusForbidden, s.send(consolePost(pause).withHeader("Origin", other.URL(""))).code)
	assert.Equal(t, http.StatusMethodNotAllowed, s.send(consoleGet(pause)).code)
	s.expectNothingMore(app)

	assert.Equal(t, http.StatusSeeOther, s.send(consolePost(pause).withHeader("Origin", s.URL(""))).code)
}

func TestConsoleExplainsMistakes(t *testing.T) {
	t.Parallel()
	s, _ := startConsole(t)
	s.pauseFromConsole()
	long := newEvent("evt_long")
	long.description = strings.Repeat("é", 50_000) + "the end"
	s.accept(long)

	for _, c := range []struct {
		request request
		status  int
		want    string
	}{
		{consoleGet("?view=nothing"), http.StatusNotFound, "no such page"},
		{consoleGet("?view=event&id=evt_unknown"), http.StatusNotFound, "never seen"},
		{consoleGet("?view=events&since=soon"), http.StatusBadRequest, "neither a duration"},
		{consoleGet("?view=discard&type="), http.StatusBadRequest, "at least one filter"},
		{consolePost("?view=discard&state=pending&type="), http.StatusBadRequest, "Type is empty"},
		{consolePost("?view=discard&state=pending&type=%zz"), http.StatusBadRequest, "malformed"},
		{consolePost("?view=discard&state=pending&dry_run=true"), http.StatusBadRequest, "no dry_run"},
		{consoleGet("?view=event&id=evt_long"), http.StatusOK, "This is the first 64 KiB"},
	} {
		a := s.send(c.request)
		assert.Equal(t, c.status, a.code, c.request.path)
		assert.Contains(t, a.body, c.want, c.request.path)
		assert.NotContains(t, a.body, "\ufffd", c.request.path)
	}
	assert.NotContains(t, s.send(consoleGet("?receipt=Call+555")).body, "555", "a link cannot write its own result")
}

func TestConsoleChangesOnlyWhatItShowedAndOnlyOnce(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, app := startConsole(t, shortRetry)
	shown, later := newEvent("evt_shown"), newEvent("evt_later")
	s.accept(later)
	app.expect(later)
	s.acceptUntilDead(app, shown)

	b.open(s.URL(consolePath + "?view=replay&state=dead"))
	form := evaluate[string](b, `new URLSearchParams(new FormData(document.querySelector("form.confirm"))).toString()`)
	app.answerAll(http.StatusInternalServerError)
	s.postern("replay", later.id)
	s.logged(match{"msg": "event is dead", "event_id": later.id})
	for len(app.arrivals) > 0 {
		app.expect(later)
	}
	app.answerAll(http.StatusOK)

	// The first click of a double click.
	first := postForm(form).at(consolePath + "?view=replay&state=dead")
	require.Equal(t, http.StatusSeeOther, s.send(first).code)
	app.expect(shown)
	s.awaitDelivered(shown)
	b.press("Replay 1 event")

	assert.Contains(t, b.text(".receipt"), "Replayed 1 event.")
	assert.Equal(t, []string{later.id}, s.list("--state", "dead").ids())
	assert.Equal(t, "delivered", s.show(shown).State)
	assert.Empty(t, app.arrivals)
}

func TestConsoleMovesToTheChosenEndpointOfTheSameProvider(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	first, second := startApp(t), startApp(t)
	s := startServer(
		t,
		endpoint(first.target()),
		openConsole(consolePath),
		endpointAt("/other", "name other", otherSecret.option(), second.target()),
		block("postern /github github", mainSecret.option(), second.target()),
	)
	s.pauseFromConsole()
	e := newEvent("evt_1")
	s.accept(e)

	b.open(s.URL(consolePath + "?view=replay&id=" + e.id))
	assert.Equal(t, "its own endpoint other", b.text("select[name=to] option"))
	assert.Contains(t, b.text("details"), "moves pending and dead events")
	b.fill("to", "other")
	b.press("Replay 1 event")

	second.expectSignedBy(otherSecret, e)
	assert.Contains(t, b.text(".receipt"), "moved")
}
