package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

func TestAnOutageSendsOneMessageAndOneAllClear(t *testing.T) {
	t.Parallel()
	app, chat, box := newApp(t), startChat(t), startMailbox(t)
	s := newServer(t).withGlobal(
		chat.option,
		"notify_after 3s",
		"notify smtp://shop:"+secretMark+"%2F@"+box.addr+"?from=postern@shop.example&to=ops+alerts@shop.example,owner@shop.example",
	)
	s.start(endpoint(app.target()))
	assert.NotContains(t, s.postern("status", "--check"), "Nobody will be told")
	s.accept(newEvent("evt_1"))

	s.awaitProblem("app_down")
	opened := chat.expect("app_down", "open")
	assert.Equal(t, notification{"app_down", "open", "stripe", "default", opened.Text, opened.Text, 1}, opened)
	assert.Regexp(t, "app has been down since.*1 event is waiting.*refused.*caddy postern list", opened.Text)
	letter := receive(t, box.letters, "a letter")
	assert.Contains(t, letter.Header.Get("Subject"), "app_down is open (stripe)")
	assert.Equal(t, "<ops+alerts@shop.example>, <owner@shop.example>", letter.Header.Get("To"))

	s.stop()
	s.restart()
	assert.Equal(t, "app_down", s.problems()[0].Kind, "a restart does not lose it")
	app.start()
	chat.expect("app_down", "resolved")
	assert.Contains(t, receive(t, box.letters, "a letter").Header.Get("Subject"), "resolved")
	s.postern("status", "--check")
}

func TestAShortOutageSendsNothing(t *testing.T) {
	t.Parallel()
	app, chat := newApp(t), startChat(t)
	s := newServer(t).withGlobal(chat.option)
	s.start(endpoint(app.target()))
	s.accept(newEvent("evt_1"))
	s.logged(match{"msg": "problem is open", "kind": "app_down"})
	app.start()
	s.logged(match{"msg": "problem is resolved", "kind": "app_down"})
	chat.expectSilence(s)
}

func TestTwoNodesSendOneMessageForManyDeadEvents(t *testing.T) {
	t.Parallel()
	app, chat, database := startApp(t), startChat(t), newDatabase(t)
	a, b := newNode(t, database).withGlobal(chat.option), newNode(t, database).withGlobal(chat.option)
	a.start(endpoint(app.target(), shortRetry))
	b.start(endpoint(app.target(), shortRetry))
	app.answerAll(http.StatusInternalServerError)

	a.accept(unrelatedEvents(4)...)
	chat.expect("dead_events", "open")
	b.accept(newEvent("evt_one_more"))
	b.awaitProblem("dead_events")
	a.Kill()
	a.restart()
	chat.expectSilence(a)

	b.postern("discard", "--state", "dead", "--yes")
	chat.expect("dead_events", "resolved")
	chat.expectSilence(b)
}

func TestAReadOnlyDatabaseIsAProblemThatOneNodeReports(t *testing.T) {
	t.Parallel()
	app, chat, database := startApp(t), startChat(t), newDatabase(t)
	var nodes []*server
	for range 2 {
		s := newNode(t, database).withGlobal(chat.option, "notify_after 0")
		s.start(endpoint(app.target()))
		nodes = append(nodes, s)
	}
	chat.expectSilence(nodes[0])
	name := parseURL(t, database).Path[1:]
	setReadOnly := func(value string) {
		require.NoError(
			t,
			pgtest.Exec(
				t.Context(),
				sharedCluster.cluster.URL,
				"ALTER DATABASE "+name+" SET default_transaction_read_only = "+value,
			),
		)
		require.NoError(
			t,
			pgtest.Exec(
				t.Context(),
				sharedCluster.cluster.URL,
				"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '"+name+"'",
			),
		)
	}

	setReadOnly("on")
	for _, s := range nodes {
		s.expect(storeUnavailable, newEvent("evt_1").request())
		s.awaitProblem("store_failing")
		s.expectMetrics(samples{"store_up": 0})
	}
	chat.expect("store_failing", "open")
	chat.expectSilence(nodes[1])

	setReadOnly("off")
	chat.expect("store_failing", "resolved")
	nodes[1].awaitNoProblem("store_failing")
	chat.expectSilence(nodes[0])
}

func TestProblemsOfTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	app, chat := startApp(t), startChat(t)
	s := newServer(t).withGlobal(chat.option, "min_free_disk 1000TB")
	s.start(endpoint(app.target()))
	s.expect(storeUnavailable, newEvent("evt_1").request())
	s.awaitProblem("disk_low")
	chat.expect("disk_low", "open")
	s.withGlobal(chat.option).load(endpoint(app.target()))
	chat.expect("disk_low", "resolved")

	s.accept(newEvent("evt_1"))
	s.stop()
	require.NoError(t, os.RemoveAll(filepath.Join(s.storeDir(), "index")))
	s.restart()
	s.awaitProblem("store_damaged")
	assert.Contains(t, chat.expect("store_damaged", "open").Text, filepath.Join(s.storeDir(), "damaged"))
	require.NoError(t, os.RemoveAll(filepath.Join(s.storeDir(), "damaged")))
	chat.expect("store_damaged", "resolved")
}

func TestFailingSilentAndBacklogOpenAndClose(t *testing.T) {
	t.Parallel()
	s, app := newServer(t), startApp(t)
	s.useFirstReleaseStore() // whose pending events are old
	app.answerAll(http.StatusInternalServerError)
	site := endpointAt(hookPath, "secret whsec_fixture live", mainSecret.option(), app.target(), "expect_every 4s")
	s.start(site)
	assert.Equal(t, 1, strings.Count(s.postern("status"), "Nobody will be told"))
	s.awaitProblem("silent")
	s.awaitProblem("backlog")

	s.accept(unrelatedEvents(5)...)
	s.awaitNoProblem("silent")
	s.awaitProblem("app_failing")

	s.postern("discard", "--state", "held", "--yes")
	app.answerAll(http.StatusOK)
	s.awaitNoProblem("app_failing")
	s.awaitNoProblem("backlog")
}

func TestEventsStayInSightAfterTheLastDirectiveIsRemoved(t *testing.T) {
	t.Parallel()
	for name, global := range map[string]func(*testing.T) string{
		"default store": func(*testing.T) string { return "" }, "own directory": func(t *testing.T) string { return storeAt(t.TempDir()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, app, e := newServer(t), newApp(t), newEvent("evt_1")
			own := global(t)
			s.global = own
			s.start(endpoint(app.target()))
			s.accept(e)
			s.logged(match{"msg": "app is unreachable"})

			s.global = ""
			s.reload("respond ok")
			s.awaitProblem("orphaned_events")
			s.stop()
			s.restart()
			s.awaitProblem("orphaned_events")
			assert.Equal(t, []string{e.id}, s.list("--state", "pending").ids())

			app.start()
			s.global = own
			s.reload(endpoint(app.target()))
			app.expect(e)
			s.awaitNoProblem("orphaned_events")
		})
	}
}

func TestWrongSignaturesAreAProblemOnlyWhileNonePasses(t *testing.T) {
	t.Parallel()
	s := newServer(t).withGlobal("notify_after 1s")
	s.global += "\ndebug"
	s.start(endpoint(startApp(t).target()))
	forge := func() { s.expect("401 signature_mismatch", newEvent("evt_forged").request().signedBy(otherSecret)) }
	for range 50 {
		forge()
	}
	require.Empty(t, s.problems(), "anyone can send a burst")

	s.waitUntil("the problem", func() bool {
		forge()
		return len(s.Log.Find(caddyEvent("postern_verification_failing"))) > 0
	})
	assert.Equal(t, "signature_mismatch", s.emitted("postern_problem_opened")["reason"])
	assert.True(t, s.statusOf("stripe").VerificationFailing)
	s.stop()
	s.restart()
	s.awaitProblem("signatures_failing")

	s.accept(newEvent("evt_1"))
	s.emitted("postern_verification_recovered")
	s.awaitNoProblem("signatures_failing")
}

func TestADeadNotifyURLHoldsNothingUpAndIsRetried(t *testing.T) {
	t.Parallel()
	app, hung, broken, pulse := startApp(t), startChat(t), startChat(t), startApp(t)
	hung.hold()
	broken.answerAll(http.StatusInternalServerError)
	s := newServer(t).withGlobal(hung.option, broken.option, "heartbeat http://"+pulse.addr+"/"+secretMark)
	s.start(endpoint(app.target(), shortRetry))
	assert.Equal(t, http.MethodGet, pulse.next().Method)

	s.acceptUntilDead(app, newEvent("evt_dead"))
	waiting := hung.next()
	s.expectNothingMore(app)
	waiting.finish()

	broken.expect("dead_events", "open")
	s.logged(match{"msg": "notification failed, and will be retried"})
	status := s.postern("status")
	assert.Regexp(t, `notify #2 \(http\) has been FAILING.*answered 500`, status)
	assert.NotContains(t, status, broken.addr)
	broken.answerAll(http.StatusOK)
	s.logged(match{"msg": "notification sent", "destination": "notify #2 (http)"})

	hung.answerAll(http.StatusNotFound)
	assert.Regexp(
		t,
		`#1 \(http\) +it answered 404\n.*#2 \(http\) +ok\nheartbeat \(http\) +ok`,
		s.posternFails("notify", "--test").Stdout,
	)
}
