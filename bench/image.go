package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// An image is an ext4 file system in a file of the run's own, on a loop device,
// so that freezing it or cutting its power harms nothing else.
type image struct{ file, dir string }

// mountImage puts the server's store on a new image of -disk MiB until the end of the scope.
func (s *server) mountImage() (*image, error) {
	file, err := filepath.Abs(filepath.Join(s.t.dir, "disk.img"))
	if err := cmp.Or(err, os.WriteFile(file, nil, 0o600), os.Truncate(file, int64(s.t.diskMiB)*mib)); err != nil {
		return nil, err
	}
	// Debian has it in sbin, which only root has on its PATH.
	mkfs, _ := exec.LookPath("mkfs.ext4")
	if err := runTool(cmp.Or(mkfs, "/sbin/mkfs.ext4"), "-q", file); err != nil {
		return nil, fmt.Errorf("%w: %w", errCannotMount, err)
	}
	disk := &image{file, s.store.place}
	return disk, s.mountStore(disk.mountArgs()...)
}

// mountArgs have mount(8) attach a loop device that detaches itself at the unmount.
func (d *image) mountArgs() []string {
	return []string{"-t", "ext4", "-o", "loop,nosuid,nodev,noinit_itable", d.file}
}

// remount recovers the file system from its journal, as the next boot would.
func (d *image) remount(ctx context.Context) error {
	// It is busy for a moment after a process that used it has been killed.
	if err := waitUntil(ctx, load.WaitTimeout, func() error { return runTool("umount", d.dir) }); err != nil {
		return err
	}
	return runTool("mount", append(d.mountArgs(), d.dir)...)
}
