// Package intake takes one request in. It reads the request, reaches a verdict
// with no side effects, and then acts on that: it stores the event and answers the sender.
package intake

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// storeTimeout bounds the wait for a stalled disk. Providers give up at about this point.
const storeTimeout = 10 * time.Second

// Queues is what intake needs of whatever delivers the queued events.
type Queues interface {
	// AwaitAttempt waits at most limit for the event's next attempt at the default target.
	AwaitAttempt(evt *event.Event, limit time.Duration)
	// RecordVerification is called before an event is stored, so that held events which it releases go first.
	RecordVerification(
		ctx context.Context,
		at *endpoint.Endpoint,
		secrets []dedupe.SecretRef,
		envelope *verifier.Envelope,
	)
}

// Store is what intake needs of the store.
type Store interface {
	store.Inbox
	GetKeyScopes(ctx context.Context, endpoint string) ([]string, error)
}

// Services are what every config's intakes share.
type Services struct {
	Store    Store
	Queues   Queues
	Monitor  *monitor.Monitor
	Refusals *Refusals
	Log      *zap.Logger
	// SpoolDir holds the bodies that do not fit in memory while they are received.
	SpoolDir string
}

// An Intake guards one webhook URL under one config.
type Intake struct {
	*endpoint.Endpoint
	store    Store
	queues   Queues
	monitor  *monitor.Endpoint
	refusals *Refusals
	log      *zap.Logger
	spoolDir string
}

// New returns an intake that is ready to serve.
func New(at *endpoint.Endpoint, shared Services) *Intake {
	in := &Intake{
		Endpoint: at, store: shared.Store, queues: shared.Queues, monitor: shared.Monitor.Endpoint(at.Name),
		refusals: shared.Refusals, log: shared.Log.With(zap.String("endpoint", at.Name)), spoolDir: shared.SpoolDir,
	}
	in.monitor.Expect(listOutcomes()...)
	return in
}

// A Call is a request together with what only the server knows about it.
type Call struct {
	Writer  http.ResponseWriter
	Request *http.Request
	// URL is the absolute URL that the sender called, and SeenURL the same before public_url.
	URL, SeenURL string
	// Destination is that URL as the duplicate rules see it.
	Destination dedupe.Destination
	// OriginalURI is the path and query before any rewrite, or empty if there was none.
	OriginalURI string
	// Placeholders are stored with the request, as dedupe.Message describes.
	Placeholders map[string]string
	// ClientIP is invalid when unknown.
	ClientIP netip.Addr
	// BodyLimit is the site's own, which holds if it is lower than MaxBody. Zero is none.
	BodyLimit int64
	// Next takes inline events when the endpoint has no default target of its own.
	Next sink.HandlerFunc
	// PassOn gives an observed request to the app and its answer to the sender, and returns the status.
	PassOn func(w http.ResponseWriter, r *http.Request) (status int)
}

// A Receipt says what became of a call.
type Receipt struct {
	// Outcome is the status or error that the sender was given, or "inline" or "handshake".
	Outcome string
	// RequestID is empty when the answer was the app's, and EventID when the request was not verified.
	RequestID, EventID string
	// BytesRead is the size of the body, if it was read.
	BytesRead int
}

// Serve answers the call itself unless the endpoint only observes, so that nothing after it can
// forward a refused request or turn a failure into a 200.
func (in *Intake) Serve(call Call) Receipt {
	upload := &upload{
		budget:   bodyBudget,
		control:  http.NewResponseController(call.Writer),
		spoolDir: in.spoolDir,
		observed: in.Observe,
	}
	defer upload.release()
	sent, err := in.read(&call, upload)
	x := &exchange{Intake: in, Call: call, verdict: verdict{refusal: err}}
	if err == nil {
		x.verdict = in.judge(sent)
	}
	x.report = monitor.Request{
		ClientIP:   call.ClientIP,
		Proof:      x.proof,
		Event:      x.event,
		Unreadable: x.unreadable,
		Span:       trace.SpanFromContext(call.Request.Context()),
	}
	if in.Observe && !in.HasLoopMarker(call.Request.Header) {
		x.observe(sent)
	} else if err := x.act(); err != nil {
		x.refuse(err)
	}
	if x.report.Refusal != nil && x.report.Refusal.Reason != missingCredentials {
		in.refusals.add(x, sent, err == nil)
	}
	in.monitor.Request(&x.report)
	receipt := Receipt{Outcome: x.report.Outcome, RequestID: x.report.RequestID, BytesRead: len(sent.message.Body)}
	if x.event != nil {
		receipt.EventID = x.event.ID
	}
	return receipt
}

// storeContext does not end with the sender's connection: a verified event is
// worth keeping, since some providers never send it again.
func storeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), storeTimeout)
}
