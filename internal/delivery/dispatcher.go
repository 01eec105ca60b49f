// Package delivery takes queued events out to their targets. It keeps their
// order, retries failures, and waits out an app's outages.
package delivery

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

const (
	// storeRetryDelay is the wait before a store that failed is asked again. The store logs its own trouble.
	storeRetryDelay = 250 * time.Millisecond
	// maxIdleTime bounds a wait for a due time, so that a change of the clock is noticed.
	maxIdleTime = 30 * time.Second
)

// Options are what a dispatcher needs that no config changes.
type Options struct {
	Queue   event.QueueID
	Store   store.Store
	Monitor *monitor.Target
	Memory  *MemoryBudget
	// Keys returns those of the endpoint's keys that may sign an event. With none, it is held.
	Keys func(*endpoint.Endpoint, *event.Record) ([]*verifier.Key, error)
	// Stopping reports whether the process has begun to stop.
	Stopping func() bool
}

// A Dispatcher works through one target's queue. It outlives configs, so that
// limits and outages hold across a reload.
type Dispatcher struct {
	Options
	// abandoned ends when a stop gives up waiting.
	abandoned context.Context
	abandon   context.CancelFunc
	wake      chan struct{}
	tasks     chan *task
	work      sync.WaitGroup

	mu sync.Mutex
	// target is nil while no config has it.
	target  *endpoint.Target
	looping bool
	health  health
	slots   slots
	holds   holdWindow
	// overtakers are leases whose delivery has failed, and that wait for a slot to move on to the next in their partition.
	overtakers []*store.Lease
	nextStart  time.Time
	// healthy ends when probing begins.
	healthy    context.Context
	endHealthy context.CancelFunc
}

// NewDispatcher returns a dispatcher that does nothing until it has a target.
func NewDispatcher(options Options) *Dispatcher {
	d := &Dispatcher{Options: options, wake: make(chan struct{}, 1), tasks: make(chan *task)}
	d.health.State, d.slots.taken = monitor.Unknown, map[*slot]struct{}{}
	d.abandoned, d.abandon = context.WithCancel(context.Background())
	d.healthy, d.endHealthy = context.WithCancel(d.abandoned)
	return d
}

// SetTarget makes new attempts go to target, or with nil, starts no more. Attempts
// under way finish as they began.
func (d *Dispatcher) SetTarget(target *endpoint.Target) {
	d.change(func() {
		d.target = target
		if target == nil {
			return
		}
		// The new config may have fixed the address or raised the rate.
		if probes := d.health.probes; probes != nil {
			probes.nextRound, probes.notBefore = time.Time{}, time.Time{}
		}
		if soonest := time.Now().Add(target.Interval); d.nextStart.After(soonest) {
			d.nextStart = soonest
		}
		if !d.looping {
			d.looping = true
			d.work.Go(d.loop)
		}
	})
}

// Stop starts no more attempts, and waits until those under way are recorded
// or ctx ends. Any that are left will be repeated after a restart.
func (d *Dispatcher) Stop(ctx context.Context) error {
	d.SetTarget(nil)
	defer d.abandon()
	done := make(chan struct{})
	go func() {
		d.work.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// AwaitAttempt waits at most limit for the next attempt at event, and not at all during an outage or a pause.
func (d *Dispatcher) AwaitAttempt(evt *event.Event, limit time.Duration) {
	d.mu.Lock()
	healthy := d.healthy
	d.mu.Unlock()
	ctx, cancel := context.WithTimeout(healthy, limit)
	defer cancel()
	_ = d.Store.WaitForAttempt(ctx, evt) // the event is safe whatever ends the wait
}

// UnderWay returns how many attempts are, and when the oldest began.
func (d *Dispatcher) UnderWay() (count int, since time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for taken := range d.slots.taken {
		if taken.phase == waiting {
			continue
		}
		count++
		if since.IsZero() || taken.began.Before(since) {
			since = taken.began
		}
	}
	return count, since
}

// change runs edit under mu, and has the loop look again.
func (d *Dispatcher) change(edit func()) {
	d.mu.Lock()
	edit()
	d.mu.Unlock()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// publishHealth follows every change to health. The caller holds mu.
func (d *Dispatcher) publishHealth() {
	if d.health.probes != nil {
		d.endHealthy()
	} else if d.healthy.Err() != nil {
		d.healthy, d.endHealthy = context.WithCancel(d.abandoned)
	}
	d.Monitor.SetHealth(d.health.Health)
}

// A claim is what the loop is to ask the store for, if its Limit is above zero.
type claim struct {
	store.ClaimOptions
	probe probeKind
	// target and probes are those that the claim was planned under.
	target *endpoint.Target
	probes *probes
	// again is when to plan the next, if nothing happens sooner. Zero is never.
	again time.Time
	// unused leases are to be released, which must not be done under mu.
	unused []*store.Lease
}

func (d *Dispatcher) loop() {
	// Workers wait for more tasks until the loop ends.
	workers, dismiss := context.WithCancel(context.Background())
	defer dismiss()
	timer := time.NewTimer(maxIdleTime)
	defer timer.Stop()
	var last lastClaim
	for {
		planned := d.plan(workers)
		d.release(planned.unused)
		if planned.target == nil {
			return
		}
		var changed <-chan struct{}
		if planned.Limit > 0 && last.covers(&planned) {
			planned.again, changed = last.due, last.changed
		} else if planned.Limit > 0 {
			last, changed = lastClaim{}, d.Store.Watch(d.Queue)
			leases, due, err := d.Store.Claim(d.abandoned, d.Queue, planned.ClaimOptions)
			if err == nil && planned.probe == noProbe && len(leases) < planned.Limit &&
				!slices.ContainsFunc(leases, isRetry) {
				last = lastClaim{changed, due.Std(), planned.Retries > 0}
			}
			switch {
			case err != nil:
				planned.again, changed = time.Now().Add(storeRetryDelay), nil
			case d.begin(workers, &planned, leases):
				d.release(planned.unused)
				continue
			case planned.probe == noProbe:
				planned.again = due.Std()
			}
		}
		var alarm <-chan time.Time
		if !planned.again.IsZero() {
			timer.Reset(min(time.Until(planned.again), maxIdleTime))
			alarm = timer.C
		}
		select {
		case <-d.wake:
			continue
		case <-changed:
		case <-alarm:
		}
		last = lastClaim{}
	}
}

// A lastClaim is one that left nothing to claim. Asking again is of no use until the queue changes or a delivery is due.
type lastClaim struct {
	changed     <-chan struct{}
	due         time.Time
	withRetries bool
}

func (c *lastClaim) covers(planned *claim) bool {
	return c.changed != nil && planned.probe == noProbe && (c.withRetries || planned.Retries <= 0)
}

// plan starts the overtakers that have room, and says what to claim next. A nil target ends the loop.
func (d *Dispatcher) plan(workers context.Context) claim {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.target == nil || d.Stopping() {
		last := claim{unused: d.overtakers}
		d.overtakers, d.looping = nil, false
		return last
	}
	for {
		planned, now := claim{
			ClaimOptions: d.slots.getClaimOptions(d.target.Concurrency),
			target:       d.target,
			probes:       d.health.probes,
		}, time.Now()
		switch {
		case planned.Limit <= 0 || (planned.probes != nil && d.slots.probes > 0):
			planned.Limit = 0
		case now.Before(d.nextStart):
			planned.Limit, planned.again = 0, d.nextStart
		case len(d.overtakers) > 0:
			if planned.probes != nil {
				planned.probe = samePartition
			}
			d.start(workers, d.overtakers[0], planned.probe, true)
			d.overtakers = d.overtakers[1:]
			continue
		case planned.probes != nil:
			if planned.probe, planned.ClaimOptions, planned.again = planned.probes.next(now); planned.probe == noProbe {
				planned.Limit = 0
			}
		case d.target.Interval > 0:
			planned.Limit = 1
		}
		return planned
	}
}

// begin starts what a claim brought, and reports whether to plan again at once.
func (d *Dispatcher) begin(workers context.Context, planned *claim, leases []*store.Lease) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.target != planned.target || d.health.probes != planned.probes || d.Stopping():
		planned.unused = leases
		return true
	case len(leases) == 0 && planned.probe != noProbe:
		goOn := planned.probes.foundNothing(planned.probe)
		d.health.foundNothing(time.Now())
		d.publishHealth()
		return goOn || d.health.probes == nil
	}
	for _, lease := range leases {
		d.start(workers, lease, planned.probe, false)
	}
	return len(leases) > 0
}

func (d *Dispatcher) release(leases []*store.Lease) {
	for _, lease := range leases {
		d.Store.Release(lease)
	}
}

// start gives a leased delivery its task, or with advance set, the next in its partition. The caller holds mu.
func (d *Dispatcher) start(workers context.Context, lease *store.Lease, probe probeKind, advance bool) {
	d.nextStart = time.Now().Add(d.target.Interval)
	next := &task{
		dispatcher: d, workers: workers, target: d.target, lease: lease, advance: advance,
		probes: d.health.probes, pacedUntil: d.nextStart,
		slot: d.slots.take(!advance && isRetry(lease), probe),
	}
	select {
	case d.tasks <- next:
	default:
		// A worker is kept, because a new goroutine would have to grow its stack through Caddy's handlers again.
		d.work.Go(func() {
			for {
				next.run()
				select {
				case next = <-d.tasks:
				case <-workers.Done():
					return
				}
			}
		})
	}
}

func isRetry(lease *store.Lease) bool { return lease.Delivery().Retry.BackingOff() }
