package embedded

import (
	"crypto/rand"
	"io"
	"os"
)

// fillRandom writes random bytes, which no file system can compress away.
func fillRandom(file *os.File, size int64) error {
	_, err := io.CopyN(file, rand.Reader, size)
	return err
}
