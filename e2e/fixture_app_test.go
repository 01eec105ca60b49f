package e2e

import (
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v87/webhook"
)

// appBody is the body of the app's usual answer.
const appBody = "from the app"

// maxUnread is more deliveries than any test leaves unread.
const maxUnread = 1 << 14

// app stands in for the application behind Postern. It hands each request to
// the test, and answers 200 until told otherwise.
type app struct {
	t        *testing.T
	addr     string
	arrivals chan *delivery

	mu     sync.Mutex
	status int // of every answer; 0 leaves each to the test
	active map[*delivery]struct{}
}

// delivery is one request that reached the app.
type delivery struct {
	*http.Request

	body      []byte
	id        string // from the body
	at        time.Time
	alongside []string // the IDs that the app was still working on
	replies   chan reply
}

// reply is an answer for the app to give.
type reply struct {
	status int
	header http.Header
	body   string
}

// newApp returns an app that is down: it has an address, but refuses connections.
func newApp(t *testing.T) *app {
	t.Helper()
	return &app{
		t:        t,
		addr:     freeAddr(t),
		arrivals: make(chan *delivery, maxUnread),
		status:   http.StatusOK,
		active:   map[*delivery]struct{}{},
	}
}

func startApp(t *testing.T) *app {
	t.Helper()
	a := newApp(t)
	a.start()
	return a
}

func (a *app) start() {
	a.t.Helper()
	listener, err := new(net.ListenConfig).Listen(a.t.Context(), "tcp", a.addr)
	require.NoError(a.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: a, ReadHeaderTimeout: waitTimeout}}
	server.Start()
	a.t.Cleanup(server.Close)
}

// target returns the endpoint option that queues for the app.
func (a *app) target() string { return "to " + a.addr }

// proxy returns the directive that sends a site's traffic to the app.
func (a *app) proxy() string { return "reverse_proxy " + a.addr }

// answerAll makes the app answer later requests at once, with this status.
func (a *app) answerAll(status int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status = status
}

// hold makes each later request wait until the test answers its delivery.
func (a *app) hold() { a.answerAll(0) }

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the server was killed in mid-request
	}
	var envelope struct {
		ID string `json:"id"`
	}
	_ = json.Unmarshal(body, &envelope) // a page view has no ID
	d := &delivery{Request: r, body: body, id: envelope.ID, at: time.Now(), replies: make(chan reply, 1)}

	a.begin(d)
	answer := reply{status: http.StatusServiceUnavailable}
	select {
	case answer = <-d.replies:
	case <-r.Context().Done():
	case <-a.t.Context().Done():
	}
	a.end(d) // before the answer, which lets Postern start the next one

	maps.Copy(w.Header(), answer.header)
	w.WriteHeader(answer.status)
	_, _ = io.WriteString(w, answer.body)
}

func (a *app) begin(d *delivery) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for other := range a.active {
		d.alongside = append(d.alongside, other.id)
	}
	a.active[d] = struct{}{}
	if a.status != 0 {
		d.answer(a.status)
	}
	a.arrivals <- d
}

func (a *app) end(d *delivery) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.active, d)
}

// next waits for the next request, whatever it is.
func (a *app) next() *delivery {
	a.t.Helper()
	return receive(a.t, a.arrivals, "a request at the app")
}

// expect requires that the next request is this event, byte for byte, under a
// signature that stripe-go accepts for mainSecret.
func (a *app) expect(e event) *delivery {
	a.t.Helper()
	return a.expectSignedBy(mainSecret, e)
}

func (a *app) expectSignedBy(s secret, e event) *delivery {
	a.t.Helper()
	d := a.next()
	require.Equal(a.t, e.id, d.id, "the next event at the app")
	require.Equal(a.t, string(e.body()), string(d.body))
	require.NoError(a.t, d.verify(s.value()))
	return d
}

// expectAll is like expect for events that may arrive in any order.
func (a *app) expectAll(events ...event) []*delivery {
	a.t.Helper()
	missing := slices.Clone(events)
	var deliveries []*delivery
	for range events {
		d := a.next()
		i := slices.IndexFunc(missing, func(e event) bool { return e.id == d.id })
		require.NotEqual(a.t, -1, i, "%s is unexpected, or came twice", d.id)
		require.Equal(a.t, string(missing[i].body()), string(d.body))
		require.NoError(a.t, d.verify(mainSecret.value()))
		missing = slices.Delete(missing, i, i+1)
		deliveries = append(deliveries, d)
	}
	return deliveries
}

// verify checks the signature and its age as an app that uses stripe-go does.
func (d *delivery) verify(secretValue string) error {
	return webhook.ValidatePayload(d.body, d.Header.Get(signatureHeader), secretValue)
}

// finish lets a held request succeed.
func (d *delivery) finish() { d.answer(http.StatusOK) }

func (d *delivery) answer(status int) { d.answerWith(reply{status: status, body: appBody}) }

// answerWith ends a held request. It does nothing to one that has its answer.
func (d *delivery) answerWith(r reply) {
	select {
	case d.replies <- r:
	default:
	}
}
