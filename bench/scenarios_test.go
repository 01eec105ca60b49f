package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

// buildDir holds the binary while the tests run.
var buildDir string

var binary = sync.OnceValues(func() (string, error) { return harness.Build(context.Background(), buildDir, false) })

func TestMain(m *testing.M) {
	// The slowest runs mostly wait. The command line is parsed later and still wins.
	err := flag.Set("test.parallel", "8")
	if err != nil {
		log.Fatal(err)
	}
	if buildDir, err = os.MkdirTemp("", "postern-bench-"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := os.RemoveAll(buildDir); err != nil {
		log.Print(err)
	}
}

// runQuickly runs one scenario on the real binary, and returns what it printed.
func runQuickly(t *testing.T, args string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the runs read /proc, so they need Linux")
	}
	path, err := binary()
	require.NoError(t, err)
	var out strings.Builder
	small := []string{
		"-dir",
		t.TempDir(),
		"-postgres-dir",
		os.TempDir(),
		"-untimed",
		"-timeout=3m",
		"-rounds=1",
		"-settle=0",
		"-events=100",
		"-stored=1000",
	}
	trials, err := plan(append(small, strings.Fields(args)...), &out)
	require.NoError(t, err)
	err = trials[0].execute(t.Context(), path)
	if errors.Is(err, errCannotMount) {
		t.Skip(err)
	} else if errors.Is(err, pgtest.ErrNotInstalled) {
		pgtest.Need(t, err)
	}
	require.NoError(t, err, &out)
	return out.String()
}

// This is the longest wait by far. As a test of its own it starts first, and the rest run beside it.
func TestQuickStopWithAStalledDisk(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, "ok +acknowledged", runQuickly(t, "stop-stalled -events=20"))
}

func TestQuickRuns(t *testing.T) {
	t.Parallel()
	for _, run := range []struct{ args, prints string }{
		{"postgres-pause -trials=1", "ok +events repeated after a pause of 12s"},
		{"stalled-disk -events=12 -connections=12", "ok +refused uploads that were committed later"},
		{"stalled-database -events=12 -connections=12", "ok +refused uploads that were committed later"},
		{"full-disk -disk=256 -size=65536 -connections=4", "intake resumed .* after the filler went"},
		{"retention -events=1000 -keep=1ms -duration=5s", "ok +the oldest event, sent again"},
		{"kill -trials=5 -duration=50ms", "ok +most repeats from one crash"},
		{"power-cut -trials=5 -duration=50ms -disk=512", "ok +cuts that dropped a file"},
		{"damage-index -trials=8", "ok +trials that failed: 0 of 8"},
		{"damage-segments -trials=8", "ok +trials that failed: 0 of 8"},
		{"rebuild -events=1000", "ok +pending: 1002 of 1002"},
		{"stop-emptied -trials=2 -duration=200ms", "slowest of 2 stops"},
		{"stalled-uploads -uploads=4 -upload-size=1", "ok +peak memory with the uploads open"},
		{"backlog -events=1000", "ok +pending: 1021 of 1021"},

		{"app-down", "ratio of answered rate"},
		{"inline", "ratio of delivered rate"},
		{"forged", "ratio of answered rate"},
		{"duplicate", "ratio of answered rate"},
		{"latency", "ratio of p99"},
		{"idle -duration=10ms", "of a core"},
		{"slow-targets -size=131072 -duration=10ms", "ok +peak memory with 40 slow targets"},
		{"start -endpoints=20", "ok +peak memory at a restart"},
		{"postgres-full", "ratio of delivered rate"},
		{"slow-neighbour", "ratio of delivered rate"},
		{"deliver-fields", "ratio of delivered rate"},
		{"three-targets", "(?s)with 1.00 copies.*with 1.00 copies"},
		{"when", "ratio of delivered rate"},
		{"encrypt", "ratio of delivered rate"},
		{"one-customer", "slowest tenth"},
		{"postgres-snapshot", "ratio of delivered rate"},
		{"replay", "replay: 100 events"},
		{"backup", "restore: 100 events"},
		{"operate", "console events by object"},
		{"operate-text", "console events by text: none"},
		{"operate-postgres -endpoints=20", "started 20 endpoints"},
	} {
		t.Run(strings.Fields(run.args)[0], func(t *testing.T) {
			t.Parallel()
			assert.Regexp(t, run.prints, runQuickly(t, run.args))
		})
	}
}

func TestAComparisonSavesAProfileOfEachSide(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runQuickly(t, "deliver -profile "+dir)
	for _, name := range []string{"deliver-postern.pprof", "deliver-reverse_proxy.pprof"} {
		profile, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, "application/x-gzip", http.DetectContentType(profile))
	}
}

func TestMissedBoundFailsTheRunAndNotTheFiguresAfterIt(t *testing.T) {
	var out strings.Builder
	trials, err := plan([]string{"-untimed", "-dir", t.TempDir()}, &out)
	require.NoError(t, err)
	trials[0].run = func(_ context.Context, t *trial) error {
		t.checkMemory("at first", 3*mib, 2*mib)
		t.checkSpeed(false, "slow")
		t.checkMemory("later", mib, 2*mib)
		return nil
	}
	require.EqualError(t, trials[0].execute(t.Context(), "unused"), "peak memory at first: 3 MiB (at most 2)")
	assert.Regexp(t, `^MISSED .*at first.*\nMISSED +slow\nok .*later`, out.String())
}

func TestRepeatIsBlamedOnTheStartThatLastDelivered(t *testing.T) {
	seen := newRepeats()
	for _, start := range []string{"1", "4", "5"} {
		seen.observe(7, &http.Request{Header: http.Header{startHeader: {start}}})
	}
	seen.observe(8, &http.Request{Header: http.Header{startHeader: {"5"}}})
	assert.Equal(t, map[string]int{"1": 1, "4": 1}, seen.byStart)
}
