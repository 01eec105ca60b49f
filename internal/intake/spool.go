package intake

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
)

// Anyone can make Postern spool, so it must never fill a disk that the store may share.
const (
	maxSpoolBytes     = 2 << 30
	minSpoolFreeBytes = 256 << 20
)

// spooledBytes is the total size of all spool files.
var spooledBytes atomic.Int64

var errSpoolStalled = errors.New("the disk has stalled")

// A spool holds one request body in a temporary file. A goroutine owns the
// file, so that a stalled disk gives an error after storeTimeout and not a hung request.
type spool struct {
	input  *io.PipeWriter
	output *io.PipeReader
	// abort fails the pending and all later calls.
	abort func(error)
}

func openSpool(dir string) *spool {
	inputReader, input := io.Pipe()
	output, outputWriter := io.Pipe()
	abort := func(err error) {
		inputReader.CloseWithError(err)
		outputWriter.CloseWithError(err)
	}
	go func() { abort(copyThroughFile(dir, inputReader, outputWriter)) }()
	return &spool{input: input, output: output, abort: abort}
}

// Write appends data to the file. Its error is a refusal.
func (s *spool) Write(data []byte) (int, error) {
	timer := time.AfterFunc(storeTimeout, func() { s.abort(errSpoolStalled) })
	defer timer.Stop()
	count, err := s.input.Write(data)
	return count, explainSpoolError(err)
}

// load ends the input and returns its size bytes. Its error is a refusal.
func (s *spool) load(size int64) ([]byte, error) {
	timer := time.AfterFunc(storeTimeout, func() { s.abort(errSpoolStalled) })
	defer timer.Stop()
	s.input.CloseWithError(nil)
	data := make([]byte, size)
	if _, err := io.ReadFull(s.output, data); err != nil {
		return nil, explainSpoolError(err)
	}
	return data, nil
}

// Close deletes the file.
func (s *spool) Close() { s.abort(io.ErrClosedPipe) }

func explainSpoolError(err error) error {
	if err == nil {
		return nil
	}
	return refusal(
		busy,
		"too many large uploads are open to hold this one in memory, and buffering it on disk failed: "+err.Error(),
	)
}

// copyThroughFile writes all of input to a temporary file in dir, and then the file to output. The file
// is encrypted under a key that is never stored, since a body may hold a token or fall under `encrypt`.
func copyThroughFile(dir string, input io.Reader, output io.Writer) error {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	newStream := func() cipher.Stream { return cipher.NewCTR(block, make([]byte, aes.BlockSize)) }

	file, err := createSpoolFile(dir)
	if err != nil {
		return err
	}
	// Unlinking it now leaves nothing behind after a crash. Windows allows that only once it is closed.
	if os.Remove(file.Name()) != nil {
		defer func() { _ = os.Remove(file.Name()) }()
	}
	limited := &quotaWriter{file: file, dir: filepath.Dir(file.Name())}
	defer func() { spooledBytes.Add(-limited.size) }()
	defer file.Close()
	if _, err := io.Copy(cipher.StreamWriter{S: newStream(), W: limited}, input); err != nil {
		return err
	}
	_, err = io.Copy(output, cipher.StreamReader{S: newStream(), R: io.NewSectionReader(file, 0, limited.size)})
	return err
}

// createSpoolFile creates a file in dir, or else in the system's temporary directory.
// Caddy's data directory need not be writable if the store is elsewhere.
func createSpoolFile(dir string) (*os.File, error) {
	var errs []error
	for _, candidate := range []string{dir, os.TempDir()} {
		if err := os.MkdirAll(candidate, 0o700); err != nil {
			errs = append(errs, err)
			continue
		}
		file, err := os.CreateTemp(candidate, "postern-upload-")
		if err == nil {
			return file, nil
		}
		errs = append(errs, err)
	}
	return nil, fmt.Errorf("%w, and %w", errs[0], errs[1])
}

// A quotaWriter writes to a file in dir within maxSpoolBytes and minSpoolFreeBytes.
type quotaWriter struct {
	file *os.File
	dir  string
	// size is the writer's part of spooledBytes.
	size int64
}

func (w *quotaWriter) Write(data []byte) (int, error) {
	w.size += int64(len(data))
	if spooledBytes.Add(int64(len(data))) > maxSpoolBytes {
		return 0, fmt.Errorf("open uploads already take %s there", humanize.IBytes(maxSpoolBytes))
	}
	usage, err := disk.Usage(w.dir)
	if err != nil {
		return 0, err
	}
	if usage.Free < minSpoolFreeBytes {
		return 0, fmt.Errorf("%s has less than %s free", w.dir, humanize.IBytes(minSpoolFreeBytes))
	}
	return w.file.Write(data)
}
