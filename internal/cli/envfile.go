package cli

import (
	"bytes"
	"io"
	"os"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
)

// warnAboutEnvFiles logs each --envfile of Caddy's own commands that Caddy will misread. It runs after flag parsing
// and before the command, because Caddy rejects such a file, without naming the cause, before it loads any module.
func warnAboutEnvFiles(caddyCommand *cobra.Command) {
	for _, subcommand := range caddyCommand.Commands() {
		// Only the command being run has parsed flags. The error is for a command without this flag.
		paths, _ := subcommand.Flags().GetStringSlice("envfile")
		for _, path := range paths {
			if fault := describeEncodingFault(readFileStart(path)); fault != "" {
				caddy.Log().Named("postern").Warn(
					"the env file "+fault+", which Caddy does not support; save it as UTF-8 without a BOM",
					zap.String("envfile", path))
			}
		}
	}
}

// readFileStart returns the first 3 bytes of a regular file, or nil. Reading a pipe would consume Caddy's input.
// Errors are left for Caddy to report.
func readFileStart(path string) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 3))
	return start
}

// describeEncodingFault returns "" unless start is that of UTF-16 text or has UTF-8's byte order mark.
func describeEncodingFault(start []byte) string {
	switch {
	case bytes.HasPrefix(start, []byte("\ufeff")):
		return "begins with a byte order mark (BOM)"
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")),
		bytes.Contains(start, []byte{0}):
		return "is UTF-16"
	default:
		return ""
	}
}
