package intake

import (
	"errors"
	"net/http"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// An exchange acts on the verdict for one call.
type exchange struct {
	*Intake
	Call
	verdict
	// report is filled in as the sender is answered.
	report monitor.Request
}

// act answers the sender, or returns the refusal to answer with.
func (x *exchange) act() (err error) {
	switch {
	case x.refusal != nil:
		return x.refusal
	case x.handshake != nil:
		x.writeReply(x.handshake, monitor.Handshake)
		x.report.Detail, x.report.Offer = x.handshake.Note, x.handshake.Offer
		return nil
	case x.inline:
		err = x.deliverInline()
	default:
		err = x.queue()
	}
	then := x.envelope.Then
	if then != nil && err == nil && x.report.Refusal == nil && x.report.Outcome != string(event.VerdictDuplicate) {
		go func() {
			if err := then(); err != nil {
				x.log.Error("completing a handshake", zap.String("event_id", x.event.ID), zap.Error(err))
			}
		}()
	}
	return err
}

func (in *Intake) admit(arrival *event.Arrival, v *verdict) (event.Admission, error) {
	if v.storeError != nil {
		return event.Admission{}, v.storeError
	}
	ctx, cancel := storeContext()
	defer cancel()
	in.queues.RecordVerification(ctx, in.Endpoint, arrival.Event.Secrets, v.envelope)
	return in.store.Admit(ctx, arrival)
}

// queue answers once the event is on disk.
func (x *exchange) queue() error {
	admission, err := x.admit(&event.Arrival{Event: x.event, Message: x.message}, &x.verdict)
	x.report.Stored = true
	if err != nil {
		return x.storeRefusal(err)
	}
	if admission.Verdict != event.VerdictAccepted {
		_, x.report.Detail = admission.Event.State()
	} else if x.Wait > x.Default.Delay && x.WaitFor.Match(x.event.Type) && admission.Event.Delivery(event.DefaultTarget).Queued() {
		x.queues.AwaitAttempt(admission.Event, x.Wait)
	}
	if reply := x.Verifier.Provider().Acknowledgement; reply != nil {
		x.writeReply(reply, string(admission.Verdict))
	} else {
		x.writeJSON(http.StatusOK, "status", string(admission.Verdict))
	}
	return nil
}

func (x *exchange) storeRefusal(err error) error {
	switch {
	case errors.Is(err, store.ErrInFlight):
		return refusal(inFlight, "a copy of this event is with the app")
	case errors.Is(err, dedupe.ErrTokenReused):
		return refusal(verifier.SignatureMismatch, err.Error())
	case errors.Is(err, store.ErrBusy):
		x.report.StoreErr = err
		return refusal(busy, "too many writes are waiting for the store")
	default:
		x.report.StoreErr = err
		return refusal(storeUnavailable, err.Error())
	}
}
