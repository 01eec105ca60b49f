package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// From linux/fs.h and linux/ext4.h, as amd64 and arm64 encode them.
const (
	ioctlFreeze        = 0xc0045877 // FIFREEZE
	ioctlThaw          = 0xc0045878 // FITHAW
	ioctlShutdown      = 0x8004587d // EXT4_IOC_SHUTDOWN
	shutdownNoLogFlush = 2          // EXT4_GOING_FLAGS_NOLOGFLUSH
)

// open returns the image's root for an ioctl. If the image were not mounted there, that
// would hit the machine's own file system, so it checks which file is behind the device.
func (d *image) open() (*os.File, error) {
	root, err := os.Open(d.dir)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(root.Fd()), &stat); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	device := uint64(stat.Dev) //nolint:unconvert // it is narrower on some architectures
	// Any error leaves nil, which is the same as no file.
	name, _ := os.ReadFile(
		fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(device), unix.Minor(device)),
	)
	backing, _ := os.Stat(strings.TrimSuffix(string(name), "\n"))
	own, _ := os.Stat(d.file)
	if !os.SameFile(backing, own) {
		return nil, errors.Join(fmt.Errorf("%s is not on the image %s", d.dir, d.file), root.Close())
	}
	return root, nil
}

// cutPower drops all that has not been written to the device, and fails every later call. A sync that
// it interrupts can falsely succeed, which no process lives to see in a real power cut. So it calls kill just before.
func (d *image) cutPower(kill func()) error {
	root, err := d.open()
	if err != nil {
		return err
	}
	defer root.Close()
	kill()
	return os.NewSyscallError(
		"EXT4_IOC_SHUTDOWN",
		unix.IoctlSetPointerInt(int(root.Fd()), ioctlShutdown, shutdownNoLogFlush),
	)
}

// freeze makes every write wait, where not even SIGKILL ends it. Thaw may be called more than once.
func (d *image) freeze() (thaw func() error, err error) {
	root, err := d.open()
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0); err != nil {
		return nil, errors.Join(os.NewSyscallError("FIFREEZE", err), root.Close())
	}
	return sync.OnceValue(func() error {
		return errors.Join(os.NewSyscallError("FITHAW", unix.IoctlSetInt(int(root.Fd()), ioctlThaw, 0)), root.Close())
	}), nil
}
