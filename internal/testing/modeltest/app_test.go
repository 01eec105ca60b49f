package modeltest

import (
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/sink"
)

// A behaviour is how the app treats one request.
type behaviour string

const (
	accepts       behaviour = "accepts"
	acceptsSlowly behaviour = "accepts slowly"
	isDown        behaviour = "is down"
	fails         behaviour = "fails"
	redirects     behaviour = "redirects"
	isBehindProxy behaviour = "is down behind a proxy"
	throttles     behaviour = "throttles"
	saysNothing   behaviour = "says nothing"
	panics        behaviour = "panics"
	timesOut      behaviour = "times out"
	// The rest ignore the request's context, as FastCGI does.
	acceptsLate     behaviour = "accepts late"
	failsLate       behaviour = "fails late"
	acceptsAndHangs behaviour = "accepts and hangs"
)

// A mood is the behaviours that the app chooses among.
type mood []behaviour

var (
	healthy = mood{accepts}
	moods   = []mood{
		healthy, {acceptsSlowly}, {accepts, acceptsSlowly}, {isDown}, {isDown, acceptsSlowly},
		{isBehindProxy}, {fails}, {isBehindProxy, accepts},
		{fails, redirects, throttles, saysNothing}, {panics}, {timesOut, acceptsLate, failsLate, acceptsAndHangs},
		{accepts, acceptsSlowly, isDown, fails, panics, timesOut, acceptsLate, failsLate, acceptsAndHangs},
	}
)

var errKilled = errors.New("the process was killed")

// An app is the receiver of deliveries. It shows each to the model.
type app struct {
	model *model
	name  string

	mu   sync.Mutex
	mood mood
	dice *rand.Rand
}

func (a *app) setMood(m mood) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mood = m
}

// choose returns a behaviour, and a time under the timeout for it to take.
func (a *app) choose() (behaviour, time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return pick(a.dice, a.mood), upTo(a.dice, timeout)
}

func (a *app) handler(killed <-chan struct{}) sink.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		does, lag := a.choose()
		body, err := io.ReadAll(r.Body)
		c := a.model.begin(a.name, r.Header, string(body))
		if c == nil {
			return err
		}
		defer a.model.end(c, does != isDown)
		if c.event.poison && does != isDown {
			does = fails
		}
		a.model.notef("    %s gets %s and %s (lag %s)", a.name, c.event.id, does, lag)
		return a.behave(w, c, does, lag, func(d time.Duration) error {
			select {
			case <-time.After(d):
				return nil
			case <-killed:
				return errKilled
			}
		})
	}
}

func (a *app) behave(
	w http.ResponseWriter, c *call, does behaviour, lag time.Duration, sleep func(time.Duration) error,
) error {
	reply := func(after time.Duration, status int) error {
		if err := sleep(after); err != nil {
			return err
		}
		if status == http.StatusOK {
			a.model.took(c)
		}
		http.Error(w, "about "+c.event.id, status)
		return nil
	}
	switch does {
	case isDown:
		return sink.ErrUnreachable
	case isBehindProxy:
		return reply(0, http.StatusBadGateway)
	case accepts:
		return reply(0, http.StatusOK)
	case acceptsSlowly:
		return reply(lag, http.StatusOK)
	case acceptsLate:
		return reply(timeout+lag, http.StatusOK)
	case fails:
		return reply(0, http.StatusInternalServerError)
	case failsLate:
		return reply(timeout+lag, http.StatusInternalServerError)
	case redirects:
		return reply(lag, http.StatusFound)
	case throttles:
		w.Header().Set("Retry-After", "5")
		return reply(0, http.StatusTooManyRequests)
	case panics:
		panic(http.ErrAbortHandler)
	case timesOut:
		return errors.Join(sleep(timeout), errors.New("the connection was dropped"))
	case acceptsAndHangs:
		// Postern looks at the status only just after the timeout, so a crash before then loses it.
		w.WriteHeader(http.StatusOK)
		if err := sleep(timeout + 250*time.Millisecond); err != nil {
			return err
		}
		a.model.took(c)
		return sleep(lag)
	default:
		return nil
	}
}
