package embedded

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// allocate takes size bytes of the disk for file.
func allocate(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, 0, size)
	if errors.Is(err, errors.ErrUnsupported) {
		return fillRandom(file, size)
	}
	return err
}

// allocateHoles takes disk space for all of a sparse file, and changes none of its content.
func allocateHoles(name string) error {
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(
		int(file.Fd()),
		&stat,
	); err != nil ||
		int64(stat.Blocks)*512 >= stat.Size { //nolint:unconvert // it is narrower on some systems
		return err
	}
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, stat.Size)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
