package intake

import (
	"maps"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/sink"
)

// maxInlineReply is the longest answer of the app's that is relayed. It is held
// in memory, so that the ID is on disk before the sender can send a copy.
const maxInlineReply = 10 << 20

// recordTimeout is the longest that the app's answer waits for that write.
// Stripe allows 2 s in all for an authorisation.
const recordTimeout = 500 * time.Millisecond

// deliverInline gives a new event to the default target at once, and that app's answer to the sender.
func (x *exchange) deliverInline() (err error) {
	try := &endpoint.Attempt{
		Target:  x.Default,
		Event:   x.event,
		Message: x.message,
		Number:  1,
		Keys:    endpoint.SigningKeys(x.Verifier.Keys(), x.event.Secrets),
	}
	if x.storeError != nil {
		return x.storeRefusal(x.storeError)
	}
	release := func() {}
	if !x.envelope.Synchronous {
		ctx, cancel := storeContext()
		defer cancel()
		if release, err = x.store.Reserve(ctx, x.event); err != nil {
			return x.storeRefusal(err)
		} else if release == nil {
			// It is a duplicate, which is noted like any other.
			return x.queue()
		}
		err = try.Refresh()
	}
	var outgoing *http.Request
	destination := x.Default.Sink
	if destination == nil {
		destination = x.Next
		outgoing = x.Request.WithContext(x.Request.Context())
		outgoing.Header = endpoint.ForwardedHeaders(x.Request.Header)
	} else if err == nil {
		outgoing, _, err = x.Restore(x.message)
	}
	if err != nil {
		release()
		return refusal(appFailed, err.Error())
	}
	message := try.BuildMessage(outgoing)
	message.MaxReply = maxInlineReply
	// The handler may still be blocked, so the sender is answered from here.
	message.OnOverdue = func(partial *sink.Result) {
		x.Writer.Header().Set("Connection", "close")
		x.refuse(refusal(appFailed, partial.Err.Error()))
		_ = http.NewResponseController(x.Writer).Flush() // a sender that has gone will send again
	}
	result := destination.Send(outgoing.Context(), message)
	err = x.record(result, release)
	if result.Overdue {
		return nil
	} else if err != nil {
		return x.storeRefusal(err)
	}
	return x.relay(result)
}

func (x *exchange) relay(result *sink.Result) error {
	switch {
	case result.Err != nil:
		return refusal(appFailed, result.Err.Error())
	case result.Outcome != sink.Succeeded && result.Status < http.StatusMultipleChoices:
		// Relaying it would tell the provider to stop trying.
		return refusal(appFailed, result.Reason()+", which is not listed in success")
	}
	maps.Copy(x.Writer.Header(), result.Header)
	x.Writer.Header().Del("Trailer")
	x.write(result.Status, monitor.Inline, result.Body)
	x.report.Detail = result.Reason()
	return nil
}

// record reports an inline attempt, stores the event if the app took it, and then calls release. A failed write
// changes the answer only if other targets are to get the event: for this one, it would only bring a copy.
func (x *exchange) record(result *sink.Result, release func()) error {
	evt := x.event.Clone()
	delivery, turn := evt.Delivery(
		event.DefaultTarget,
	), &monitor.DeliveryReport{
		Event:  evt,
		Result: result,
		Inline: true,
	}
	evt.RecordAttempt(delivery, result.Step(1), len(result.Body) > 0)
	if result.Outcome != sink.Succeeded {
		release()
		turn.Reason = result.Reason()
		x.monitor.Target(event.DefaultTarget).ReportDelivery(turn)
		return nil
	}
	delivery.Conclude(event.Delivered, "", event.Now())
	x.monitor.Target(event.DefaultTarget).ReportDelivery(turn)
	stored := x.storeTaken(evt, result.Excerpt(), release)
	if len(evt.Deliveries) > 1 && !x.envelope.Synchronous {
		return (<-stored).err
	}
	awaitBriefly(stored)
	return nil
}

type storeResult struct {
	event.Admission
	err error
}

// storeTaken stores in the background an event that the app has taken, and then calls release.
func (x *exchange) storeTaken(evt *event.Event, reply []byte, release func()) <-chan storeResult {
	stored := make(chan storeResult, 1)
	go func() {
		admission, err := x.admit(&event.Arrival{Event: evt, Message: x.message, Reply: reply}, &x.verdict)
		release()
		if err != nil {
			x.log.Error(
				"the app took an event that could not be recorded, so a copy would be delivered again",
				zap.String("event_id", evt.ID),
				zap.Error(err),
			)
		}
		stored <- storeResult{admission, err}
	}()
	return stored
}

// awaitBriefly gives the zero result if the write is slow.
func awaitBriefly(stored <-chan storeResult) (result storeResult) {
	select {
	case result = <-stored:
	case <-time.After(recordTimeout):
	}
	return result
}
