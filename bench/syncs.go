package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// timeSyncs appends events to a file and syncs each, which is the least that a
// durable answer can cost on this disk.
func timeSyncs(ctx context.Context, t *trial, _ string) (_ result, err error) {
	file, err := os.CreateTemp(t.dir, "syncs-")
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	event := make([]byte, t.shape.Size)
	_, _ = rand.Read(event) // it never fails
	latencies := make([]time.Duration, t.events)
	start := time.Now()
	for i := range latencies {
		// A disk that is never idle answers differently.
		if err := load.Sleep(ctx, time.Until(start.Add(time.Duration(i)*pace))); err != nil {
			return result{}, err
		}
		began := time.Now()
		if _, err := file.Write(event); err != nil {
			return result{}, err
		}
		if err := file.Sync(); err != nil {
			return result{}, err
		}
		latencies[i] = time.Since(began)
	}
	return resultOf(latencies, time.Since(start)), nil
}
