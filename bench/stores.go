package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shirou/gopsutil/v4/disk"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/postgres"
	"github.com/caddy-postern/postern/internal/testing/load"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

// The kinds of store, as the Caddyfile names them.
const (
	badgerKind   = "badger"
	postgresKind = "postgres"
)

// A storage is where one inbox is kept.
type storage struct {
	kind  string
	place string // a directory or a URL
}

// prepareStorage starts a cluster if the trial needs one.
func (t *trial) prepareStorage(ctx context.Context) (err error) {
	dir := t.parentDir
	if t.storeKind == postgresKind {
		// PostgreSQL then runs as nobody, who cannot enter root's cache.
		if os.Geteuid() == 0 {
			dir = "/var/tmp"
		}
		dir = cmp.Or(t.clusterDir, dir)
		if t.cluster, err = pgtest.New(ctx, dir); err != nil {
			return err
		}
		t.cleanup(t.cluster.Close)
	}
	if usage, err := disk.Usage(dir); err == nil && !t.untimed && (usage.Fstype == "tmpfs" || usage.Fstype == "ramfs") {
		return fmt.Errorf("%s is in memory, where syncs are free; name a directory on a disk", dir)
	}
	return nil
}

// newStore returns an empty store that lasts for the present scope.
func (t *trial) newStore(ctx context.Context) (storage, error) {
	if t.storeKind == badgerKind {
		dir, err := os.MkdirTemp(t.dir, "store-")
		dir, absErr := filepath.Abs(dir)
		return storage{badgerKind, dir}, cmp.Or(err, absErr)
	}
	url, _, err := t.cluster.NewDatabase(ctx)
	// This leaves autovacuum nothing to do in a later round. Dropping the database would force a checkpoint.
	t.cleanup(func() error { return pgtest.Exec(context.WithoutCancel(ctx), url, "DROP SCHEMA public CASCADE") })
	return storage{postgresKind, url}, err
}

// open runs the store in this process for the length of use. No server may have it open.
func (s storage) open(use func(store.Store) error) error {
	var backend store.Backend
	if s.kind == postgresKind {
		config, err := postgres.ParseURL(s.place)
		if err != nil {
			return err
		}
		backend = postgres.New(config, zap.NewNop())
	} else {
		backend = embedded.New(embedded.Options{Dir: s.place, Logger: zap.NewNop()})
	}
	eventStore := directory.New(backend, nil)
	eventStore.Start()
	return errors.Join(use(eventStore), eventStore.Close())
}

// segmentBytes leaves out a file that is deleted while it counts.
func (s storage) segmentBytes() (total int64) {
	entries, _ := os.ReadDir(filepath.Join(s.place, "segments")) // a total of zero is noticed
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}

// findings returns what the embedded store has reported as damage.
func (s storage) findings() string {
	text, _ := os.ReadFile(filepath.Join(s.place, "damaged", "findings.txt")) // no file, no findings
	return string(bytes.TrimSpace(text))
}

// plainBodies counts the bodies that can be read in the embedded store's files.
func (s storage) plainBodies() (count int, err error) {
	err = filepath.WalkDir(s.place, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		count += bytes.Count(content, []byte(load.Marker))
		if errors.Is(err, fs.ErrNotExist) {
			return nil // expiry got there first
		}
		return err
	})
	return count, err
}
