package alert

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/caddy-postern/postern/internal/atomicfile"
)

// A stateFile keeps a copy of the state for a start at which the store is down.
type stateFile struct {
	// path is empty if the node has no file.
	path string
	// content is what was last read or written.
	content []byte
}

func (f *stateFile) loadState() state {
	f.content, _ = os.ReadFile(f.path) // it may not exist
	return decodeState(f.content)
}

// saveState writes s if it has changed. It ignores errors: the disk may be the problem, and the store has the state
// whenever it is available.
func (f *stateFile) saveState(s state) {
	encoded := s.encode()
	if f.path == "" || bytes.Equal(encoded, f.content) {
		return
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return
	}
	err := atomicfile.Replace(f.path, func(file io.Writer) error {
		_, err := file.Write(encoded)
		return err
	})
	if err == nil {
		f.content = encoded
	}
}

// decodeState returns an empty state for empty or corrupt input. The worst result is a repeated message.
func decodeState(encoded []byte) state {
	var decoded state
	if err := json.Unmarshal(encoded, &decoded); err != nil || decoded == nil {
		return state{}
	}
	return decoded
}

// encode returns nil for an empty state.
func (s state) encode() []byte {
	if len(s) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(s) // its types cannot fail
	return encoded
}

// clone returns a deep copy.
func (s state) clone() state { return decodeState(s.encode()) }
