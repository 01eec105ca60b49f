package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// waitTimeout bounds every wait for something that should happen. Only a failing
// test spends it.
const waitTimeout = 20 * time.Second

// buildDir holds the binary while the tests run.
var buildDir string

func TestMain(m *testing.M) {
	// The tests mostly wait, so the default of one per core is too few. The
	// command line is parsed later and still wins.
	err := flag.Set("test.parallel", "8")
	if err != nil {
		log.Fatal(err)
	}
	if buildDir, err = os.MkdirTemp("", "postern-e2e-"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := errors.Join(closeSharedCluster(), os.RemoveAll(buildDir)); err != nil {
		log.Print(err)
	}
}

// binary returns the path of the binary under test, built on first use.
var binary = sync.OnceValues(func() (string, error) {
	if err := watchSources(); err != nil {
		return "", fmt.Errorf("listing the sources: %w", err)
	}
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	return harness.Build(context.Background(), buildDir, race)
})

// watchSources lists the module's directories. The tests import none of the
// product, so without this `go test` would report a cached pass after it changed.
func watchSources() error {
	return filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

// newTimeoutContext returns a context for one wait.
func newTimeoutContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	return ctx
}

// receive returns the next value from ch, or fails the test.
func receive[T any](t *testing.T, ch <-chan T, what string) T {
	t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(waitTimeout):
		t.Fatalf("waited %s for %s", waitTimeout, what)
		panic("unreachable")
	}
}

// freeAddr returns a loopback address that nothing listens on.
func freeAddr(t *testing.T) string {
	t.Helper()
	addr, err := harness.FreeAddr()
	require.NoError(t, err)
	return addr
}
