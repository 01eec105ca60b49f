//go:build !linux

package embedded

import "os"

// allocate takes size bytes of the disk for file.
func allocate(file *os.File, size int64) error { return fillRandom(file, size) }

// allocateHoles does nothing, since only Linux can take disk space for a file without writing to it.
func allocateHoles(string) error { return nil }
