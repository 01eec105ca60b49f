package delivery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type sample = storetest.Sample

// A call is one request that the app got.
type call struct {
	id     string
	at     time.Duration
	status int
}

// A rig is a dispatcher with default options on a real store and a fake clock.
type rig struct {
	*storetest.Fixture
	target     *endpoint.Target
	dispatcher *Dispatcher
	watched    *monitor.Target
	logs       *observer.ObservedLogs
	began      time.Time

	mu    sync.Mutex
	calls []call
}

// Beside a status, an app can give these.
const refuses, hangs = -1, -2

// run gives scenario a rig whose app answers each event ID as it says. The dispatcher starts at once.
func run(t *testing.T, app func(r *rig, id string) int, scenario func(r *rig)) {
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		r := &rig{
			began:   time.Now(),
			logs:    logs,
			watched: monitor.New(zap.New(core)).Endpoint(storetest.Endpoint).Target(event.DefaultTarget),
		}
		r.Fixture = storetest.NewFixture(
			t,
			func() store.Backend { return embedded.New(embedded.Options{Dir: dir, Logger: zap.NewNop()}) },
		)
		r.Ctx = t.Context()
		stripe, err := verifier.Lookup("stripe")
		require.NoError(t, err)
		checker, err := verifier.New(
			stripe,
			verifier.Options{Secrets: []verifier.Secret{{Value: "whsec_a", Label: "live"}}},
		)
		require.NoError(t, err)
		ended := make(chan struct{})
		r.target = &endpoint.Target{
			Name:        event.DefaultTarget,
			Endpoint:    &endpoint.Endpoint{Name: storetest.Endpoint, Verifier: checker, StoreID: rand.Text},
			Concurrency: endpoint.DefaultConcurrency,
			RetryFor:    endpoint.DefaultRetryFor,
			Sink: sink.HandlerFunc(func(w http.ResponseWriter, request *http.Request) error {
				id, at := request.Header.Get("Postern-Event-Id"), r.now()
				status := app(r, id)
				r.mu.Lock()
				r.calls = append(r.calls, call{id, at, status})
				r.mu.Unlock()
				switch status {
				case refuses:
					return sink.ErrUnreachable
				case hangs:
					select {
					case <-request.Context().Done():
					case <-ended:
					}
					return errors.New("cut off")
				}
				w.WriteHeader(status)
				return nil
			}),
			Refresh: func(_ context.Context, evt *event.Event, _ []byte) ([]byte, error) {
				if strings.HasPrefix(evt.ID, "postponed") {
					return nil, errors.New("the provider's API is down")
				}
				return nil, nil
			},
		}
		r.dispatcher = NewDispatcher(Options{
			Queue: storetest.Queue, Store: r.Store, Monitor: r.watched, Stopping: func() bool { return false },
			Memory: NewMemoryBudget(),
			Keys: func(_ *endpoint.Endpoint, record *event.Record) ([]*verifier.Key, error) {
				if strings.HasPrefix(record.Event.ID, "held") {
					return nil, nil
				}
				return checker.Keys(), nil
			},
		})
		defer func() {
			close(ended)
			require.NoError(t, r.dispatcher.Stop(context.Background()))
			time.Sleep(time.Second) // for the count of log lines that were left out
		}()
		r.dispatcher.SetTarget(r.target)
		scenario(r)
	})
}

func (r *rig) now() time.Duration { return time.Since(r.began) }

func (r *rig) until(at time.Duration) {
	time.Sleep(at - r.now())
	synctest.Wait()
}

func (r *rig) callsWhere(wanted func(call) bool) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c call) bool { return !wanted(c) })
}

func (r *rig) taken(prefix string) (ids []string) {
	for _, c := range r.callsWhere(func(c call) bool { return c.status == http.StatusOK && strings.HasPrefix(c.id, prefix) }) {
		ids = append(ids, c.id)
	}
	return ids
}

func (r *rig) state() monitor.HealthState {
	health, _ := r.watched.Health()
	return health.State
}

// add sends events named prefix0, prefix1 and so on, each with an order key of its own.
func (r *rig) add(prefix string, count int) {
	for i := range count {
		r.Accept(sample{ID: fmt.Sprint(prefix, i), Customer: fmt.Sprint(prefix, i)})
	}
}

// downUntil returns an app that gives status to everything before a time.
func downUntil(end time.Duration, status int) func(*rig, string) int {
	return func(r *rig, _ string) int {
		if r.now() < end {
			return status
		}
		return http.StatusOK
	}
}

var outages = map[int]monitor.HealthState{
	refuses: monitor.Down,
	429:     monitor.Down,
	502:     monitor.Down,
	404:     monitor.Failing,
	500:     monitor.Failing,
}

func TestAnOutageKeepsEachCustomersOrder(t *testing.T) {
	for status, state := range outages {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			const end = 283 * time.Second
			run(t, downUntil(end, status), func(r *rig) {
				for step := range 4 {
					for _, customer := range "abcde" {
						r.Accept(sample{ID: fmt.Sprintf("%c%d", customer, step), Customer: string(customer)})
					}
					r.until(time.Duration(step)*time.Minute + 5*time.Second)
					assert.Equal(r, state, r.state())
				}
				r.until(end + 5*time.Second)
				for _, customer := range strings.Split("abcde", "") {
					assert.Equal(
						r,
						[]string{customer + "0", customer + "1", customer + "2", customer + "3"},
						r.taken(customer),
					)
				}
				assert.Equal(r, monitor.Up, r.state())
				assert.Less(r, r.logs.FilterLevelExact(zap.WarnLevel).Len(), 5, "probes are not logged")
				assert.Equal(r, 1, r.logs.FilterLevelExact(zap.ErrorLevel).Len())
			})
		})
	}
}

func TestAnOutageCostsFewAttemptsAndNoRetryTime(t *testing.T) {
	for status, state := range outages {
		for _, customers := range []int{1, 50, 3000} {
			t.Run(fmt.Sprint(status, "/", customers), func(t *testing.T) {
				run(t, downUntil(90*time.Second, status), func(r *rig) {
					r.Fill(
						3000,
						func(i int) sample { return sample{ID: fmt.Sprint(i), Customer: fmt.Sprint(i % customers)} },
					)
					r.until(90*time.Second - time.Millisecond)
					calls := r.callsWhere(func(call) bool { return true })
					assert.Less(r, len(calls), 100)
					for i := 1; i < len(calls); i++ {
						assert.LessOrEqual(r, calls[i].at-calls[i-1].at, 5*time.Second)
					}
					if oldest := r.Load(1).Event.Deliveries[0]; state == monitor.Down {
						assert.Zero(r, oldest.Retry.Spent)
					}
					r.until(95 * time.Second)
					assert.Len(r, r.taken(""), 3000)
				})
			})
		}
	}
}

func TestAnEventThatNeedsALaterOneIsTriedStraightAfterIt(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusServiceUnavailable} {
		for _, gap := range []time.Duration{0, 2 * time.Second, 5 * time.Minute} {
			t.Run(fmt.Sprint(status, "/", gap), func(t *testing.T) {
				run(t, func(r *rig, id string) int {
					customer, isFirst := strings.CutPrefix(id, "first")
					if isFirst && r.taken("second"+customer) == nil {
						return status
					}
					return http.StatusOK
				}, func(r *rig) {
					r.add("first", 8)
					r.until(gap)
					for i := range 8 {
						r.Accept(sample{ID: fmt.Sprint("second", i), Customer: fmt.Sprint("first", i)})
					}
					r.until(gap + 10*time.Second)
					assert.Len(r, r.taken(""), 16)
				})
			})
		}
	}
}

func TestPoisonEventsDelayNoOthersAndDie(t *testing.T) {
	// The hung ones' first attempts take three tasks of the four slots.
	for status, delay := range map[int]time.Duration{http.StatusServiceUnavailable: 0, http.StatusInternalServerError: 0, hangs: 3 * sink.SlowAfter} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			run(t, func(_ *rig, id string) int {
				if strings.HasPrefix(id, "poison") {
					return status
				}
				return http.StatusOK
			}, func(r *rig) {
				impatient := *r.target
				impatient.RetryFor = 20 * time.Minute
				r.dispatcher.SetTarget(&impatient)
				r.add("poison", 12)
				for minute := range 45 {
					r.add(fmt.Sprint("healthy", minute, "-"), 2)
					r.until(r.now())
					if r.now() >= delay {
						require.Len(r, r.taken("healthy"), 2*(minute+1))
					}
					r.until(time.Duration(minute+1) * time.Minute)
				}
				assert.Equal(r, 12, r.Summary().Counts[event.Dead])
				assert.Empty(r, r.logs.FilterMessageSnippet("app is").All(), "its health does not flap")
			})
		})
	}
}

func TestEventsThatNeverContactTheAppUseNoProbe(t *testing.T) {
	run(t, downUntil(2*time.Second, refuses), func(r *rig) {
		r.add("first", 1)
		r.add("held", 25)
		r.add("postponed", 200)
		r.add("healthy", 1)
		r.until(3 * time.Second)
		assert.Len(r, r.taken(""), 2)
	})
}

func TestASlowAttemptGivesUpItsSlotAndRunsOnce(t *testing.T) {
	run(t, func(_ *rig, id string) int {
		if strings.HasPrefix(id, "slow") {
			time.Sleep(70 * time.Second)
		}
		return http.StatusOK
	}, func(r *rig) {
		r.add("slow", 4)
		r.add("quick", 1)
		r.until(sink.SlowAfter)
		assert.Equal(r, []string{"quick0"}, r.taken(""))
		r.until(10 * time.Minute)
		assert.Len(r, r.callsWhere(func(call) bool { return true }), 5)
		assert.Equal(r, 5, r.Summary().Counts[event.Delivered])
	})
}

func TestProbesGoOnBesideAHungAttempt(t *testing.T) {
	run(t, func(r *rig, id string) int {
		if id == "hung0" {
			return hangs
		}
		return downUntil(30*time.Second, refuses)(r, id)
	}, func(r *rig) {
		r.add("hung", 1)
		r.add("waits", 1)
		r.until(35 * time.Second)
		assert.Equal(r, 1, r.Load(2).Event.Deliveries[0].Attempts, "a failed connection is no attempt")
		assert.Equal(r, []string{"waits0"}, r.taken(""))
	})
}

func TestHealthIsUnknownWithNothingToTry(t *testing.T) {
	run(t, downUntil(time.Hour, refuses), func(r *rig) {
		assert.Equal(r, monitor.Unknown, r.state())
		r.add("only", 1)
		r.until(5 * time.Second)
		assert.Equal(r, monitor.Down, r.state())
		r.Update(1, storetest.Discard)
		r.until(30 * time.Second)
		assert.Equal(r, monitor.Unknown, r.state())
	})
}
