package intake

import (
	"errors"
	"net/netip"
	"time"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// Refusals are kept within these bounds. A larger body is listed, but not kept.
const (
	maxRefusals     = 2000
	maxRefusalBytes = 32 << 20
	maxKeptBody     = 8 << 20
)

// A Refused is a request that was refused, or under observe, would have been.
type Refused struct {
	RequestID string          `json:"request_id"`
	Time      time.Time       `json:"time"`
	Endpoint  string          `json:"endpoint"`
	Reason    verifier.Reason `json:"reason"`
	Detail    string          `json:"detail"`
	ClientIP  netip.Addr      `json:"client_ip"`
	Observed  bool            `json:"observed,omitempty"`
	// Retryable is false if the app has had it, or its body was not read or not kept.
	Retryable bool `json:"retryable"`

	// request is nil unless all of it was kept. Its URL is the one that Caddy saw.
	request *request
	size    int
}

func (l *Refusals) add(x *exchange, sent *request, whole bool) {
	refused := &Refused{
		RequestID: x.report.RequestID,
		Time:      sent.at.UTC(),
		Endpoint:  x.Name,
		Reason:    x.report.Refusal.Reason,
		Detail:    x.report.Detail,
		ClientIP:  x.ClientIP,
		Observed:  x.Observe,
		size:      512 + len(x.report.Detail),
	}
	if bodies := cap(sent.message.Body) + cap(sent.inflated); whole && sent.unfit == nil && bodies <= maxKeptBody {
		sent.url = x.SeenURL
		refused.request, refused.Retryable = sent, !x.Observe
		refused.size += bodies + 3*len(sent.url) + len(sent.message.URI) + len(sent.message.OriginalURI)
		for name, values := range sent.message.Header {
			for _, value := range values {
				refused.size += 64 + len(name) + len(value)
			}
		}
	}
	l.insert(refused)
}

// under returns the request as an endpoint's present config sees it.
func (r *Refused) under(at *endpoint.Endpoint) *request {
	sent := *r.request
	sent.url = at.PublicURL(sent.url)
	return &sent
}

// Diagnose says why the request does not verify under an endpoint's present config. It gives nil if the request was not kept.
func (r *Refused) Diagnose(at *endpoint.Endpoint) *verifier.Diagnosis {
	if r.request == nil || at == nil {
		return nil
	}
	return new(at.Diagnose(r.under(at).signed(), r.Time))
}

// Retry judges a refused request again as of its arrival, and queues its event if it now passes.
// It returns the store's verdict, or else says what stands in the way.
func (in *Intake) Retry(refused *Refused) (verdict event.Verdict, obstacle string, err error) {
	switch {
	case refused.Observed:
		return "", "it was only observed, so the app has had it", nil
	case !refused.Retryable:
		return "", "its body was not kept", nil
	case in.AllowIP != nil && !in.AllowIP(refused.ClientIP.Unmap().WithZone("")):
		return "", "it is still refused: " + string(ipNotAllowed), nil
	}
	v := in.judge(refused.under(in.Endpoint))
	if still, ok := errors.AsType[*verifier.Refusal](v.refusal); ok {
		return "", "it is still refused: " + string(still.Reason), nil
	}
	switch {
	case v.refusal != nil:
		return "", "", v.refusal
	case v.handshake != nil || v.envelope.Synchronous:
		return "", "the provider needed its answer at the time", nil
	case v.inline && in.Default.Sink == nil:
		return "", "it would go inline, and the endpoint has no `to` or `deliver` to queue it for", nil
	}
	admission, err := in.admit(&event.Arrival{Event: v.event, Message: v.message}, &v)
	if errors.Is(err, dedupe.ErrTokenReused) || errors.Is(err, store.ErrInFlight) {
		return "", err.Error(), nil
	} else if err != nil {
		return "", "", err
	}
	in.monitor.Request(
		&monitor.Request{
			Outcome:   string(admission.Verdict),
			RequestID: refused.RequestID,
			Detail:    "retried",
			Proof:     v.proof,
			Event:     v.event,
			Stored:    true,
		},
	)
	in.refusals.mu.Lock()
	defer in.refusals.mu.Unlock()
	in.refusals.removeLocked(refused)
	return admission.Verdict, "", nil
}
