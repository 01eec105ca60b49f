// Command bench runs benchmarks and fault runs on the real Caddy binary, on loopback:
//
//	go run ./bench [flags] [name...]
//
// -help lists the names, and the flags that each sets for itself. Your own flags
// win, so any run can be made smaller:
//
//	go run ./bench table
//	go run ./bench deliver inline -rounds 3 -profile /tmp/profiles
//	go run ./bench kill -trials 50
//
// Rates depend on the machine, so a benchmark's result is a ratio within one run:
// two sides take turns, and their median rounds are compared. A missed target is
// only marked, but the run fails unless every event reaches the app exactly once.
//
// A fault run puts the server through crashes, a bad disk or floods, and fails
// unless Postern keeps its promises and its bounds. It needs Linux. Those that
// mount a file system of their own need root, and those on PostgreSQL need its
// initdb, to make a throwaway cluster. A trial of damage that fails prints its
// seed, which -seed runs again, and leaves a copy of the damaged store under -dir.
//
// An interrupt undoes every mount, freeze and pause. SIGKILL cannot: after one, look
// for postern-bench in the output of mount, and run fsfreeze -u and umount on it.
//
// To measure a peer in Postern's place, start it so that it forwards to a port
// of your choice, and name its URL, that port and its secret:
//
//	go run ./bench -url http://localhost:8080/stripe -app localhost:3000 -secret-env PEER_SECRET
//
// The binary is built from ./cmd/caddy unless POSTERN_BINARY names another.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

func main() {
	trials, err := plan(os.Args[1:], os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	// This process's heap is so small that it would otherwise collect all
	// the time, on cores that the server needs.
	debug.SetGCPercent(400)
	// Output piped to a reader that has gone must not end the run before it unmounts.
	signal.Ignore(syscall.SIGPIPE)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err = runAll(ctx, trials, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// runAll goes on after a trial that fails, and returns the errors of all.
func runAll(ctx context.Context, trials []*trial, out io.Writer) (err error) {
	buildDir, err := os.MkdirTemp("", "postern-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(buildDir)) }()
	binary, err := harness.Build(ctx, buildDir, false)
	if err != nil {
		return err
	}
	fmt.Fprintf(
		out,
		"%s/%s, %d cores, files under %s\n",
		runtime.GOOS,
		runtime.GOARCH,
		runtime.NumCPU(),
		trials[0].parentDir,
	)
	for _, t := range trials {
		if ctx.Err() != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		fmt.Fprintf(out, "\n%s: %s\n", t.name, t.about)
		started, verdict := time.Now(), "passed"
		if failure := t.execute(ctx, binary); failure != nil {
			err, verdict = errors.Join(err, fmt.Errorf("%s: %w", t.name, failure)), "FAILED"
		}
		// The load average shows whether other programs may have distorted the figures.
		loadAverage, _ := os.ReadFile("/proc/loadavg")
		fmt.Fprintf(
			out,
			"%s %s in %s; load average %.4s\n",
			t.name,
			verdict,
			time.Since(started).Round(time.Second),
			loadAverage,
		)
	}
	printMemoryRow(trials)
	return err
}
