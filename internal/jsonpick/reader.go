package jsonpick

import (
	"bytes"
	"encoding/json/jsontext"
)

// maxRecursion is the deepest nesting that may be read recursively. Each level takes a few
// hundred bytes of stack, so 20 KB of brackets would otherwise take several megabytes.
const maxRecursion = 1024

// A reader is a decoder over a document in memory, whose stack use does not depend on the document.
type reader struct {
	*jsontext.Decoder
	document []byte
	// shallow is set if the document has too few brackets to be nested past maxRecursion.
	shallow bool
}

func newReader(decoder *jsontext.Decoder, document []byte) reader {
	bracketCount := bytes.Count(document, []byte("{")) + bytes.Count(document, []byte("["))
	return reader{Decoder: decoder, document: document, shallow: bracketCount <= maxRecursion}
}

// skipValue validates the next value. ReadValue is the faster way, but only SkipValue does not recurse.
func (r reader) skipValue() error {
	if !r.shallow {
		return r.SkipValue()
	}
	_, err := r.ReadValue()
	return err
}

func (r reader) readValue() (Value, error) {
	start := r.InputOffset()
	if err := r.skipValue(); err != nil {
		return nil, err
	}
	return r.valueSince(start), nil
}

// valueSince returns the one value that was read since the input offset start.
func (r reader) valueSince(start int64) Value {
	return bytes.TrimLeft(r.document[start:r.InputOffset()], ":, \t\r\n")
}
