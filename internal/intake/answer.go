package intake

import (
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/rs/xid"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/verifier"
)

// The reasons for a refusal that are not the verifier's.
const (
	ipNotAllowed       verifier.Reason = "ip_not_allowed"
	methodNotAllowed   verifier.Reason = "method_not_allowed"
	slowBody           verifier.Reason = "slow_body"
	tooLarge           verifier.Reason = "too_large"
	malformedBody      verifier.Reason = "malformed_body"
	missingCredentials verifier.Reason = "missing_credentials"
	appFailed          verifier.Reason = "app_failed"
	storeUnavailable   verifier.Reason = "store_unavailable"
	busy                               = verifier.Busy
	loopDetected       verifier.Reason = sink.LoopDetected
	inFlight           verifier.Reason = "in_flight"
)

var statusFor = map[verifier.Reason]int{
	verifier.MissingBody:         http.StatusBadRequest,
	verifier.MalformedEnvelope:   http.StatusBadRequest,
	verifier.MissingHeader:       http.StatusUnauthorized,
	verifier.MalformedHeader:     http.StatusUnauthorized,
	verifier.SignatureMismatch:   http.StatusUnauthorized,
	verifier.StaleTimestamp:      http.StatusUnauthorized,
	ipNotAllowed:                 http.StatusForbidden,
	methodNotAllowed:             http.StatusMethodNotAllowed,
	slowBody:                     http.StatusRequestTimeout,
	tooLarge:                     http.StatusRequestEntityTooLarge,
	malformedBody:                http.StatusBadRequest,
	missingCredentials:           http.StatusUnauthorized,
	verifier.UnsupportedEncoding: http.StatusUnsupportedMediaType,
	appFailed:                    http.StatusBadGateway,
	storeUnavailable:             http.StatusServiceUnavailable,
	busy:                         http.StatusServiceUnavailable,
	loopDetected:                 http.StatusLoopDetected,
	inFlight:                     http.StatusServiceUnavailable,
}

const retryAfterSeconds = "5"

func refusal(reason verifier.Reason, detail string) error {
	return &verifier.Refusal{Reason: reason, Detail: detail}
}

// listOutcomes lists every outcome that the monitor is told of.
var listOutcomes = sync.OnceValue(func() []string {
	all := []string{
		string(event.VerdictAccepted),
		string(event.VerdictDuplicate),
		string(event.VerdictFiltered),
		monitor.Inline,
		monitor.Handshake,
		monitor.Backfilled,
	}
	for reason := range statusFor {
		all = append(all, string(reason))
	}
	return all
})

// The headers of an answer whose body the provider dictates.
const (
	OutcomeHeader   = sink.OutcomeHeader
	RequestIDHeader = "Postern-Request-Id"
)

func (x *exchange) write(status int, outcome string, body []byte) {
	x.report.Status, x.report.Outcome = status, outcome
	if status != http.StatusNoContent {
		x.Writer.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	x.Writer.WriteHeader(status)
	_, _ = x.Writer.Write(body) // a sender that has gone will send again
}

// writeJSON writes one of Postern's own answers. Member and outcome are constants, so they need no escaping.
func (x *exchange) writeJSON(status int, member, outcome string) {
	x.report.RequestID = xid.New().String()
	x.Writer.Header()["Content-Type"] = []string{"application/json"}
	x.write(status, outcome, []byte(`{"`+member+`":"`+outcome+`","request_id":"`+x.report.RequestID+"\"}\n"))
}

// writeReply writes an answer that the provider dictates. Headers then carry what Postern's own body would.
func (x *exchange) writeReply(reply *verifier.Reply, outcome string) {
	x.report.RequestID = xid.New().String()
	header := x.Writer.Header()
	maps.Copy(header, reply.Header.Clone())
	header.Set(OutcomeHeader, outcome)
	header.Set(RequestIDHeader, x.report.RequestID)
	x.write(reply.Status, outcome, []byte(reply.Body))
}

// refuse gives the sender the reason alone. The diagnosis goes to the operator.
func (x *exchange) refuse(err error) {
	refused, provider, header := x.noteRefusal(err), x.Verifier.Provider(), x.Writer.Header()
	status := statusFor[refused.Reason]
	switch {
	case status == http.StatusServiceUnavailable:
		header.Set("Retry-After", retryAfterSeconds)
	case refused.Reason == loopDetected:
		header.Set(OutcomeHeader, sink.LoopDetected)
	case refused.Reason == methodNotAllowed:
		header.Set("Allow", strings.Join(append([]string{http.MethodPost}, provider.Methods...), ", "))
	case refused.Reason == missingCredentials || (refused.Reason == verifier.MissingHeader && provider.UsesBasic()):
		// Some senders give their credentials only when challenged.
		header.Set("WWW-Authenticate", `Basic realm="webhooks"`)
	}
	if provider.BareRefusals {
		x.writeReply(&verifier.Reply{Status: status}, string(refused.Reason))
	} else {
		x.writeJSON(status, "error", string(refused.Reason))
	}
}

// noteRefusal puts a refusal in the report.
func (x *exchange) noteRefusal(err error) *verifier.Refusal {
	refused, ok := errors.AsType[*verifier.Refusal](err)
	if !ok {
		refused = &verifier.Refusal{Reason: storeUnavailable, Detail: err.Error()}
	}
	if x.Request.Method == http.MethodGet {
		refused.URL, _, _ = strings.Cut(refused.URL, "?") // the query is the payload
	}
	x.report.Refusal, x.report.Detail, x.report.Keys, x.report.Level = refused, refused.Detail, x.Verifier.Keys(), zap.WarnLevel
	switch refused.Reason {
	case storeUnavailable, appFailed, loopDetected:
		x.report.Level = zap.ErrorLevel
	case missingCredentials:
		x.report.Level = zap.InfoLevel
	}
	return refused
}
