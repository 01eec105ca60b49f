//go:build unix

package e2e

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const takeoverLimit = 15 * time.Second

const resultDropped = "an attempt's lease had passed to another node, so its result is dropped"

// takeover is three nodes, of which the victim is in the middle of an attempt at
// event 0. Event 1 is the same customer's next.
type takeover struct {
	*traffic
	victim    *server
	survivors []*server
	// failStuck is closed to have the app answer that attempt with 500.
	failStuck chan struct{}
}

func startTakeover(t *testing.T, database string) *takeover {
	t.Helper()
	o := &takeover{traffic: newTraffic(t), failStuck: make(chan struct{})}
	var attempted atomic.Bool
	stuck := make(chan int, 1)
	o.app.Work = func(serial int, r *http.Request) int {
		if attempted.Swap(true) {
			return o.work(serial, r)
		}
		stuck <- serial
		select {
		case <-o.failStuck:
		case <-r.Context().Done():
		}
		return http.StatusInternalServerError
	}
	require.NoError(t, o.app.Listen(t.Context()))
	// The victim is alone at first, so the attempt is its own.
	o.victim = startNodes(t, database, 1, o.endpoint())[0]
	o.accept(o.victim, 2)
	require.Zero(t, receive(t, stuck, "the first attempt"))
	o.survivors = startNodes(t, database, 2, o.endpoint())
	return o
}

func (o *takeover) signal(signal syscall.Signal) {
	o.t.Helper()
	require.NoError(o.t, syscall.Kill(o.victim.PID(), signal))
}

// accept sends the next few events to a node, one after another.
func (o *takeover) accept(s *server, count int) {
	o.t.Helper()
	for range count {
		require.Equal(o.t, accepted, o.SendOne(o.t.Context(), o.sender(s, 1)).Outcome())
	}
}

func (o *takeover) floodAll() {
	o.t.Helper()
	o.flood(o.victim, o.survivors[0], o.survivors[1])
	o.await(100)
}

// expect requires that the survivors deliver the victim's events in time, and the others too.
func (o *takeover) expect(struck time.Time) {
	t := o.t
	t.Helper()
	count := o.finish(o.survivors[0])
	receipts, repeats := o.app.Receipts(2), o.app.Totals().Repeats
	takenOver := receipts[0].First.Sub(struck)
	assert.Positive(t, takenOver, "the event was taken from a node that was well")
	assert.Less(t, takenOver, takeoverLimit)
	assert.True(t, receipts[1].First.After(receipts[0].First), "the customer's order")
	t.Logf("taken over in %s; %d of %d events repeated", takenOver.Round(time.Millisecond), repeats, count)
	assert.LessOrEqual(t, repeats, repeatsPerNode)
}

// expectUnderTraffic is expect while the survivors take all that was meant for the victim.
func (o *takeover) expectUnderTraffic(struck time.Time) {
	o.t.Helper()
	o.flood(o.survivors...)
	o.await(100)
	o.expect(struck)
	assert.Empty(o.t, o.Tally().Refusals)
	o.t.Logf("the slowest answer took %s", o.Tally().Slowest.Round(time.Millisecond))
}

// thaw requires that the victim's late failure changes nothing, and that it goes back to work.
func (o *takeover) thaw() {
	o.t.Helper()
	close(o.failStuck)
	o.signal(syscall.SIGCONT)
	o.victim.logged(match{"msg": resultDropped, "event_id": o.events.ID(0)})
	stored := o.victim.show(newEvent(o.events.ID(0)))
	assert.Equal(o.t, "delivered", stored.State)
	assert.Equal(o.t, 1, stored.Attempts)

	for _, s := range o.survivors {
		s.stop()
	}
	o.accept(o.victim, 1)
	o.finish(o.victim)
	assert.Equal(o.t, 1, o.app.Receipts(1)[0].Count)
}

// freezeInTransaction stops the victim again and again, until it is caught holding row locks.
func (o *takeover) freezeInTransaction(database string) (frozen time.Time) {
	t := o.t
	t.Helper()
	connection, err := pgx.Connect(newTimeoutContext(t), database)
	require.NoError(t, err)
	defer func() { assert.NoError(t, connection.Close(t.Context())) }()
	for range 200 {
		frozen = time.Now()
		o.signal(syscall.SIGSTOP)
		// The pause lets the server finish what was already on its way.
		_, err := connection.Exec(t.Context(), "SELECT pg_sleep(0.15)")
		require.NoError(t, err)
		var caught bool
		require.NoError(
			t,
			connection.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1
			AND state = 'idle in transaction' AND backend_xid IS NOT NULL AND state_change < now() - interval '100 ms')`,
				o.victim.Addr).Scan(&caught),
		)
		if caught {
			return frozen
		}
		o.signal(syscall.SIGCONT)
		o.await(15)
	}
	require.FailNow(t, "the node was never caught inside a transaction")
	return frozen
}

func TestPostgresKilledNodeIsTakenOver(t *testing.T) {
	t.Parallel()
	eachConnection(t, func(t *testing.T, database string) {
		o := startTakeover(t, database)
		o.floodAll()

		killed := time.Now()
		o.victim.Kill()

		o.expectUnderTraffic(killed)
	})
}

func TestPostgresFrozenNodeIsTakenOverAndCannotOverwrite(t *testing.T) {
	t.Parallel()
	o := startTakeover(t, newDatabase(t))

	frozen := time.Now()
	o.signal(syscall.SIGSTOP)

	o.accept(o.survivors[0], 3) // the last is another customer's
	o.expect(frozen)
	o.thaw()
}

func TestPostgresNodeFrozenInsideATransactionIsTakenOver(t *testing.T) {
	t.Parallel()
	database := newDatabase(t)
	o := startTakeover(t, database)
	o.floodAll()

	frozen := o.freezeInTransaction(database)

	o.expectUnderTraffic(frozen)
	o.thaw()
}
