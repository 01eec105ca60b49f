package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
	"go.uber.org/zap"
)

// Badger writes through memory maps, where a full disk is a SIGBUS that ends
// the whole process. So the store stops in steps well before that.
const (
	// Intake stops at this much free space, plus a quarter of the index and bytesPerResult for
	// each pending delivery. That leaves room to record the delivery of a whole backlog.
	baseReserve    = 128 << 20
	bytesPerResult = 1 << 10
	// All writing stops here. A flush and a compaction took up to 47 MiB with 2 million events.
	minWorkingBytes = 48 << 20
	// The ballast is a file that is given up to get back above minWorkingBytes when
	// another program has filled the disk.
	ballastSize = 64 << 20
	// LowestMinFree is the lowest reserve that leaves deliveries any room.
	LowestMinFree = 64 << 20
)

var errDiskFull = errors.New("the disk is full")

// A diskGuard decides what the free space allows.
type diskGuard struct {
	location *location
	logger   *zap.Logger
	measure  func(dir string) (int64, error)

	minFree      atomic.Int64 // zero for the default
	indexBytes   atomic.Int64
	pendingCount atomic.Int64
	low          atomic.Bool
}

func measureFreeSpace(dir string) (int64, error) {
	usage, err := disk.Usage(dir)
	if err != nil {
		return 0, fmt.Errorf("measuring free space: %w", err)
	}
	return int64(usage.Free), nil
}

func (g *diskGuard) ballastPath() string { return filepath.Join(g.location.dir(), "ballast") }

func (g *diskGuard) getReserve() int64 {
	if configured := g.minFree.Load(); configured > 0 {
		return configured
	}
	return baseReserve + g.indexBytes.Load()/4 + g.pendingCount.Load()*bytesPerResult
}

func formatSize(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// checkWorkingSpace returns the free space, or an error if Badger must not write at all.
func (g *diskGuard) checkWorkingSpace() (int64, error) {
	free, err := g.measure(g.location.dir())
	if err == nil && free < minWorkingBytes && os.Remove(g.ballastPath()) == nil {
		g.logger.Warn("the disk is full, so the store deleted its ballast file to keep working")
		free, err = g.measure(g.location.dir())
	}
	if err == nil && free < minWorkingBytes {
		err = fmt.Errorf("%w: the store needs %s free to work at all", errDiskFull, formatSize(minWorkingBytes))
		g.logShortage(err)
	}
	return free, err
}

// checkIntakeSpace returns an error if new events must be refused with this much free.
func (g *diskGuard) checkIntakeSpace(free int64) (err error) {
	if reserve := g.getReserve(); free < reserve {
		err = fmt.Errorf(
			"the disk has less than the %s free that min_free_disk keeps for deliveries",
			formatSize(reserve),
		)
	}
	g.logShortage(err)
	return err
}

func (g *diskGuard) logShortage(shortage error) {
	if low := shortage != nil; g.low.Swap(low) == low {
		return
	}
	if shortage != nil {
		g.logger.Error("disk is low, so new events are refused", zap.Error(shortage))
	} else {
		g.logger.Info("disk has room again")
	}
}

// hasSpareBytes reports whether so many bytes can be written beside what the store needs to work.
func (g *diskGuard) hasSpareBytes(count int64) bool {
	free, err := g.measure(g.location.dir())
	return err == nil && free >= minWorkingBytes+count
}

// ensureBallast makes the ballast if it is missing and there is room to spare.
func (g *diskGuard) ensureBallast() error {
	if info, err := os.Stat(g.ballastPath()); err == nil && info.Size() == ballastSize {
		return nil
	}
	if free, err := g.measure(g.location.dir()); err != nil || free < g.getReserve()+ballastSize {
		return err
	}
	file, err := os.OpenFile(g.ballastPath(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(allocate(file, ballastSize), file.Close())
}

// SetMinFree sets the free space below which intake stops. Zero is the default:
// 128 MiB, and room to record the deliveries that are pending.
func (s *Store) SetMinFree(bytes int64) { s.disk.minFree.Store(bytes) }

// GetFreeSpace implements store.Maintenance.
func (s *Store) GetFreeSpace() (free *int64, shortage error) {
	bytes, err := s.disk.measure(s.location.dir())
	if err != nil {
		return nil, nil //nolint:nilerr // a store with no directory is unavailable, which callers learn otherwise
	}
	return &bytes, s.disk.checkIntakeSpace(bytes)
}
