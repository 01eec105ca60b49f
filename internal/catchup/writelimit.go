package catchup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// writeWindow is an hour, plus the longest time between the reservation of a write and its arrival at the API.
const writeWindow = time.Hour + requestTimeout

// ErrWriteLimit means that the API key has made all the redelivery requests that the provider allows in an hour.
var ErrWriteLimit = errors.New("the hourly limit on redeliveries is reached")

// A writeLimiter paces the write requests of one API key. Its state is in the store, so the limit
// holds across runs, reloads, restarts, nodes, and the endpoints that share the key.
type writeLimiter struct {
	store store.KeyValue
	// keyFingerprint identifies the API key under store.APIWritesPrefix.
	keyFingerprint string
	// burst writes may start at once, and after those one in each interval, up to hourlyLimit.
	burst       int
	interval    time.Duration
	hourlyLimit int
}

// acquire blocks until one write may start, and records it. It returns ErrWriteLimit
// if that would take longer than maxBackfillWait.
func (l *writeLimiter) acquire(ctx context.Context) error {
	for {
		delay, err := l.tryReserve(ctx)
		if err != nil || delay <= 0 {
			return err
		}
		if delay > maxBackfillWait {
			resumeAt := time.Now().Add(delay).UTC().Format(time.RFC3339)
			return fmt.Errorf("%w (%d for this api_key); the rest can be requested from %s",
				ErrWriteLimit, l.hourlyLimit, resumeAt)
		}
		if !backoff.Sleep(ctx, delay) {
			return ctx.Err()
		}
	}
}

// tryReserve records a write if one may start now. Otherwise it returns a positive delay until one may.
func (l *writeLimiter) tryReserve(ctx context.Context) (delay time.Duration, err error) {
	err = l.store.UpdateValue(ctx, store.APIWritesPrefix+l.keyFingerprint, func(stored []byte) []byte {
		now := event.Now()
		writeTimes := decodeRecentWrites(stored, now)
		delay = l.computeNextStart(writeTimes).Sub(now)
		if delay <= 0 {
			writeTimes = append(writeTimes, now)
		}
		encoded, _ := cbor.Marshal(writeTimes) // its type cannot fail
		return encoded
	})
	if err != nil {
		return 0, fmt.Errorf("recording a redelivery request: %w", err)
	}
	return delay, nil
}

// computeNextStart returns the earliest start of the write that follows writeTimes, which are oldest first.
func (l *writeLimiter) computeNextStart(writeTimes []event.Time) event.Time {
	// drainedAt is when a leaky bucket that loses one write in each interval would be empty.
	var drainedAt event.Time
	for _, writeTime := range writeTimes {
		drainedAt = max(drainedAt, writeTime).Add(l.interval)
	}
	nextStart := drainedAt.Add(-time.Duration(l.burst-1) * l.interval)
	if index := len(writeTimes) - l.hourlyLimit; index >= 0 {
		nextStart = max(nextStart, writeTimes[index].Add(writeWindow))
	}
	return nextStart
}

// decodeRecentWrites returns the stored times that are inside writeWindow.
// A time after now, as when the clock was set back, becomes now.
func decodeRecentWrites(stored []byte, now event.Time) (recent []event.Time) {
	var writeTimes []event.Time
	_ = cbor.Unmarshal(stored, &writeTimes) // an API key that has made no write has no value
	for _, writeTime := range writeTimes {
		if now.Sub(writeTime) < writeWindow {
			recent = append(recent, min(writeTime, now))
		}
	}
	return recent
}
