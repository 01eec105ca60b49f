package operate

import (
	"bytes"
	"compress/zlib"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/caddy-postern/postern/internal/event"
)

// maxConfirmed bounds what a confirmation may unpack to: about 30 million events.
const maxConfirmed = 32 << 20

// confirmationFormat captures the ID, the two counts of searchOmissions, and the packed Seqs.
var confirmationFormat = regexp.MustCompile(`(?s)^([^.]{1,32})\.(\d+)\.(\d+)\.(.*)$`)

// A Confirmation is the exact set of events that a dry run showed. It travels with
// the client, so any node can honour it, also after a restart.
type Confirmation struct {
	// ID is written into each event that is changed, which makes the confirmation good for one use.
	ID string
	// Seqs are in rising order.
	Seqs []uint64

	// omissions are the dry run's. The change reports them too, without searching again.
	omissions searchOmissions
}

func newConfirmation(seqs []uint64, omissions searchOmissions) *Confirmation {
	return &Confirmation{ID: rand.Text()[:10], Seqs: seqs, omissions: omissions}
}

// MarshalText writes the gaps between the events, compressed, which keeps a million to a few kilobytes as a rule.
func (c *Confirmation) MarshalText() ([]byte, error) {
	var gaps []byte
	var last uint64
	for _, seq := range c.Seqs {
		gaps, last = binary.AppendUvarint(gaps, seq-last), seq
	}
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	_, err := writer.Write(gaps)
	err = errors.Join(err, writer.Close())
	prefix := fmt.Appendf(nil, "%s.%d.%d.", c.ID, c.omissions.partialCount, c.omissions.unreadableCount)
	return base64.RawURLEncoding.AppendEncode(prefix, packed.Bytes()), err
}

// UnmarshalText reads what MarshalText wrote.
func (c *Confirmation) UnmarshalText(text []byte) error {
	damaged := invalid("the confirmation is damaged; start again")
	fields := confirmationFormat.FindSubmatch(text)
	if fields == nil {
		return damaged
	}
	partialCount, partialErr := strconv.Atoi(string(fields[2]))
	unreadableCount, unreadableErr := strconv.Atoi(string(fields[3]))
	reader, err := zlib.NewReader(base64.NewDecoder(base64.RawURLEncoding, bytes.NewReader(fields[4])))
	if errors.Join(partialErr, unreadableErr, err) != nil {
		return damaged
	}
	gaps, err := io.ReadAll(http.MaxBytesReader(nil, reader, maxConfirmed))
	if err != nil {
		return damaged
	}
	*c = Confirmation{ID: string(fields[1]), omissions: searchOmissions{partialCount, unreadableCount}}
	for last := uint64(0); len(gaps) > 0; {
		gap, size := binary.Uvarint(gaps)
		if size <= 0 || gap == 0 {
			return damaged
		}
		last, gaps = last+gap, gaps[size:]
		c.Seqs = append(c.Seqs, last)
	}
	return nil
}

// covers reports whether the event was shown. A nil confirmation covers every event.
func (c *Confirmation) covers(evt *event.Event) bool {
	if c == nil {
		return true
	}
	_, found := slices.BinarySearch(c.Seqs, evt.Seq)
	return found
}

// appliedTo reports whether this confirmation has changed the event already.
func (c *Confirmation) appliedTo(evt *event.Event) bool {
	for _, step := range evt.Steps {
		if c != nil && step.Confirmation == c.ID {
			return true
		}
	}
	return false
}
