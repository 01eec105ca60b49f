package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"sync"
	"syscall"
)

// Ports come from below the kernel's ephemeral range. One from inside it could
// go to any outgoing connection before its owner listens, or while the owner
// is down.
const (
	firstPort = 12000
	portCount = 20000
	portTries = 100
)

// handedOut holds every address that FreeAddr has considered.
var handedOut sync.Map

// FreeAddr returns a loopback host:port that nothing listens on, and never the
// same one twice.
func FreeAddr() (string, error) {
	// A child forked during the probe would keep the port until it execs. Elsewhere
	// Listen takes this lock itself.
	if runtime.GOOS == "linux" {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	var (
		config  net.ListenConfig
		lastErr error
	)
	for range portTries {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(portCount)))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		listener, err := config.Listen(context.Background(), "tcp", addr)
		if err != nil {
			lastErr = err
			continue
		}
		return addr, listener.Close()
	}
	return "", fmt.Errorf("no free port in %d tries: %w", portTries, lastErr)
}

// Port returns the port of an address from [FreeAddr].
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
