package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// timed returns how long work took, and how much CPU time the server used meanwhile,
// or zero if that is unknown. With -profile, it saves a profile named after the part.
func (s *server) timed(ctx context.Context, part string, work func() error) (took, cpu time.Duration, err error) {
	if s.t.profileDir != "" {
		save, startErr := s.startProfile(ctx, filepath.Join(s.t.profileDir, s.t.name+"-"+part+".pprof"))
		if startErr != nil {
			return 0, 0, startErr
		}
		defer func() { err = errors.Join(err, save()) }()
	}
	before, _ := load.CPUTime(s.pid)
	started := time.Now()
	err = work()
	took = time.Since(started)
	after, _ := load.CPUTime(s.pid)
	return took, after - before, err
}

// startProfile asks for a CPU profile of a day, because its length must be given in
// advance. The server ends it early, and still sends it, when the request's side of the connection closes.
func (s *server) startProfile(ctx context.Context, path string) (save func() error, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Admin)
	if err != nil {
		return nil, err
	}
	_, sendErr := fmt.Fprintf(conn, "GET /debug/pprof/profile?seconds=86400 HTTP/1.1\r\nHost: %s\r\n\r\n", s.Admin)
	return func() error {
		defer conn.Close()
		if err := errors.Join(
			sendErr,
			conn.(*net.TCPConn).CloseWrite(),
			conn.SetDeadline(time.Now().Add(load.WaitTimeout)),
		); err != nil {
			return err
		}
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		profile, err := io.ReadAll(resp.Body)
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("profiling: the admin API answered %s: %q", resp.Status, profile)
		}
		s.t.note("saving %s", path)
		return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, profile, 0o644))
	}, nil
}
