package intake

import (
	"bytes"
	"io"

	"github.com/rs/xid"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/sink"
)

// observe gives the request to the app whatever the verdict, and reports what Postern would have
// done. It never signs the request, so the app's own check decides as it did without Postern.
func (x *exchange) observe(sent *request) {
	r := x.Request.WithContext(x.Request.Context())
	r.Header = r.Header.Clone()
	endpoint.RemoveOwnHeaders(r.Header)
	if len(sent.message.Body) > 0 {
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(sent.message.Body), r.Body), r.Body}
	}
	result := sink.Result{Started: event.Now(), Status: x.PassOn(x.Writer, r)}
	result.Duration = event.Now().Sub(result.Started)
	x.monitor.Target(event.DefaultTarget).RecordLoop(sink.IsLoopResponse(result.Status, x.Writer.Header()))
	x.report.Observed, x.report.Status = true, result.Status
	switch {
	case x.refusal != nil:
		x.report.Outcome, x.report.RequestID = string(x.noteRefusal(x.refusal).Reason), xid.New().String()
		return
	case x.handshake != nil:
		x.report.Outcome = monitor.Handshake
		return
	case x.event.Skipped != nil:
		x.report.Outcome, x.report.Detail = string(event.VerdictFiltered), x.event.Skipped.Reason
	default:
		x.report.Outcome = string(event.VerdictAccepted)
	}
	if !x.Default.Succeeded(result.Status) {
		return
	}
	// The app has had it, and no other target is to get it.
	evt := x.event.Clone()
	evt.Deliveries, result.Outcome = nil, sink.Succeeded
	delivery := evt.AddDelivery(event.NewDelivery(event.DefaultTarget, 0, 0, 0))
	if own := x.event.Delivery(event.DefaultTarget); own != nil {
		delivery.OrderKey = own.OrderKey
	}
	step := result.Step(1)
	step.Note = "observed"
	evt.RecordAttempt(delivery, step, false)
	delivery.Conclude(event.Delivered, "", event.Now())
	stored := awaitBriefly(x.storeTaken(evt, nil, func() {}))
	if x.report.Stored = stored.Event != nil; x.report.Stored && stored.Event.Copies > 0 && x.event.Skipped == nil {
		x.report.Outcome = string(event.VerdictDuplicate)
	}
}
