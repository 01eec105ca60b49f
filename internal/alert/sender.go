package alert

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert/notify"
)

const (
	// maxClaimedMessages is few enough for one destination to be sent within claimTTL.
	maxClaimedMessages = 5
	heartbeatInterval  = time.Minute
)

// startSender sends the messages for keys in a goroutine, so that an unresponsive destination blocks nothing.
// openProblems has more recent descriptions than the state does. The caller holds mu.
func (w *Watcher) startSender(destination *notify.Destination, keys []string, openProblems []Problem) {
	var messages []notify.Message
	for _, key := range keys {
		e := w.localState[key]
		latest := &e.Problem
		if i := slices.IndexFunc(openProblems, func(p Problem) bool { return p.Key() == key }); i >= 0 {
			latest = &openProblems[i]
		}
		messages = append(messages, e.buildMessage(latest, w.node.Host))
	}
	w.busyDestinations[destination.ID] = true
	w.senders.Go(func() {
		sentCount := w.sendMessages(destination, messages)
		recordResults := func(s state) {
			for i, key := range keys {
				if e := s[key]; e != nil {
					e.recordSendResult(destination.ID, messages[i].State, i < sentCount, time.Now())
				}
			}
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.busyDestinations, destination.ID)
		recordResults(w.localState)
		if _, err := w.syncState(context.Background(), recordResults); err != nil {
			w.hasUnsyncedState = true
		}
		w.stateFile.saveState(w.localState)
	})
}

// sendMessages stops at the first failure, and returns the number of messages that were sent.
func (w *Watcher) sendMessages(destination *notify.Destination, messages []notify.Message) int {
	destinationField := zap.String("destination", destination.Name)
	for i, message := range messages {
		// A reload or a shutdown must not cancel a send, or its result would be unknown.
		if err := destination.Send(context.Background(), message); err != nil {
			w.log.Error("notification failed, and will be retried", destinationField, zap.Error(err))
			return i
		}
		w.log.Info("notification sent",
			destinationField, zap.String("kind", message.Kind), zap.String("state", message.State))
	}
	return len(messages)
}

// sendHeartbeatIfDue fetches heartbeat, which may be nil, once in each heartbeatInterval. The caller holds mu.
func (w *Watcher) sendHeartbeatIfDue(ctx context.Context, heartbeat *notify.Destination, background *sync.WaitGroup) {
	if heartbeat == nil || time.Since(w.lastHeartbeatAt) < heartbeatInterval-checkInterval {
		return
	}
	w.lastHeartbeatAt = time.Now()
	background.Go(func() {
		if err := heartbeat.Send(ctx, notify.Message{}); err != nil && ctx.Err() == nil {
			w.log.Warn("heartbeat failed", zap.Error(err))
		}
	})
}

// buildMessage returns the entry's next message. latest is the most recent description of its problem.
func (e *entry) buildMessage(latest *Problem, host string) notify.Message {
	message := notify.Message{
		// Since is constant for the entry's lifetime, and shared by its nodes. It keeps two installations
		// with the same endpoint names from resolving each other's alerts.
		AlertID:  e.Problem.Key() + " " + e.Problem.Since.UTC().Format(time.RFC3339Nano),
		Host:     host,
		Kind:     string(latest.Kind),
		Endpoint: latest.Endpoint,
		Target:   latest.Target,
	}
	var text string
	if !e.isResolved() {
		message.State = notify.Open
		message.Count = latest.Count
		text = latest.Text
		if latest.Reason != "" {
			text += " Latest error: " + latest.Reason + "."
		}
		text += " Run `" + latest.Command + "`."
	} else {
		message.State = notify.Resolved
		text = getDefinition(latest.Kind).resolvedText
	}
	message.Title = fmt.Sprintf("Postern on %s: %s is %s (%s)", host, latest.Kind, message.State, latest.Subject())
	message.Text = message.Title + ". " + text
	return message
}
