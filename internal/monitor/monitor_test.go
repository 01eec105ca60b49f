package monitor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

const accepted, unsigned = string(event.VerdictAccepted), string(verifier.MissingHeader)

// A rig is a monitor with one endpoint, on a fake clock.
type rig struct {
	*testing.T
	monitor  *Monitor
	endpoint *Endpoint
	target   *Target
	logs     *observer.ObservedLogs
}

func run(t *testing.T, scenario func(r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.restart()
		defer time.Sleep(time.Second) // for the count of log lines that were left out
		scenario(r)
	})
}

func (r *rig) restart() {
	core, logs := observer.New(zap.InfoLevel)
	r.monitor, r.logs = New(zap.New(core)), logs
	r.endpoint = r.monitor.Endpoint(storetest.Endpoint)
	r.endpoint.Expect(accepted, unsigned)
	r.target = r.endpoint.Target(event.DefaultTarget)
}

func newEvent() *event.Event { return storetest.Sample{ID: "evt_1"}.Arrival().Event }

func (r *rig) accept() { r.endpoint.Request(&Request{Outcome: accepted, Event: newEvent()}) }

func (r *rig) refuse() {
	r.endpoint.Request(&Request{Outcome: unsigned, Refusal: &verifier.Refusal{Reason: verifier.MissingHeader}})
}

func (r *rig) state() HealthState {
	health, _ := r.target.Health()
	return health.State
}

func (r *rig) messages() (messages []string) {
	for _, line := range r.logs.TakeAll() {
		messages = append(messages, line.Message)
	}
	return messages
}

func TestOneReportReachesTheLogTheMetricsAndTheFeed(t *testing.T) {
	run(t, func(r *rig) {
		evt := newEvent()
		evt.Deliveries[0].Conclude(event.Dead, "", event.Now())

		r.target.ReportDelivery(
			&DeliveryReport{Event: evt, Result: &sink.Result{Status: 500}, Reason: "the app answered 500"},
		)

		assert.Equal(r, []string{"event is dead"}, r.messages())
		assert.InDelta(r, 1, testutil.ToFloat64(r.target.attempts[Dead]), 0)
		assert.Zero(r, testutil.ToFloat64(r.target.attempts[Failed]))
		activities := r.monitor.Feed.After(r.Context(), 0)
		require.Len(r, activities, 1)
		assert.Equal(r, Dead, activities[0].Outcome)
		require.Len(r, r.monitor.Deaths, 1)
		assert.Equal(r, "evt_1", (<-r.monitor.Deaths).EventID)
	})
}

func TestOutageIsLoggedWhenItBeginsAndEndsAndNotAtEachProbe(t *testing.T) {
	run(t, func(r *rig) {
		assert.Equal(r, Unknown, r.state())
		for range 10 {
			r.target.SetHealth(Health{State: Down})
			r.target.ReportDelivery(
				&DeliveryReport{
					Event:    newEvent(),
					Result:   &sink.Result{Outcome: sink.Unavailable, Status: 502},
					InOutage: true,
				},
			)
		}
		r.target.SetHealth(Health{State: Up})

		assert.Equal(r, []string{"app is unreachable", "app is reachable again"}, r.messages())
	})
}

func TestFailedInlineAttemptDoesNotLeaveTheAppDownForEver(t *testing.T) {
	run(t, func(r *rig) {
		r.target.ReportDelivery(
			&DeliveryReport{Event: newEvent(), Result: &sink.Result{Outcome: sink.Unreachable}, Inline: true},
		)
		assert.Equal(r, Down, r.state())

		time.Sleep(inlineMemory)
		assert.Equal(r, Unknown, r.state())
	})
}

func TestRefusalsCountForAnHour(t *testing.T) {
	run(t, func(r *rig) {
		r.refuse()
		time.Sleep(30 * time.Minute)
		r.refuse()
		r.accept()
		time.Sleep(30 * time.Minute)

		passed, refusals := r.endpoint.LastHour()

		assert.Equal(r, 1, passed)
		assert.Equal(r, map[string]int{unsigned: 1}, refusals)
		assert.Zero(r, r.endpoint.Recent().WronglySigned, "any scanner sends unsigned requests")
	})
}

func TestFollowerThatFellBehindSeesAJumpInPosition(t *testing.T) {
	run(t, func(r *rig) {
		for range feedLength + 10 {
			r.accept()
		}

		activities := r.monitor.Feed.After(r.Context(), 5)

		require.Len(r, activities, feedLength)
		assert.EqualValues(r, 11, activities[0].Position)
		r.monitor.Feed.Close()
		assert.Nil(r, r.monitor.Feed.After(r.Context(), r.monitor.Feed.Position()))
	})
}

func TestChartsSurviveARestartAndRefusalsAloneAreNotWritten(t *testing.T) {
	dir := t.TempDir()
	run(t, func(r *rig) {
		eventStore := storetest.NewFixture(
			r.T,
			func() store.Backend { return embedded.New(embedded.Options{Dir: dir, Logger: zap.NewNop()}) },
		).Store
		total := func(span Range) (sum Figures) {
			intervals, err := r.monitor.Traffic.Read(r.Context(), eventStore, AllEndpoints, span)
			require.NoError(r, err)
			for _, interval := range intervals {
				sum.Add(interval.Figures)
			}
			return sum
		}
		hour, day := Ranges[0], Ranges[1]
		r.refuse()
		assert.Zero(r, r.monitor.Traffic.Save(r.Context(), eventStore, false))
		r.accept()
		assert.Positive(r, r.monitor.Traffic.Save(r.Context(), eventStore, false))

		r.restart()
		r.accept()
		assert.Equal(r, Figures{Accepted: 2, Refused: 1}, total(hour))

		time.Sleep(2 * time.Hour)
		assert.Zero(r, total(hour))
		assert.Equal(r, Figures{Accepted: 2, Refused: 1}, total(day))
	})
}
