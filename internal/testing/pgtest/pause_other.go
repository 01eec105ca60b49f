//go:build !linux

package pgtest

import "errors"

// Pause needs Linux's /proc to find the cluster's processes.
func (*Cluster) Pause() (resume func() error, err error) { return nil, errors.ErrUnsupported }
