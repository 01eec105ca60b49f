package alert

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert/notify"
	"github.com/caddy-postern/postern/internal/backoff"
)

const (
	// checkInterval is the time between detections, and probeInterval the time between their writes to the store.
	checkInterval = 2 * time.Second
	probeInterval = 10 * time.Second
)

// A Node is one process among those that share a store.
type Node struct {
	// ID is stable across restarts. Host appears in notifications.
	ID, Host string
	// StateFile, if set, is the path of a copy of the alert state, for a start at which the store is down.
	StateFile string
}

// A Watcher detects problems periodically, records them in the store, and sends notifications about them.
// It outlives configs.
type Watcher struct {
	// Immutable once set.
	detector   *Detector
	node       Node
	log        *zap.Logger
	isStopping func() bool

	// openProblems is the open problems of localState, as of the last check.
	openProblems atomic.Pointer[[]Problem]
	// senders counts the goroutines that are sending notifications.
	senders sync.WaitGroup

	// mu guards the fields below. The checks of two configs can overlap in a reload.
	mu sync.Mutex
	// localState is the state as of this node's last update. It is nil until stateFile has been read.
	localState state
	stateFile  stateFile
	// hasUnsyncedState is set if localState records messages that the stored state does not.
	hasUnsyncedState bool
	election         election
	// busyDestinations holds the IDs of the destinations that have a sender running.
	busyDestinations map[string]bool
	// emittedProblems holds the problems that have been logged as open, by key.
	emittedProblems map[string]Problem
	lastHeartbeatAt time.Time
}

// NewWatcher returns a watcher that does nothing until Run. It makes no check once isStopping reports true.
func NewWatcher(detector *Detector, node Node, log *zap.Logger, isStopping func() bool) *Watcher {
	w := &Watcher{
		detector:         detector,
		node:             node,
		log:              log,
		isStopping:       isStopping,
		stateFile:        stateFile{path: node.StateFile},
		busyDestinations: map[string]bool{},
	}
	w.openProblems.Store(new([]Problem))
	return w
}

// ListOpenProblems returns the problems that are recorded as open, including those that another node, or this one
// before a restart, reported. The caller must not change the result.
func (w *Watcher) ListOpenProblems() []Problem { return *w.openProblems.Load() }

// Run checks for problems until ctx ends, and then waits for its heartbeats and config.ProblemChanged calls.
// Notifications that are being sent outlive it; Close waits for those.
func (w *Watcher) Run(ctx context.Context, config *Config) {
	var background sync.WaitGroup
	defer background.Wait()
	for {
		w.checkProblems(ctx, config, &background)
		if !backoff.Sleep(ctx, checkInterval) {
			return
		}
	}
}

// Close waits for the notifications that are being sent, and releases the leader lock.
// The context of every Run must have ended.
func (w *Watcher) Close() {
	// A check that holds mu may still start a sender.
	w.mu.Lock()
	lastElection := w.election
	w.mu.Unlock()
	w.senders.Wait()
	lastElection.releaseLock()
}

func (w *Watcher) checkProblems(ctx context.Context, config *Config, background *sync.WaitGroup) {
	findings := w.detector.FindProblems(ctx, probeInterval)
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil || w.isStopping() {
		return
	}
	w.detector.monitor.Traffic.NoteDepth(findings.Summaries)
	w.updateElection(ctx, config, findings)
	claimed := w.updateState(ctx, config, findings)
	w.stateFile.saveState(w.localState)

	recorded := w.localState.listOpenProblems(w.node.ID)
	w.openProblems.Store(&recorded)
	problems := findings.MergeProblems(recorded)
	for destination, keys := range claimed {
		w.startSender(destination, keys, problems)
	}
	w.emitChanges(config, problems, background)
	if len(problems) == 0 {
		w.sendHeartbeatIfDue(ctx, config.Heartbeat, background)
	}
}

func (w *Watcher) updateElection(ctx context.Context, config *Config, findings *Findings) {
	if findings.Store.Error != "" {
		w.election.recordOutage()
		return
	}
	w.election.endOutage()
	if len(config.Notify) > 0 {
		w.election.tryLock(ctx, w.detector.store)
	}
}

// claimedKeys holds, for each destination, the keys of the problems whose messages this node has claimed.
type claimedKeys map[*notify.Destination][]string

// updateState applies findings to the stored state, or during a store outage to localState alone.
// It returns the messages that this node must send.
func (w *Watcher) updateState(ctx context.Context, config *Config, findings *Findings) (claimed claimedKeys) {
	if w.localState == nil {
		w.localState = w.stateFile.loadState()
		w.hasUnsyncedState = w.localState.hasStoreProblem()
	}
	update := func(s state, canSend bool) {
		now := time.Now()
		s.applyFindings(w.node.ID, findings, now)
		s.pruneResolved(config.Notify, now)
		if canSend {
			claimed = w.claimMessages(s, config, now)
		}
	}
	if findings.Store.Error != "" {
		update(w.localState, w.election.canSendDuringOutage())
		w.hasUnsyncedState = w.hasUnsyncedState || len(claimed) > 0
		return claimed
	}
	stored, err := w.syncState(ctx, func(s state) { update(s, true) })
	if err != nil {
		// The claims may not have been stored, so nothing is sent. The next check detects whether the store is down.
		return nil
	}
	w.localState = stored
	w.hasUnsyncedState = false
	return claimed
}

// syncState applies change to the stored state, after overwriting its entries with any unsynced local ones.
func (w *Watcher) syncState(ctx context.Context, change func(state)) (state, error) {
	return updateStoredState(ctx, w.detector.store, func(s state) {
		if w.hasUnsyncedState {
			maps.Copy(s, w.localState.clone())
		}
		change(s)
	})
}

// claimMessages claims the due messages of each destination that is neither busy nor backing off.
func (w *Watcher) claimMessages(s state, config *Config, now time.Time) claimedKeys {
	claimed := claimedKeys{}
	for _, destination := range config.Notify {
		if w.busyDestinations[destination.ID] || !destination.Ready() {
			continue
		}
		if keys := s.claimMessages(w.node.ID, destination.ID, config.NotifyAfter, now); len(keys) > 0 {
			claimed[destination] = keys
		}
	}
	return claimed
}

// emitChanges logs the problems that have opened or been resolved since the last check, and calls ProblemChanged.
func (w *Watcher) emitChanges(config *Config, problems []Problem, background *sync.WaitGroup) {
	emitChange := func(problem *Problem, open bool) {
		w.logChange(problem, open)
		if config.ProblemChanged != nil {
			background.Go(func() { config.ProblemChanged(problem, open) })
		}
	}
	previous := w.emittedProblems
	w.emittedProblems = map[string]Problem{}
	for _, problem := range problems {
		key := problem.Key()
		w.emittedProblems[key] = problem
		if emitted, ok := previous[key]; !ok || emitted.Kind != problem.Kind {
			emitChange(&problem, true)
		}
		delete(previous, key)
	}
	for _, problem := range previous {
		emitChange(&problem, false)
	}
}

func (w *Watcher) logChange(problem *Problem, open bool) {
	fields := []zap.Field{
		zap.String("kind", string(problem.Kind)),
		zap.String("endpoint", problem.Endpoint),
		zap.String("target", problem.Target),
	}
	if !open {
		w.log.Info("problem is resolved", fields...)
		return
	}
	fields = append(fields, zap.String("text", problem.Text), zap.String("fix", problem.Command))
	w.log.Warn("problem is open", fields...)
}
