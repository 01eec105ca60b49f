package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

const modulePath = "github.com/caddy-postern/postern"

// releaseVersion returns the version that the binary under test was released as.
func releaseVersion(t *testing.T) string {
	t.Helper()
	version := os.Getenv("POSTERN_RELEASE")
	if version == "" {
		t.Skip("this tests a release's binary; see Releasing in CONTRIBUTING.md")
	}
	return version
}

// refuseDownloads sends the commands' HTTPS requests to a proxy that refuses them, and returns the hosts that they ask for.
func (s *server) refuseDownloads() <-chan string {
	hosts := make(chan string, 8)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hosts <- r.Host
		w.WriteHeader(http.StatusForbidden)
	}))
	s.t.Cleanup(proxy.Close)
	s.Env = append(s.Env, "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	return hosts
}

// Building it would compile every dependency again, so this asks Go what it would record.
func TestReleaseModuleHasPosternAsAPlainDependency(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "build")
	write := exec.CommandContext(t.Context(), "sh", "cmd/release-module.sh", "v0.2.0-rc.1", dir)
	write.Dir = ".."
	output, err := write.CombinedOutput()
	require.NoError(t, err, "%s", output)

	output, err = exec.CommandContext(
		t.Context(),
		"go",
		"list",
		"-C",
		dir,
		"-deps",
		"-f",
		"{{.Module}}",
	).CombinedOutput()

	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "\n"+modulePath+" v0.2.0-rc.1\n")
	assert.NotContains(t, string(output), "=>")
}

func TestReleaseShowsItsVersion(t *testing.T) {
	t.Parallel()
	version, s := releaseVersion(t), newServer(t)

	assert.Equal(t, version+"\n", s.postern("version"))
	modules, err := s.Run(newTimeoutContext(t), "list-modules", "--versions")
	require.NoError(t, err)
	assert.Contains(t, modules.Stdout, "http.handlers.postern "+version+"\n")
	build, err := s.Run(newTimeoutContext(t), "build-info")
	require.NoError(t, err)
	assert.Regexp(t, `(?m)^dep\s+`+regexp.QuoteMeta(modulePath)+`\s+`+regexp.QuoteMeta(version)+`\s`, build.Stdout)
}

func TestReleaseAsksForABuildThatKeepsPostern(t *testing.T) {
	t.Parallel()
	version, s := releaseVersion(t), newServer(t)
	hosts := s.refuseDownloads()

	for _, args := range [][]string{{"upgrade"}, {"add-package", "example.com/plugin"}} {
		output, err := s.Run(newTimeoutContext(t), args...)

		require.ErrorContains(t, err, "download failed")
		assert.Equal(t, "caddyserver.com:443", receive(t, hosts, "the download"))
		assert.Contains(t, output.Stderr, `"`+modulePath+"@"+version+`"`)
	}
}

func TestPlainBuildSaysThatItCannotUpgrade(t *testing.T) {
	t.Parallel()
	if os.Getenv(harness.BinaryEnv) != "" {
		t.Skip("this tests the build of ./cmd/caddy")
	}
	s := newServer(t)
	s.refuseDownloads()

	for _, args := range [][]string{{"upgrade"}, {"add-package", "example.com/plugin"}, {"remove-package", modulePath}} {
		_, err := s.Run(newTimeoutContext(t), args...)
		assert.ErrorContains(t, err, "build it again")
	}
}
