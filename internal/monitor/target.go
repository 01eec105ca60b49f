package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/loglimit"
	"github.com/caddy-postern/postern/internal/sink"
)

// The outcomes of a delivery's turn, as metrics and the feed name them.
const (
	Delivered   = "delivered"
	Failed      = "failed"
	Dead        = "dead"
	Unreachable = "unreachable"
	// Held is no attempt, so it has no counter.
	Held = "held"
)

// A HealthState says whether a target's app is taking events.
type HealthState string

// The states of a target's health.
const (
	Unknown HealthState = "unknown"
	Up      HealthState = "up"
	Down    HealthState = "down"
	Failing HealthState = "failing"
)

// Health is what the attempts at a target have shown.
type Health struct {
	State HealthState
	// Since is when the app stopped taking events, and Reason the latest sign of it. Both are zero unless it has.
	Since  time.Time
	Reason string
	// LastTry is zero if this process has made no attempt.
	LastTry time.Time
}

// Unwell reports whether the target is down or failing.
func (h Health) Unwell() bool { return h.State == Down || h.State == Failing }

// A DeliveryReport is the report of one turn of a delivery: an attempt, or the reason that there was none.
type DeliveryReport struct {
	// Event is as the turn left it.
	Event *event.Event
	// Result is nil if the app was not contacted. Reason says why, or why the attempt failed.
	Result *sink.Result
	Reason string
	// First is whether it was the delivery's first turn.
	First  bool
	Inline bool
	// InOutage marks a failure that is not logged, since the change of health is.
	InOutage bool
	// LostCredentials marks a request that went without the sender's credential headers.
	LostCredentials bool
}

// A Target takes the reports of one target's deliveries.
type Target struct {
	endpoint                      *Endpoint
	name                          string
	log                           *zap.Logger
	limited                       *loglimit.Logger
	attempts                      map[string]prometheus.Counter
	queueLatency, attemptDuration prometheus.Observer

	// Guarded by the endpoint's mu.
	queued, inline Health
	lastError      *Failure
	loop           LoopStatus
}

// Target returns the part of the monitor for one of the endpoint's targets.
func (e *Endpoint) Target(name string) *Target {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.targets[name] == nil {
		m := e.monitor
		t := &Target{
			endpoint: e,
			name:     name,
			log:      m.log.With(zap.String("endpoint", e.name), zap.String("target", name)),
			attempts: map[string]prometheus.Counter{},
			queueLatency: m.queueLatency.WithLabelValues(
				e.name,
				name,
			),
			attemptDuration: m.attemptDuration.WithLabelValues(e.name, name),
			queued:          Health{State: Unknown},
		}
		for _, outcome := range []string{Delivered, Failed, Dead, Unreachable} {
			t.attempts[outcome] = m.attempts.WithLabelValues(e.name, name, outcome)
		}
		t.limited, e.targets[name] = loglimit.New(t.log), t
	}
	return e.targets[name]
}

func (t *DeliveryReport) outcome(delivery *event.Delivery) string {
	switch {
	case t.Result != nil && t.Result.Outcome == sink.Succeeded:
		return Delivered
	case delivery.State == event.Dead:
		return Dead
	case t.Result == nil && delivery.Held:
		return Held
	case t.Result != nil && t.Result.Outcome == sink.Unreachable:
		return Unreachable
	default:
		return Failed
	}
}

// ReportDelivery takes the report of a turn that has been recorded.
func (t *Target) ReportDelivery(turn *DeliveryReport) {
	evt, delivery := turn.Event, turn.Event.Delivery(t.name)
	outcome := turn.outcome(delivery)
	activity := Activity{
		Endpoint:  t.endpoint.name,
		Target:    t.name,
		Outcome:   outcome,
		EventID:   evt.ID,
		EventType: evt.Type,
		Attempt:   delivery.Attempts,
		Detail:    turn.Reason,
	}
	t.endpoint.publish(activity, func(now time.Time) Figures {
		if turn.Inline {
			t.noteInline(turn, now)
		}
		if outcome == Held {
			return Figures{}
		}
		t.attempts[outcome].Inc()
		if outcome == Delivered {
			return Figures{Delivered: 1}
		}
		t.lastError = &Failure{Time: now, EventID: evt.ID, Text: turn.Reason, Seq: evt.Seq}
		t.endpoint.recent.LastError = t.lastError
		return Figures{Failed: 1}
	})
	if turn.Result != nil {
		t.RecordLoop(turn.Result.IsLoop())
	}
	if result := turn.Result; result != nil && outcome != Unreachable {
		t.attemptDuration.Observe(result.Duration.Seconds())
		if turn.First && !turn.Inline {
			t.queueLatency.Observe(result.Started.Sub(evt.Received).Seconds())
		}
	}
	if outcome == Dead {
		select {
		case t.endpoint.monitor.Deaths <- activity:
		default:
		}
	}
	t.logDelivery(turn, delivery, outcome)
}

func (t *Target) logDelivery(turn *DeliveryReport, delivery *event.Delivery, outcome string) {
	if turn.LostCredentials {
		t.limited.Check(
			zap.WarnLevel,
			"delivering without the sender's credential headers, which only a removed secret can decrypt",
			"credentials",
		).
			Write(
				zap.String("event_id", turn.Event.ID),
			)
	}
	var line *zapcore.CheckedEntry
	switch {
	case turn.Inline:
		// The request's own line says how it went.
	case outcome == Delivered:
		line = t.limited.Check(zap.InfoLevel, "event delivered", Delivered)
	case outcome == Dead:
		line = t.log.Check(zap.ErrorLevel, "event is dead")
	case outcome == Held:
		line = t.limited.Check(zap.ErrorLevel, "event is held", Held)
	case turn.Result == nil:
		line = t.limited.Check(zap.WarnLevel, "delivery postponed", "postponed")
	case turn.InOutage:
		line = t.log.Check(zap.DebugLevel, "probe failed")
	default:
		line = t.limited.Check(zap.WarnLevel, "delivery failed", Failed)
	}
	if line == nil {
		return
	}
	fields := []zap.Field{
		zap.String("event_id", turn.Event.ID),
		zap.String("event_type", turn.Event.Type),
		optional("reason", turn.Reason),
	}
	if result := turn.Result; result != nil {
		fields = append(
			fields,
			zap.Int("attempt", delivery.Attempts),
			zap.Int("status", result.Status),
			zap.Duration("duration", result.Duration),
		)
	}
	if due := delivery.Retry.Due; due != 0 {
		fields = append(fields, zap.Time("next_retry", due.Std()))
	}
	line.Write(fields...)
}

// inlineMemory is how long one failed inline attempt stands for an outage. Nothing probes after it.
const inlineMemory = 30 * time.Second

func (t *Target) noteInline(turn *DeliveryReport, now time.Time) {
	health := Health{State: Up, LastTry: now}
	if turn.Result.Outcome.SuggestsOutage() {
		health.State, health.Reason, health.Since = Down, turn.Reason, now
		if t.inline.State == Down && now.Sub(t.inline.LastTry) < inlineMemory {
			health.Since = t.inline.Since
		}
	}
	t.inline = health
}

// SetHealth takes the health that the target's queue shows, and logs any change of state.
func (t *Target) SetHealth(health Health) {
	t.endpoint.mu.Lock()
	before := t.queued
	t.queued = health
	t.endpoint.mu.Unlock()
	switch {
	case health.State == before.State:
	case health.State == Down:
		t.log.Error("app is unreachable", zap.String("reason", health.Reason))
	case health.State == Failing:
		t.log.Error("app is failing", zap.String("reason", health.Reason))
	case health.State == Unknown:
		t.log.Info("app's health is unknown, since no event is waiting to be tried")
	case before.State == Down:
		t.log.Info("app is reachable again", zap.Duration("outage", time.Since(before.Since)))
	case before.State == Failing:
		t.log.Info("app is taking events again", zap.Duration("outage", time.Since(before.Since)))
	}
}

// Health returns the target's, and its latest failure.
func (t *Target) Health() (Health, *Failure) {
	t.endpoint.mu.Lock()
	defer t.endpoint.mu.Unlock()
	switch inline := t.inline; {
	case t.queued.Unwell() || !inline.LastTry.After(t.queued.LastTry):
		return t.queued, t.lastError
	case inline.State == Down && time.Since(inline.LastTry) >= inlineMemory:
		return Health{State: Unknown, LastTry: inline.LastTry}, t.lastError
	default:
		return inline, t.lastError
	}
}

// ReportStaleLease logs that the result of a failed attempt at evt was not recorded.
func (t *Target) ReportStaleLease(evt *event.Event) {
	t.log.Warn(
		"an attempt's lease had passed to another node, so its result is dropped",
		zap.String("event_id", evt.ID),
	)
}
