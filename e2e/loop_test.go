package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *server) countProblems(kind string) (count int) {
	for _, open := range s.problems() {
		if open.Kind == kind {
			count++
		}
	}
	return count
}

func TestADeliveryLoopKeepsTheEventPendingAndOpensAProblem(t *testing.T) {
	t.Parallel()
	s, app, chat := newServer(t), startApp(t), startChat(t)
	s.global = block("postern", chat.option)
	s.start(endpoint(startNginxFor(t, s.Addr), "success 2xx 5xx", "retry_for 1ms"))
	e := newEvent("evt_1")

	s.accept(e)

	chat.expect("delivery_loop", "open")
	s.logged(match{"msg": "request refused", "reason": "loop_detected"})
	s.stop()
	s.restart()
	s.awaitProblem("delivery_loop")
	assert.Equal(t, []string{e.id}, s.list("--state", "pending").ids())
	assert.Zero(t, s.countProblems("app_down"))

	s.reload(endpoint(app.target()))
	app.expect(e)
	chat.expect("delivery_loop", "resolved")
}

func TestInlineAndObservedLoopsAreAnswered508(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"inline", "observe"} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			s := newServer(t)
			s.start(endpoint("to "+s.Addr, option))
			s.expect("508 loop_detected", newEvent("evt_1").request())
			s.awaitProblem("delivery_loop")
		})
	}
}

func TestASecondPosternIsNoLoopUnlessItLeadsBack(t *testing.T) {
	t.Parallel()
	inner, app := startQueue(t)
	outer := startServer(t, endpoint("to "+inner.Addr))
	first, second := newEvent("evt_1"), newEvent("evt_2")

	outer.expect(accepted, first.request().withHeader("CDN-Loop", "cloudflare; loops=1, postern-guess-stripe"))
	assert.Regexp(t, `^cloudflare; loops=1(, postern-\w+-stripe){3}$`, app.expect(first).Header.Get("CDN-Loop"))

	inner.reload(endpoint("to " + outer.Addr))
	outer.accept(second)
	inner.awaitProblem("delivery_loop")
	assert.Equal(t, []string{second.id}, inner.list("--state", "pending").ids())
}

func TestAnAppsOwn508IsNoLoop(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.answerAll(http.StatusLoopDetected)
	s.accept(newEvent("evt_1"))
	require.Equal(t, "the app answered 508", s.logged(match{"msg": "delivery failed"}).Field("reason"))
	assert.Zero(t, s.countProblems("delivery_loop"))
}
