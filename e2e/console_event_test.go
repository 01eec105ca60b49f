package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
)

func TestEventPageIsReadable(t *testing.T) {
	t.Parallel()
	const family, persian = "👩\u200d👩\u200d👧", "می\u200cخواهم"
	b, app := startBrowser(t), startApp(t)
	s := startServer(
		t,
		block("postern "+hookPath+" github", mainSecret.option(), app.target()),
		openConsole(consolePath),
	)
	fail := func(id, contentType, body, replyType, page string) {
		s.expect(accepted, fromGitHub(id, body).withHeader("Content-Type", contentType))
		app.next().answerWith(
			reply{
				status: http.StatusInternalServerError,
				header: http.Header{"Retry-After": {"600"}, "Content-Type": {replyType}},
				body:   page,
			},
		)
		s.logged(match{"msg": "delivery failed", "event_id": id})
		b.open(s.URL(consolePath + "?view=event&id=" + id))
	}
	exactly := func(selector string) string {
		return evaluate[string](b, fmt.Sprintf("document.querySelector(%q).textContent", selector))
	}
	app.hold()

	fail(
		"json",
		"application/json",
		`{"a":{"name":"Jos\u00e9 `+family+` `+persian+`","n":1.50}}`,
		"text/html; charset=utf-8",
		"<html><head><title>Exception caught</title><style>"+strings.Repeat(
			"body { color: red }\r\n",
			500,
		)+"</style></head>\r\n"+
			"<body><h1>NoMethodError in <b>Hooks</b>#create</h1>"+strings.Repeat(
			"<p>app/hooks.rb:12:in &#39;create&#39;</p>",
			500,
		),
	)
	//nolint:testifylint // the layout is the point
	assert.Equal(
		t,
		"{\n  \"a\": {\n    \"name\": \"José "+family+" "+persian+"\",\n    \"n\": 1.50\n  }\n}",
		exactly(".body"),
	)
	assert.Contains(
		t,
		exactly(".reply"),
		"Exception caught\nNoMethodError in Hooks#create\napp/hooks.rb:12:in 'create'\n",
	)
	assert.Contains(t, b.text(".reply"), "[Cut here. The reply had 31 KiB.]")

	fail(
		"form",
		"application/x-www-form-urlencoded",
		"from=ada%40example.com&payload=%7B%22a%22%3A1%7D",
		"text/plain",
		"first\r\nsecond",
	)
	assert.Equal(t, "from = ada@example.com\npayload = {\n    \"a\": 1\n  }", exactly(".body"))
	assert.Equal(t, "first\nsecond", exactly(".reply"))
}

func TestFiltersTakeTheTimesThatPagesShow(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, _ := startConsole(t)
	s.accept(newEvent("evt_1").forCustomer("cus_NffrFeUfNV2Hib"))
	b.open(s.URL(consolePath + "?view=event&id=evt_1"))
	received := b.text(".timeline li:first-child time")
	day := received[:len(time.DateOnly)]

	b.press("Events")
	for _, period := range [][2]string{{day, day}, {received, received}, {"2020-01-01", day}, {"30 min", ""}, {"2 days ago", ""}} {
		b.fill("since", period[0])
		b.fill("until", period[1])
		b.press("Filter")
		assert.Equal(t, "evt_1", b.text(".event .id"), period)
	}
	assert.Equal(t, []string{"evt_1"}, s.list("--since", day, "--until", day).ids())
	assert.Empty(t, s.list("--until", day).ids(), "on the command line, until stays exclusive")

	b.do(chromedp.EmulateViewport(375, 700))
	b.open(s.URL(consolePath + "?view=events&object=cus_NffrFeUfNV2Hib"))
	assert.True(
		t,
		evaluate[bool](b, `(e => e.scrollWidth <= e.clientWidth)(document.getElementsByName("object")[0])`),
		"a phone shows the whole ID",
	)
}

func TestConfirmationsSayWhatTheyCannotPromise(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, app := startConsole(t)
	app.hold()
	e := newEvent("evt_1")
	s.accept(e)
	attempt := app.expect(e)
	s.pauseFromConsole()

	b.open(s.URL(consolePath + "?view=replay&id=evt_1"))
	assert.Contains(t, b.text(".notice.warn"), "stripe is paused")
	b.open(s.URL(consolePath + "?view=discard&seq=1"))
	assert.Contains(t, b.text(".notice.warn"), "evt_1 is with the app right now")
	b.press("Discard 1 event")
	assert.Contains(t, b.text(".receipt"), "may still take it")
	attempt.finish()
	s.waitUntil("the attempt in the timeline", func() bool {
		b.refresh()
		return b.text(".timeline .delivered .code") == "200"
	})
}

func TestConsoleSearchesBodiesAndErasesWhatItFound(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	s, _ := startConsole(t)
	hers, other := newEvent("evt_hers"), newEvent("evt_other")
	hers.description = "Order 1042 for Ada@Example.com"
	s.accept(hers, other)

	b.open(s.URL(consolePath))
	b.search("1042")
	b.press("Search the bodies for it")
	assert.Contains(t, b.text(".event .id"), hers.id)
	b.search("ada@example.com")
	assert.Equal(t, hers.id, b.text(".event .id"))
	b.press("Discard all matching")
	b.press("Discard 1 event")
	assert.Equal(t, []string{hers.id}, s.list("--state", "discarded").ids())
}

func TestReadOnlyAndHiddenBodies(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(
		t,
		endpoint(app.target()),
		block(
			"postern_console "+consolePath,
			"user {http.request.header.Remote-User}",
			"read_only ada bo",
			"hide_bodies bo cy",
		),
		block("postern_console /all", "user anyone", "read_only", "hide_bodies"),
	)
	e := newEvent("evt_1")
	s.expect(accepted, e.request().withHeader("X-Note", "a header"))
	s.awaitDelivered(e)
	as := func(user string, r request) answer {
		if user == "" {
			return s.send(r.at(strings.Replace(r.path, consolePath, "/all", 1)))
		}
		return s.send(r.withHeader("Remote-User", user))
	}

	for _, user := range []string{"ada", "Ada", "bo", ""} {
		for _, query := range []string{"?view=pause&endpoint=stripe", "?view=replay&id=evt_1", "?view=discard&id=evt_1", "?view=refused"} {
			assert.Equal(t, http.StatusForbidden, as(user, consolePost(query)).code, "%s %s", user, query)
		}
		for _, query := range []string{"?view=endpoint&endpoint=stripe", "?view=events&state=delivered", "?view=event&id=evt_1"} {
			assert.NotRegexp(
				t,
				`method="post"|view=replay|view=discard`,
				as(user, consoleGet(query)).body,
				"%s %s",
				user,
				query,
			)
		}
	}
	for _, private := range []string{payloadMark, appBody, "a header", "view=body"} {
		assert.Contains(t, as("ada", consoleGet("?view=event&id=evt_1")).body, private)
		for _, user := range []string{"bo", "cy", ""} {
			assert.NotContains(t, as(user, consoleGet("?view=event&id=evt_1")).body, private, user)
		}
	}
	for _, r := range []request{consoleGet("?view=body&id=evt_1"), consoleGet("?view=events&text=a"), consoleGet("?view=event&text=a"), consoleGet("?view=discard&text=a"), consolePost("?view=replay&text=a")} {
		assert.Equal(t, http.StatusForbidden, as("cy", r).code, r.path)
	}
	assert.Equal(t, http.StatusSeeOther, as("cy", consolePost("?view=pause&endpoint=stripe")).code)
}
