// Package backup is the stream that holds a whole inbox, whatever its store.
//
// A backup is the line "postern backup 3", and then frames: a 32-bit big-endian
// length, and that many bytes of CBOR. The first frame is a Header, and each one
// after it a event.Record, oldest first. A length of zero ends them. Last comes
// the SHA-256 of all that went before, so any cut or change shows.
package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/backup/migrate"
)

const (
	magic   = "postern backup "
	version = "3"
)

// maxFrame leaves room for an event beside the largest body that an endpoint can take.
const maxFrame = 272 << 20

// ErrInvalid is wrapped by every error that is the stream's fault.
var ErrInvalid = errors.New("not a whole Postern backup")

// A Header begins a backup.
type Header struct {
	Created event.Time `cbor:"1,keyasint"`
	// Events is about how many follow, for showing progress.
	Events int `cbor:"2,keyasint"`
	// Settings are by name. Their FormerKeyScopes list every scope in which the events' keys were made.
	Settings map[string]store.Settings `cbor:"3,keyasint,omitempty"`
}

// A Writer writes a backup.
type Writer struct {
	out *bufio.Writer
	sum hash.Hash
}

// NewWriter begins a backup.
func NewWriter(to io.Writer, header Header) (*Writer, error) {
	w := &Writer{out: bufio.NewWriterSize(to, 256<<10), sum: sha256.New()}
	if err := w.write([]byte(magic + version + "\n")); err != nil {
		return nil, err
	}
	return w, writeFrame(w, &header)
}

func (w *Writer) write(data []byte) error {
	w.sum.Write(data)
	_, err := w.out.Write(data)
	return err
}

func writeFrame[T any](w *Writer, content *T) error {
	frame, err := cbor.Marshal(content)
	if err != nil {
		return err
	}
	return errors.Join(w.write(binary.BigEndian.AppendUint32(nil, uint32(len(frame)))), w.write(frame))
}

// Add writes one record.
func (w *Writer) Add(record *event.Record) error { return writeFrame(w, record) }

// Finish ends the backup. Without it, the stream is refused as cut off.
func (w *Writer) Finish() error {
	return errors.Join(w.write(make([]byte, 4)), w.write(w.sum.Sum(nil)), w.out.Flush())
}

// A Reader reads a backup. Nothing from it can be trusted until Next has returned io.EOF.
type Reader struct {
	Header Header

	raw    *bufio.Reader
	summed io.Reader
	sum    hash.Hash
	frame  bytes.Buffer
	// isOlder is set for a backup in an older format.
	isOlder bool
}

func newInvalidError(cause string) error { return fmt.Errorf("%w: %s", ErrInvalid, cause) }

// explainEOF blames the stream for ending, and passes any other error on.
func explainEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return newInvalidError("it is cut off")
	}
	return err
}

// NewReader reads the start of a backup.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{raw: bufio.NewReaderSize(from, 256<<10), sum: sha256.New()}
	r.summed = io.TeeReader(r.raw, r.sum)
	line := make([]byte, len(magic+version+"\n"))
	if _, err := io.ReadFull(r.summed, line); err != nil {
		return nil, explainEOF(err)
	}
	switch rest, isBackup := strings.CutPrefix(string(line), magic); {
	case !isBackup:
		return nil, newInvalidError("it does not begin as one; if it is compressed, unpack it first")
	case rest[1] == '\r':
		return nil, newInvalidError("its line ends were changed; copy it as binary")
	case rest == version+"\n":
	case migrate.IsOlderVersion(strings.TrimSuffix(rest, "\n")):
		r.isOlder = true
	default:
		return nil, newInvalidError("it is from a later release of Postern")
	}
	if found, err := r.readFrame(); err != nil || !found {
		return nil, cmp.Or(err, newInvalidError("it has no header"))
	}
	err := event.Decoding.Unmarshal(r.frame.Bytes(), &r.Header)
	if err == nil && r.isOlder {
		r.Header.Settings, err = migrate.DecodeSettings(r.frame.Bytes(), r.Header.Created)
	}
	if err != nil {
		return nil, newInvalidError("it is damaged")
	}
	return r, nil
}

// readFrame fills r.frame. found is false at the end of the frames.
func (r *Reader) readFrame() (found bool, err error) {
	var length uint32
	if err := binary.Read(r.summed, binary.BigEndian, &length); err != nil || length == 0 {
		return false, explainEOF(err)
	}
	if length > maxFrame {
		return false, newInvalidError("it is damaged")
	}
	// The buffer grows with the bytes, not with what the length claims.
	r.frame.Reset()
	if _, err := io.CopyN(&r.frame, r.summed, int64(length)); err != nil {
		return false, explainEOF(err)
	}
	return true, nil
}

// Next returns the next record, or io.EOF once the whole backup has proved intact.
func (r *Reader) Next() (*event.Record, error) {
	found, err := r.readFrame()
	if err != nil {
		return nil, err
	}
	if found {
		return r.decodeRecord()
	}
	tail, err := io.ReadAll(io.LimitReader(r.raw, sha256.Size+1))
	switch {
	case err != nil || len(tail) < sha256.Size:
		return nil, explainEOF(cmp.Or(err, io.EOF))
	case !bytes.Equal(tail, r.sum.Sum(nil)):
		return nil, newInvalidError("it fails its checksum, or something follows its end")
	}
	return nil, io.EOF
}

func (r *Reader) decodeRecord() (record *event.Record, err error) {
	if r.isOlder {
		record, err = migrate.DecodeRecord(r.frame.Bytes())
	} else {
		err = event.Decoding.Unmarshal(r.frame.Bytes(), &record)
	}
	if err != nil || record == nil || record.Event == nil || record.Event.Endpoint == "" {
		return nil, newInvalidError("it is damaged")
	}
	if state, _ := record.Event.State(); !slices.Contains(event.States, state) {
		return nil, newInvalidError("it is damaged")
	}
	return record, nil
}

// Check reads a whole backup, tells progress of each event, and returns their number.
func Check(from io.Reader, progress func(done, total int)) (events int, err error) {
	r, err := NewReader(from)
	for err == nil {
		if _, err = r.Next(); err == nil {
			events++
			progress(events, max(events, r.Header.Events))
		}
	}
	if errors.Is(err, io.EOF) {
		return events, nil
	}
	return 0, err
}
