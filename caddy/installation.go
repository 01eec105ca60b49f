package posterncaddy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/engine"
	"github.com/caddy-postern/postern/internal/store"
)

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// stateFile returns the path of a small file that belongs to this way of running Caddy. Another
// Caddy of the same user has another command line or directory, and so files of its own.
func stateFile(name string) string {
	dir, _ := os.Getwd() // without it, the command line will do
	return filepath.Join(caddy.AppDataDir(), "postern-state", digest(append([]string{dir}, os.Args[1:]...)...)+"-"+name)
}

func thisNode(storeLocation string) engine.Node {
	host, _ := os.Hostname() // as in stateFile
	return engine.Node{Node: alert.Node{
		ID:        digest(host, stateFile("")),
		Host:      host,
		StateFile: stateFile(digest(storeLocation)[:8] + ".json"),
	}}
}

// lastStoreFile names the embedded store that was last in use. With it, events stay in
// sight, and go on expiring, after the last postern directive has been removed.
const lastStoreFile = "store"

// lastStore returns that store's directory, or "" if there is none or it has been deleted.
func lastStore() string {
	dir, err := os.ReadFile(stateFile(lastStoreFile))
	if _, missing := os.Stat(filepath.Join(string(dir), "segments")); err != nil || missing != nil {
		return ""
	}
	return string(dir)
}

// rememberStore keeps lastStoreFile up to date. It runs while the app is in charge.
func (a *App) rememberStore(ctx context.Context) {
	for {
		summaries, err := a.engine.Store.Summarize(ctx)
		if err == nil {
			if err = a.writeLastStore(summaries); err != nil {
				a.log.Warn("noting where the store is", zap.Error(err))
			}
			return
		}
		if !backoff.Sleep(ctx, time.Second) {
			return
		}
	}
}

func (a *App) writeLastStore(summaries store.Summaries) error {
	file, embedded := stateFile(lastStoreFile), a.embedded
	hasEvents := slices.ContainsFunc(
		slices.Collect(maps.Values(summaries)),
		func(summary store.Summary) bool { return summary.Events > 0 },
	)
	switch {
	case embedded == nil || (len(a.handlers) == 0 && !hasEvents):
		return os.RemoveAll(file)
	case lastStore() == embedded.Dir():
		return nil
	default:
		return errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(embedded.Dir()), 0o600))
	}
}
