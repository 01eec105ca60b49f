package embedded

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A location is the store's directory, which is not known until the store first opens.
type location struct {
	preferred, former string
	present           atomic.Pointer[string]
}

func newLocation(preferred, former string) *location {
	l := &location{preferred: preferred, former: former}
	l.present.Store(&l.preferred)
	return l
}

func (l *location) dir() string { return *l.present.Load() }

// holdsStore is true even of a store that has lost its index, or its segments.
func holdsStore(dir string) bool {
	_, indexErr := os.Stat(filepath.Join(dir, "index"))
	_, segmentsErr := os.Stat(filepath.Join(dir, "segments"))
	return indexErr == nil || segmentsErr == nil
}

// relocate moves the store out of its former directory in one rename, so a crash leaves
// it whole in one place. With no store yet it moves an empty directory, since only
// trying shows whether the two are on one mount.
func (s *Store) relocate() error {
	l := s.location
	if l.former == "" {
		return nil
	}
	if holdsStore(l.preferred) {
		l.present.Store(&l.preferred)
		if holdsStore(l.former) {
			s.logger.Error("there is a second store, whose events are not delivered", zap.String("dir", l.former),
				zap.String("fix", "name it with `store badger <dir>` to drain or back it up, and then delete it"))
		}
		return nil
	}
	l.present.Store(&l.former)
	if err := os.MkdirAll(l.former, 0o700); err != nil {
		return err
	}
	// A link is the user's own choice of directory.
	if info, err := os.Lstat(l.former); err != nil || !info.IsDir() {
		return err
	}
	existed := holdsStore(l.former)
	if inUse(l.former) {
		return errLocked
	}
	if err := os.Rename(l.former, l.preferred); err != nil {
		s.logger.Warn(
			"the store stays in Caddy's data directory, where `caddy storage export` includes it",
			zap.Error(err),
			zap.String("fix", "give it a lasting directory of its own with `store badger <dir>`"),
		)
		return nil
	}
	l.present.Store(&l.preferred)
	if existed {
		s.logger.Info(
			"moved the store out of Caddy's data directory",
			zap.String("from", l.former),
			zap.String("to", l.preferred),
		)
	}
	return segmentlog.SyncDir(filepath.Dir(l.former))
}

var errLocked = errors.New("another process is using this store; give each Caddy process its own directory")

// inUse reports whether a process has the store's index open. The first release takes no other lock.
func inUse(dir string) bool {
	index := flock.New(filepath.Join(dir, "index"), flock.SetFlag(os.O_RDONLY))
	defer index.Close()
	locked, err := index.TryLock()
	return !locked && err == nil
}

// lockDir settles on the directory, and keeps other processes out of it. Badger's own lock
// would come too late: the index is checked, and may be replaced, before it is opened.
func (s *Store) lockDir() (unlock func(), err error) {
	unlock = func() {}
	if err := s.relocate(); err != nil {
		return unlock, err
	}
	dir := s.location.dir()
	if err := errors.Join(os.MkdirAll(s.getIndexDir(), 0o700), os.MkdirAll(s.getSegmentsDir(), 0o700)); err != nil {
		return unlock, err
	}
	file := flock.New(filepath.Join(dir, "lock"))
	unlock = func() { _ = file.Close() } // it has no content
	if locked, err := file.TryLock(); !locked || inUse(dir) {
		return unlock, cmp.Or(err, errLocked)
	}
	_ = segmentlog.SyncDir(filepath.Dir(dir)) // the parent may be somebody else's, and unreadable
	return unlock, segmentlog.SyncDir(dir)
}

// Dir returns the store's directory, which is settled once it has opened.
func (s *Store) Dir() string { return s.location.dir() }
