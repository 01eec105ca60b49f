package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRenamedEndpointKeepsItsEventsKeysAndOrder(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := startApp(t)
		s.start(endpoint(app.target(), "once_per_object charge.succeeded"))
		delivered, underWay, waiting, later := newEvent(
			"evt_1",
		), newEvent(
			"evt_2",
		).forCustomer(
			"cus_1",
		), newEvent(
			"evt_3",
		).forCustomer(
			"cus_1",
		), newEvent(
			"evt_4",
		).forCustomer(
			"cus_1",
		)
		s.accept(delivered)
		app.expect(delivered)
		app.hold()
		s.accept(underWay, waiting)
		attempt := app.expect(underWay)

		s.reload(endpoint(app.target(), "once_per_object charge.succeeded", "name shop", "renamed_from stripe"))
		s.accept(later)
		sameObject := newEvent("evt_5")
		sameObject.objectID, sameObject.amountRefunded = delivered.objectID, 1
		for _, e := range []event{delivered, underWay, waiting, sameObject} {
			s.expect(duplicate, e.request())
		}
		app.answerAll(http.StatusOK)
		attempt.finish()
		assert.Equal(t, "shop", app.expect(waiting).Header.Get("Postern-Endpoint"))
		app.expect(later)
		s.waitUntil(
			"every event under the new name",
			func() bool { return len(s.list("--endpoint", "shop", "--state", "delivered").ids()) == 4 },
		)

		s.stop()
		s.restart()
		s.expect(duplicate, delivered.request())
		assert.Empty(t, s.problems())
		assert.NotContains(t, s.postern("status"), "NOT IN THE CONFIG")
		s.expectNothingMore(app)
		assert.ErrorContains(
			t,
			s.validate(
				endpoint(app.target()),
				endpointAt("/new", "name shop", "renamed_from stripe", otherSecret.option()),
			),
			"no longer be in use",
		)
	})
}

func TestMovingAnEndpointsEventsLeavesTheDeliveredOnes(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	delivered, waiting := newEvent("evt_1"), newEvent("evt_2")
	s.accept(delivered)
	app.expect(delivered)
	s.postern("pause", "stripe")
	s.accept(waiting)
	s.reload(endpoint(app.target(), "name shop"))

	assert.Equal(
		t,
		"Replayed 1 event (1 pending).\n",
		s.postern("replay", "--endpoint", "stripe", "--to", "shop", "--yes"),
	)
	app.expect(waiting)
	s.expectNothingMore(app)
}

func TestTwoRenamesKeepDuplicatesAndAPause(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := startApp(t)
		s.start(endpoint(app.target()))
		delivered, waiting := newEvent("evt_1"), newEvent("evt_2")
		s.accept(delivered)
		app.expect(delivered)
		s.postern("pause", "stripe")
		s.accept(waiting)

		s.reload(endpoint(app.target(), "name shop", "renamed_from stripe"))
		s.reload(endpoint(app.target(), "name payments", "renamed_from shop"))
		s.expect(duplicate, delivered.request())
		s.expect(duplicate, waiting.request())
		assert.True(t, s.statusOf("payments").Paused)

		s.postern("resume", "payments")
		assert.Equal(t, "payments", app.expect(waiting).Header.Get("Postern-Endpoint"))
		s.stop()
		s.start(endpoint(app.target(), "name payments"))
		s.expect(duplicate, delivered.request())
		s.expectNothingMore(app)
	})
}

func TestAHungAttemptDoesNotStopARenamedEndpoint(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *server) {
		app := startApp(t)
		s.start(endpoint(app.target()))
		hung, other := newEvent("evt_1").forCustomer("cus_1"), newEvent("evt_2").forCustomer("cus_2")
		app.hold()
		s.accept(hung)
		attempt := app.expect(hung)

		s.reload(endpoint(app.target(), "name shop", "renamed_from stripe"))
		app.answerAll(http.StatusOK)
		s.accept(other)
		app.expect(other)
		attempt.finish()
		s.expectNothingMore(app)
	})
}

func TestARestoreThatWouldMixDuplicateKeysIsRefused(t *testing.T) {
	t.Parallel()
	source, app := startQueue(t)
	source.accept(newEvent("evt_1"))
	source.reload(endpoint(app.target(), "name shop", "renamed_from stripe"))
	source.postern("pause", "shop")
	both := []string{endpoint(app.target()), endpointAt("/shop", "name shop", otherSecret.option(), app.target())}
	source.load(both...)
	source.postern("pause", "stripe")
	file := writeFile(t, t.TempDir(), "inbox.backup", source.postern("backup"))

	used, own := startServer(t, both...), newEvent("evt_2")
	used.accept(own)
	assert.Contains(t, used.posternFails("restore", file).Stderr, "restore into an empty store")
	used.expect(duplicate, own.request())

	empty := startServer(t, both...)
	empty.postern("restore", file)
	empty.accept(own)
	empty.postern("restore", file)
}
