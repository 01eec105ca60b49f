package intake

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/caddy-postern/postern/verifier"
)

// bodyTimeout is the time allowed for a whole body. Caddy's own timeout starts again with every byte.
const bodyTimeout = 30 * time.Second

// memoryTimeout is how long a complete body may wait for memory.
const memoryTimeout = 30 * time.Second

// firstBufferSize is the most that is allocated for Content-Length alone. A sender that fills it gets the whole length.
const firstBufferSize = 32 << 10

// An upload reads one request's body within a budget. It never stops reading to wait for memory:
// under HTTP/2 and HTTP/3, an unread stream uses up the flow-control window of its whole connection.
type upload struct {
	reservation
	control  *http.ResponseController
	spoolDir string
	// observed is set for a request that goes on to the app whatever happens. It has no timeout, and is never spooled.
	observed bool
}

var errNoMemory = errors.New("the shared memory pool is full")

func tooLargeFor(limit int64) error {
	return refusal(
		tooLarge,
		fmt.Sprintf("the body is over the limit of %d bytes, set by max_body or the site's request_body", limit),
	)
}

// read returns the body. With an error, an observed upload returns all that it has read.
func (u *upload) read(r *http.Request, limit int64) ([]byte, error) {
	if !u.observed {
		_ = u.control.SetReadDeadline(time.Now().Add(bodyTimeout)) // unsupported only off a real connection
	}
	body, err := u.readIntoMemory(r.Body, r.ContentLength, limit)
	if errors.Is(err, errNoMemory) && !u.observed {
		body, err = u.readThroughSpool(body, r.Body, limit)
	}
	if err != nil {
		return body, explainReadError(err)
	}
	u.clearDeadline()
	return body, nil
}

func (u *upload) clearDeadline() {
	_ = u.control.SetReadDeadline(time.Time{}) // unsupported only off a real connection
}

func explainReadError(err error) error {
	exceeded, overSiteLimit := errors.AsType[*http.MaxBytesError](err)
	_, refused := errors.AsType[*verifier.Refusal](err)
	switch {
	case refused:
		return err
	case overSiteLimit:
		return tooLargeFor(exceeded.Limit)
	case errors.Is(err, errNoMemory):
		return refusal(busy, "too many large or stalled uploads are open")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusal(slowBody, "the body did not arrive in time")
	default:
		return refusal(verifier.MissingBody, "the body was cut short: "+err.Error())
	}
}

// readIntoMemory reads until the end of source, or returns what it has with
// errNoMemory. declaredLength is negative if the length is unknown.
func (u *upload) readIntoMemory(source io.Reader, declaredLength, limit int64) (data []byte, err error) {
	// The extra byte leaves room to detect the end, or the excess.
	maxSize := limit + 1
	if declaredLength >= 0 {
		maxSize = min(declaredLength, limit) + 1
	}
	for err == nil && int64(len(data)) < maxSize {
		if len(data) == cap(data) {
			size := min(max(2*int64(len(data)), firstBufferSize), maxSize)
			if len(data) > 0 && declaredLength >= 0 {
				size = maxSize
			}
			if !u.tryReserve(size - int64(cap(data))) {
				return data, errNoMemory
			}
			data = append(make([]byte, 0, size), data...)
		}
		var count int
		count, err = source.Read(data[len(data):cap(data)])
		data = data[:len(data)+count]
	}
	if int64(len(data)) == maxSize {
		return data, tooLargeFor(limit)
	}
	if errors.Is(err, io.EOF) {
		return data, nil
	}
	return data, err
}

// readThroughSpool writes prefix and the rest of a body to disk, and loads it once there is memory.
func (u *upload) readThroughSpool(prefix []byte, rest io.Reader, limit int64) ([]byte, error) {
	file := openSpool(u.spoolDir)
	defer file.Close()
	if _, err := file.Write(prefix); err != nil {
		return nil, err
	}
	size := int64(len(prefix))
	u.release()
	copied, err := io.Copy(file, io.LimitReader(rest, limit+1-size))
	size += copied
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, tooLargeFor(limit)
	}
	u.clearDeadline()
	if err := u.waitForMemory(loadStage, size); err != nil {
		return nil, err
	}
	return file.load(size)
}

func (u *upload) waitForMemory(at stage, size int64) error {
	timeout := memoryTimeout
	if u.observed {
		timeout = 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return u.reserve(ctx, at, size)
}

// inflate undoes gzip, under the same limit and budget as the body itself. A first pass only measures the result.
func (u *upload) inflate(body []byte, limit int64) ([]byte, error) {
	var size int64
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		size, err = io.Copy(io.Discard, io.LimitReader(reader, limit+1))
	}
	if err != nil {
		return nil, refusal(malformedBody, "Content-Encoding says gzip, but the body is not valid gzip: "+err.Error())
	}
	if size > limit {
		return nil, tooLargeFor(limit)
	}
	if err := u.waitForMemory(inflateStage, size); err != nil {
		return nil, err
	}
	if err := reader.Reset(bytes.NewReader(body)); err != nil {
		return nil, err
	}
	plain := make([]byte, size)
	_, err = io.ReadFull(reader, plain)
	return plain, err
}
