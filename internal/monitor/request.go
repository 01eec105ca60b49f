package monitor

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// The outcomes of a request, beside a dedupe.Verdict and the reasons for a refusal.
const (
	// Inline means that the sender got the app's own answer.
	Inline = "inline"
	// Handshake means that the provider was testing the URL, and sent no event.
	Handshake = "handshake"
	// Backfilled is for an event that was fetched and not sent.
	Backfilled = "backfilled"
)

// maxOffers lets the real offer be seen among a few false ones.
const maxOffers = 3

// A Request is the report of one request.
type Request struct {
	Outcome, Detail string
	// RequestID is empty when the answer was the app's.
	RequestID string
	// Status is that of the answer.
	Status   int
	ClientIP netip.Addr
	// Proof and Event are set once the request has got that far.
	Proof *verifier.Proof
	Event *event.Event
	// Refusal is set if it was refused. Keys are then those that were tried, and Level says how much that matters.
	Refusal *verifier.Refusal
	Keys    []*verifier.Key
	Level   zapcore.Level
	// Offer is a secret that an unverified handshake held out.
	Offer string
	// Unreadable says what the event should have had and did not.
	Unreadable string
	// Observed means that the app got the request anyway, and that the outcome is only what Postern would have done.
	Observed bool
	// Stored is set if the store was asked to take the event, and StoreErr if it could not.
	Stored   bool
	StoreErr error
	// Span is the request's own, or nil.
	Span trace.Span
}

func (r *Request) wronglySigned() bool {
	return r.Refusal != nil &&
		(r.Refusal.Reason == verifier.SignatureMismatch || r.Refusal.Reason == verifier.StaleTimestamp)
}

// Request takes the report of a request that has been answered.
func (e *Endpoint) Request(r *Request) {
	activity := Activity{Outcome: r.Outcome, RequestID: r.RequestID, Detail: r.Detail, Observed: r.Observed}
	if r.Event != nil {
		activity.EventID, activity.EventType = r.Event.ID, r.Event.Type
	}
	e.publish(activity, func(now time.Time) Figures {
		e.requestCounts[r.Outcome]++
		e.noteSignature(r, now)
		if r.Unreadable != "" {
			e.recent.LastUnreadable = &Failure{Time: now, EventID: activity.EventID, Text: r.Unreadable}
		}
		minute := e.minute(now)
		if r.Refusal != nil {
			if minute.refusals == nil {
				minute.refusals = map[string]int{}
			}
			minute.refusals[r.Outcome]++
			e.recent.LastRefusals[r.Outcome] = &Failure{Time: now, EventID: activity.EventID, Text: r.Detail}
			return Figures{Refused: 1}
		}
		switch minute.passed++; r.Outcome {
		case string(event.VerdictAccepted), Inline, Backfilled:
			return Figures{Accepted: 1}
		case string(event.VerdictDuplicate):
			return Figures{Duplicates: 1}
		default:
			return Figures{Skipped: 1}
		}
	})
	if failure := &e.monitor.storeFailure; r.StoreErr != nil {
		failure.Store(&Failure{Time: time.Now(), Text: r.StoreErr.Error()})
	} else if r.Stored && failure.Load() != nil {
		failure.Store(nil)
	}
	if r.Span != nil && r.Span.IsRecording() {
		r.Span.SetAttributes(e.attributes(&activity)...)
	}
	e.logRequest(r, &activity)
}

// noteSignature follows how verification is going. The caller holds mu.
func (e *Endpoint) noteSignature(r *Request, now time.Time) {
	recent := &e.recent
	switch {
	case r.wronglySigned():
		if r.Refusal.Reason == verifier.StaleTimestamp {
			e.clockSkew.Set(r.Refusal.Skew.Seconds())
		}
		recent.WronglySigned = Streak{
			recent.WronglySigned.Count + 1,
			cmp.Or(recent.WronglySigned.First, now),
			now,
			r.Outcome,
		}
	case r.Proof != nil:
		if r.Proof.Timed {
			e.clockSkew.Set(r.Proof.Skew.Seconds())
		}
		verified := now
		if r.Event != nil {
			verified = r.Event.Received.Std()
		}
		for _, key := range r.Proof.Keys {
			recent.SecretUse[key.Fingerprint] = verified
		}
		recent.WronglySigned, recent.LastVerified, recent.Offers = Streak{}, verified, nil
	case r.Offer != "" && len(recent.SecretUse) == 0:
		// An offer matters only while the endpoint is being set up.
		recent.Offers = append(
			slices.Clone(recent.Offers[max(0, len(recent.Offers)-maxOffers+1):]),
			Offer{now, r.Offer},
		)
	}
}

func (e *Endpoint) logRequest(r *Request, activity *Activity) {
	if r.Unreadable != "" {
		e.log.Check(
			zap.WarnLevel,
			"event ID or type is unreadable",
			"unreadable",
		).Write(
			zap.String("event_id", activity.EventID),
			zap.String("detail", r.Unreadable),
		)
	}
	switch {
	case r.Observed:
		e.log.Check(
			r.Level,
			"request observed",
			r.Outcome,
		).Write(
			zap.String("would_be", r.Outcome),
			zap.Int("status", r.Status),
			optional("event_id", activity.EventID),
			optional("request_id", r.RequestID),
			optional("detail", r.Detail),
		)
	case r.Refusal != nil:
		line := e.log.Check(r.Level, "request refused", r.Outcome)
		if line == nil {
			return
		}
		fields := []zap.Field{
			zap.String("reason", r.Outcome),
			zap.String("detail", r.Detail),
			zap.String("request_id", r.RequestID),
			zap.Stringer(
				"client_ip",
				r.ClientIP,
			),
			optional("event_id", activity.EventID),
			optional("url", r.Refusal.URL),
		}
		if r.wronglySigned() {
			fields = append(fields, zap.Stringers("secrets_tried", r.Keys))
		}
		if r.Refusal.Reason == verifier.StaleTimestamp {
			fields = append(
				fields,
				zap.Bool("signature_valid", true),
				zap.Float64("skew_seconds", r.Refusal.Skew.Seconds()),
			)
		}
		line.Write(fields...)
	case r.Outcome == Handshake:
		e.log.Check(
			zap.InfoLevel,
			"handshake answered",
			Handshake,
		).Write(
			zap.Int("status", r.Status),
			zap.String("request_id", r.RequestID),
			optional("detail", r.Detail),
		)
	default:
		if line := e.log.Check(zap.InfoLevel, "event received", r.Outcome); line != nil {
			line.Write(
				zap.String("outcome", r.Outcome),
				zap.String("event_id", activity.EventID),
				zap.String("event_type", activity.EventType),
				optional("request_id", r.RequestID),
				optional("reason", r.Detail),
			)
		}
	}
}
