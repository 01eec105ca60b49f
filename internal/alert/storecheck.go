package alert

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/store"
)

const (
	// storeTimeout bounds a probe, and the reads of one detection. A store that exceeds it is failing.
	storeTimeout = 5 * time.Second
	// probeWaitTimeout is how long a detection waits for a running probe before it uses the previous result.
	probeWaitTimeout = 2 * time.Second
	// admitFailureTTL is how long the store counts as failing after it failed to admit an event.
	admitFailureTTL = 10 * time.Second
)

// StoreStatus is the state of the store.
type StoreStatus struct {
	// Error is set when the store accepts no events. If it cannot be read either, the counts are absent.
	Error string `json:"error,omitempty"`
	// DiskLow is set if that error is a lack of space.
	DiskLow   bool   `json:"disk_low,omitempty"`
	FreeBytes *int64 `json:"free_bytes,omitempty"`
	Damage    string `json:"damage,omitempty"`
}

// A writeProbe tests the store with a write, since a readable store may still accept no events.
type writeProbe struct {
	mu sync.Mutex
	// done is nil unless a probe is running.
	done chan struct{}
	// finishedAt and err are the result of the last probe.
	finishedAt time.Time
	err        error
	// lastDiskLowAt is when the disk was last low, which explains the admit failures until then.
	lastDiskLowAt time.Time
}

// start begins a probe, unless one is running or the last succeeded within maxAge.
// It returns a channel that is closed when the running probe ends, or nil if none is running.
func (p *writeProbe) start(eventStore store.Store, maxAge time.Duration) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done != nil || (p.err == nil && time.Since(p.finishedAt) < maxAge) {
		return p.done
	}
	p.done = make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		err := eventStore.Probe(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		close(p.done)
		p.done, p.finishedAt, p.err = nil, time.Now(), err
	}()
	return p.done
}

// getStoreStatus uses a probe that is no older than maxProbeAge. readErr is the error of the caller's read, if any.
func (d *Detector) getStoreStatus(ctx context.Context, maxProbeAge time.Duration, readErr error) StoreStatus {
	admitFailure := d.monitor.StoreFailure()
	if admitFailure != nil && time.Since(admitFailure.Time) > admitFailureTTL {
		admitFailure = nil
	}
	probe := &d.writeProbe
	if done := probe.start(d.store, maxProbeAge); done != nil {
		select {
		case <-done:
		case <-time.After(probeWaitTimeout):
		case <-ctx.Done():
		}
	}
	freeBytes, diskErr := d.store.GetFreeSpace()
	status := StoreStatus{FreeBytes: freeBytes, Damage: d.store.DescribeDamage()}

	probe.mu.Lock()
	defer probe.mu.Unlock()
	err := cmp.Or(readErr, probe.err)
	switch {
	case diskErr != nil:
		status.Error, status.DiskLow = diskErr.Error(), true
		probe.lastDiskLowAt = time.Now()
	case err != nil:
		status.Error = err.Error()
	case admitFailure != nil && admitFailure.Time.Sub(probe.lastDiskLowAt) > admitFailureTTL:
		status.Error = admitFailure.Text
	}
	return status
}
