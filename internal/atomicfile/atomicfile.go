// Package atomicfile makes files that never show half written.
package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Replace leaves an earlier file of that name as it is unless write succeeds. The new one is its owner's alone.
func Replace(name string, write func(io.Writer) error) error {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return errors.New(name + " is not a regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".partial-")
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), name)
}

// Scratch returns a file in dir that is its owner's alone, and a function that does away with it.
func Scratch(dir string) (file *os.File, remove func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	if file, err = os.CreateTemp(dir, "postern-scratch-"); err != nil {
		return nil, nil, err
	}
	// Removed at once, no crash leaves its content behind. Windows allows that only after the close.
	removed := os.Remove(file.Name()) == nil
	return file, func() {
		_ = file.Close()
		if !removed {
			_ = os.Remove(file.Name())
		}
	}, nil
}
