package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Server is one Caddy installation. Its addresses, data and log outlive its
// process, so a second Start is a restart. Start, Restart and Reload must not
// run at the same time as each other.
type Server struct {
	// Addr is the loopback host:port of the site that Caddyfile writes.
	Addr string
	// Admin is the loopback host:port of the admin API.
	Admin string
	// Env holds extra NAME=value pairs for the server and for commands.
	Env []string
	// Log holds the output of every run so far.
	Log *Log

	binary  string
	dir     string
	process *Process // nil before the first Start
}

// New prepares a server that keeps all of its files under dir. It starts nothing.
func New(binary, dir string) (*Server, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	admin, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	return &Server{Addr: addr, Admin: admin, Log: new(Log), binary: binary, dir: dir}, nil
}

// URL returns the site's URL for a path, which may carry a query.
func (s *Server) URL(path string) string { return "http://" + s.Addr + path }

// DataDir returns the server's XDG_DATA_HOME.
func (s *Server) DataDir() string { return filepath.Join(s.dir, "data") }

// ConfigFile returns the path of the Caddyfile that Start and Reload write.
func (s *Server) ConfigFile() string { return filepath.Join(s.dir, "Caddyfile") }

// Caddyfile returns a config with the given global options and one plain-HTTP
// site, which answers on Addr to any Host. More sites may be appended to it.
func (s *Server) Caddyfile(global, site string) string {
	return fmt.Sprintf("{\nauto_https off\ndefault_bind 127.0.0.1\n%s\n}\n\nhttp://:%s {\n%s\n}\n",
		global, Port(s.Addr), site)
}

// Start runs the server on a Caddyfile and returns once the config is loaded.
// ctx bounds only that wait; the process lives until Stop or Kill.
func (s *Server) Start(ctx context.Context, caddyfile string) error {
	if err := s.writeConfig(caddyfile); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// Restart runs a stopped or killed server again, on the Caddyfile last written.
func (s *Server) Restart(ctx context.Context) error {
	ready := Match{"msg": "serving initial configuration"}
	earlierRuns := len(s.Log.Find(ready))

	cmd := s.command(context.WithoutCancel(ctx), "run", "--config", s.ConfigFile())
	process, err := StartProcess(cmd, s.Log)
	if err != nil {
		return fmt.Errorf("starting caddy: %w", err)
	}
	s.process = process

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-process.Exited():
			cancel(errors.New("it exited"))
		case <-ctx.Done():
		}
	}()
	if _, err := s.Log.WaitNth(ctx, ready, earlierRuns+1); err != nil {
		process.Kill()
		return fmt.Errorf("waiting for caddy to start: %w\n%s", err, s.Log)
	}
	return nil
}

// Reload runs `caddy reload --force` on a new Caddyfile. If the server refuses
// it, the error holds the reason.
func (s *Server) Reload(ctx context.Context, caddyfile string) error {
	if err := s.writeConfig(caddyfile); err != nil {
		return err
	}
	_, err := s.Run(ctx, "reload", "--force", "--config", s.ConfigFile())
	return err
}

// Stop ends a started server gracefully, as [Process.Stop] does.
func (s *Server) Stop(ctx context.Context) error { return s.process.Stop(ctx) }

// Kill ends the server as kill -9 does. It is safe at any time, so defer it.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
	}
}

// SendKill is Kill without the wait.
func (s *Server) SendKill() {
	if s.process != nil {
		s.process.SendKill()
	}
}

// PID returns the process ID of a started server.
func (s *Server) PID() int { return s.process.PID() }

// Output is what a command printed.
type Output struct {
	Stdout, Stderr string
}

// Run runs `caddy args...` to its end in the server's environment, where
// CADDY_ADMIN aims it at the server's admin API. An exit status other than 0 is
// an error that quotes the output.
func (s *Server) Run(ctx context.Context, args ...string) (Output, error) {
	var stdout, stderr bytes.Buffer
	cmd := s.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	output := Output{Stdout: stdout.String(), Stderr: stderr.String()}
	if err != nil {
		return output, fmt.Errorf("caddy %v: %w\n%s%s", args, err, output.Stdout, output.Stderr)
	}
	return output, nil
}

// Postern runs `caddy postern args...` as [Server.Run] does.
func (s *Server) Postern(ctx context.Context, args ...string) (Output, error) {
	return s.Run(ctx, append([]string{"postern"}, args...)...)
}

// StartPostern starts a `caddy postern` command that does not end by itself,
// such as tail. It runs until it is killed or ctx ends.
func (s *Server) StartPostern(ctx context.Context, output *Log, args ...string) (*Process, error) {
	return StartProcess(s.command(ctx, append([]string{"postern"}, args...)...), output)
}

func (s *Server) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.binary, args...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(),
		"XDG_DATA_HOME="+s.DataDir(),
		"XDG_CONFIG_HOME="+filepath.Join(s.dir, "config"),
		"CADDY_ADMIN="+s.Admin,
	)
	cmd.Env = append(cmd.Env, s.Env...)
	return cmd
}

func (s *Server) writeConfig(caddyfile string) error {
	return os.WriteFile(s.ConfigFile(), []byte(caddyfile), 0o600)
}
