// Package harness runs the real Caddy binary, with Postern in it, as a child
// process on loopback. The end-to-end tests and the benchmark both use it.
//
//	binary, err := harness.Build(ctx, dir, false)
//	server, err := harness.New(binary, dir)
//	defer server.Kill()
//	err = server.Start(ctx, server.Caddyfile("", "respond ok"))
package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// BinaryEnv names the variable that points at a ready-made binary, such as one
// built by xcaddy.
const BinaryEnv = "POSTERN_BINARY"

// buildTags leave out the databases of Caddy's ACME server, as Caddy's own
// releases do.
const buildTags = "nobadger,nomysql,nopgx"

// Build compiles ./cmd/caddy into dir and returns the binary's path, or returns
// the one that [BinaryEnv] names. Linking takes seconds, so call it once and
// share the result between servers.
func Build(ctx context.Context, dir string, race bool) (string, error) {
	if binary := os.Getenv(BinaryEnv); binary != "" {
		return filepath.Abs(binary)
	}
	root, err := ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	binary, err := filepath.Abs(filepath.Join(dir, "caddy"))
	if err != nil {
		return "", err
	}
	args := []string{"build", "-tags", buildTags, "-o", binary}
	if race {
		args = append(args, "-race")
	}
	cmd := exec.CommandContext(ctx, "go", append(args, "./cmd/caddy")...)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ./cmd/caddy: %w\n%s", err, output)
	}
	return binary, nil
}

// ModuleRoot returns the directory of the go.mod that governs the working
// directory.
func ModuleRoot(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module's root: %w", err)
	}
	return strings.TrimSpace(string(output)), nil
}
