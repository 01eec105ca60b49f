package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/atomicfile"
)

// A damageReport keeps the findings in a directory of the store, along with what was saved.
// They therefore outlast a restart, until an operator deletes that directory.
type damageReport struct {
	location *location
	logger   *zap.Logger
	mu       sync.Mutex
}

func (d *damageReport) dir() string  { return filepath.Join(d.location.dir(), "damaged") }
func (d *damageReport) file() string { return filepath.Join(d.dir(), "findings.txt") }

// add adds a finding, unless the same one is there.
func (d *damageReport) add(finding string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	known, _ := os.ReadFile(d.file()) // there may be none yet
	if bytes.Contains(known, []byte(finding)) {
		return
	}
	d.logger.Error("store is damaged", zap.String("finding", finding))
	err := os.MkdirAll(d.dir(), 0o700)
	if err == nil {
		err = atomicfile.Replace(d.file(), func(file io.Writer) error {
			_, err := fmt.Fprintf(file, "%s%s\n", known, finding)
			return err
		})
	}
	if err != nil {
		d.logger.Error("noting the damage", zap.Error(err))
	}
}

// saveIndex moves the index away. Only the latest is kept, so that a bad disk is not also filled.
func (d *damageReport) saveIndex(indexDir string) error {
	aside := filepath.Join(d.dir(), "index")
	if err := errors.Join(os.MkdirAll(d.dir(), 0o700), os.RemoveAll(aside)); err != nil {
		return err
	}
	return errors.Join(os.Rename(indexDir, aside), os.Mkdir(indexDir, 0o700))
}

// saveBytes keeps a copy of bytes that no row refers to any more, since they may be all that is left of an event.
func (d *damageReport) saveBytes(name string, content []byte) error {
	if err := os.MkdirAll(d.dir(), 0o700); err != nil {
		return err
	}
	return atomicfile.Replace(filepath.Join(d.dir(), name), func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
}

// DescribeDamage implements store.Maintenance.
func (s *Store) DescribeDamage() string {
	findings, err := os.ReadFile(s.damage.file())
	if err != nil {
		return ""
	}
	return strings.ReplaceAll(
		string(findings),
		"\n",
		" ",
	) + "Once you have looked into it, delete " + s.damage.dir() + "."
}
