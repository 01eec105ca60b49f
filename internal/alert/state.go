package alert

import (
	"maps"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/alert/notify"
)

const (
	// A node renews its report of a problem after reportInterval. A report expires after reportTTL.
	reportInterval = 20 * time.Second
	reportTTL      = time.Minute
	// claimTTL is how long a node's claim on a message keeps other nodes from sending it.
	claimTTL = time.Minute
	// reminderInterval is the time between messages about an open problem, and how long a resolved message is retried.
	reminderInterval = 24 * time.Hour
)

// A state holds the problems and the status of their notifications, by Problem.Key. It is kept in the store, so that
// nodes agree on which of them sends a message, and a restart neither repeats nor loses one.
type state map[string]*entry

// An entry is the state of one problem. Its JSON is stored, so the tags never change.
type entry struct {
	Problem Problem `json:"Problem"`
	// ReportedAt is when each node last reported the problem, by node ID. With no report left, it is resolved.
	ReportedAt map[string]time.Time `json:"Reporters"`
	ResolvedAt time.Time            `json:"Resolved,omitzero"`
	// NotifiedAt is when each destination was last notified that the problem is open, by destination ID.
	NotifiedAt map[string]time.Time `json:"Told"`
	// Claims holds the messages that are being sent, by destination ID.
	Claims map[string]claim `json:"Claims"`
}

// A claim reserves a message for one node to send.
type claim struct {
	NodeID    string    `json:"Node"`
	ClaimedAt time.Time `json:"At"`
}

func (c claim) isActive(now time.Time) bool { return now.Sub(c.ClaimedAt).Abs() < claimTTL }

// applyFindings records one node's reports, and resolves the problems that have no report left.
func (s state) applyFindings(nodeID string, findings *Findings, now time.Time) {
	reported := map[string]bool{}
	for _, problem := range findings.Problems {
		reported[problem.Key()] = true
		s.recordReport(nodeID, problem, now)
	}
	for key, e := range s {
		if reported[key] || e.isResolved() {
			continue
		}
		if findings.isResolved(&e.Problem) {
			maps.DeleteFunc(e.ReportedAt, func(reporterID string, reportedAt time.Time) bool {
				return reporterID == nodeID || e.Problem.isShared() || now.Sub(reportedAt).Abs() > reportTTL
			})
		}
		if len(e.ReportedAt) == 0 {
			e.ResolvedAt = now
		}
	}
}

// recordReport opens problem, or renews the node's report of it if that is due.
func (s state) recordReport(nodeID string, problem Problem, now time.Time) {
	e := s[problem.Key()]
	if e == nil {
		e = &entry{
			Problem:    problem,
			ReportedAt: map[string]time.Time{},
			NotifiedAt: map[string]time.Time{},
			Claims:     map[string]claim{},
		}
		s[problem.Key()] = e
	}
	// Every node reads a shared problem from the store, so its report is renewed only to update the count.
	needsRenewal := now.Sub(e.ReportedAt[nodeID]).Abs() >= reportInterval &&
		(!problem.isShared() || e.Problem.Count != problem.Count)
	if needsRenewal || len(e.ReportedAt) == 0 || e.Problem.Kind != problem.Kind {
		problem.Since = e.Problem.Since
		e.Problem = problem
		e.ReportedAt[nodeID] = now
		e.ResolvedAt = time.Time{}
	}
}

// pruneResolved deletes the resolved problems for which no destination still needs a resolved message.
func (s state) pruneResolved(destinations []*notify.Destination, now time.Time) {
	maps.DeleteFunc(s, func(_ string, e *entry) bool {
		if !e.isResolved() {
			return false
		}
		needsMessage := slices.ContainsFunc(destinations, func(destination *notify.Destination) bool {
			return !e.NotifiedAt[destination.ID].IsZero() || e.Claims[destination.ID].isActive(now)
		})
		return !needsMessage || now.Sub(e.ResolvedAt) > reminderInterval
	})
}

// listOpenProblems returns the open problems in key order, with OnAnotherNode set relative to nodeID.
func (s state) listOpenProblems(nodeID string) (problems []Problem) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if e := s[key]; !e.isResolved() {
			problem := e.Problem
			problem.OnAnotherNode = e.ReportedAt[nodeID].IsZero() && !problem.isShared()
			problems = append(problems, problem)
		}
	}
	return problems
}

// claimMessages claims up to maxClaimedMessages of a destination's due messages, and returns their problems' keys.
func (s state) claimMessages(nodeID, destinationID string, notifyAfter time.Duration, now time.Time) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if len(keys) == maxClaimedMessages {
			break
		}
		e := s[key]
		existing := e.Claims[destinationID]
		isClaimedByOther := existing.NodeID != nodeID && existing.isActive(now)
		if !isClaimedByOther && e.isMessageDue(destinationID, notifyAfter, now) {
			e.Claims[destinationID] = claim{NodeID: nodeID, ClaimedAt: now}
			keys = append(keys, key)
		}
	}
	return keys
}

// hasStoreProblem reports whether any entry is about the store rather than an endpoint.
func (s state) hasStoreProblem() bool {
	for _, e := range s {
		if e.Problem.Endpoint == "" {
			return true
		}
	}
	return false
}

func (e *entry) isResolved() bool { return !e.ResolvedAt.IsZero() }

// isMessageDue reports whether a destination is due a first message, a reminder or a resolved message.
func (e *entry) isMessageDue(destinationID string, notifyAfter time.Duration, now time.Time) bool {
	notifiedAt := e.NotifiedAt[destinationID]
	switch {
	case e.isResolved():
		return !notifiedAt.IsZero()
	case !notifiedAt.IsZero():
		return now.Sub(notifiedAt).Abs() >= reminderInterval
	default:
		notifyDelay := getDefinition(e.Problem.Kind).notifyDelay
		return notifyDelay == nil || now.Sub(e.Problem.Since) >= notifyDelay(notifyAfter)
	}
}

// recordSendResult releases the claim on a message. messageState is notify.Open or notify.Resolved.
func (e *entry) recordSendResult(destinationID, messageState string, wasSent bool, now time.Time) {
	delete(e.Claims, destinationID)
	if !wasSent {
		return
	}
	if messageState == notify.Open {
		e.NotifiedAt[destinationID] = now
	} else {
		delete(e.NotifiedAt, destinationID)
	}
}
