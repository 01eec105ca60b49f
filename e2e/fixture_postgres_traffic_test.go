package e2e

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// traffic is a provider and an app for tests that send more events than they could name.
type traffic struct {
	*load.Provider

	t         *testing.T
	events    *load.Events
	app       *load.App
	stopFlood func()

	// busy holds the customers that the app is working on. An overlap is a second event of one of them.
	busy     sync.Map
	overlaps atomic.Int64
}

// newTraffic returns traffic whose app is not listening yet.
func newTraffic(t *testing.T) *traffic {
	t.Helper()
	// Neighbours share a customer, so that they contend for a turn.
	events, err := load.Shape{Size: 2500, Customers: 100, Burst: 4}.Events()
	require.NoError(t, err)
	tr := &traffic{
		Provider:  load.NewProvider(),
		t:         t,
		events:    events,
		app:       load.NewApp(freeAddr(t), events),
		stopFlood: func() {},
	}
	tr.app.Exact, tr.app.Work = true, tr.work
	t.Cleanup(func() {
		tr.stopFlood()
		assert.NoError(t, tr.app.Close())
	})
	return tr
}

func startTraffic(t *testing.T) *traffic {
	t.Helper()
	tr := newTraffic(t)
	require.NoError(t, tr.app.Listen(t.Context()))
	return tr
}

func (tr *traffic) work(serial int, _ *http.Request) int {
	customer := tr.events.Customer(serial)
	if _, taken := tr.busy.LoadOrStore(customer, true); taken {
		tr.overlaps.Add(1)
	}
	// An attempt must last a moment for another to be seen beside it.
	time.Sleep(2 * time.Millisecond)
	tr.busy.Delete(customer)
	return http.StatusOK
}

// endpoint returns the directive that queues for the app.
func (tr *traffic) endpoint(options ...string) string {
	return endpoint("to "+tr.app.Addr, lines(options...))
}

func (tr *traffic) sender(s *server, connections int) *load.Sender {
	sender := load.NewSender(s.URL(hookPath), mainSecret.value(), connections, tr.events)
	tr.t.Cleanup(sender.Close)
	return sender
}

// flood spreads the load over these nodes from now on. What others had not answered goes to them too.
func (tr *traffic) flood(nodes ...*server) {
	tr.stopFlood()
	var senders []*load.Sender
	for _, s := range nodes {
		senders = append(senders, tr.sender(s, 12/len(nodes)))
	}
	tr.stopFlood = tr.Flood(tr.t.Context(), senders...)
}

// await waits for that many acknowledgements from now.
func (tr *traffic) await(count int) {
	tr.t.Helper()
	require.NoError(tr.t, tr.AwaitMore(tr.t.Context(), count))
}

// finish ends the flood, requires that the app and the inbox have every event, and returns their number.
func (tr *traffic) finish(s *server) int {
	tr.t.Helper()
	tr.stopFlood()
	require.NoError(tr.t, tr.Finish(tr.t.Context(), tr.sender(s, 1), tr.app))
	s.awaitStored(tr.Tally().Acknowledged)
	return tr.Tally().Acknowledged
}

// expectExactlyOnce requires that each of count events came once, and in its turn.
func (tr *traffic) expectExactlyOnce(count int) {
	tr.t.Helper()
	require.NoError(tr.t, tr.app.Audit(count))
	assert.Zero(tr.t, tr.overlaps.Load(), "events beside another of their customer")
}
