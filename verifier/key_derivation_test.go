package verifier

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeyBlocksMatchTheStandardLibrary(t *testing.T) {
	for _, secret := range []string{"whsec_a", strings.Repeat("longer than a hash block ", 10)} {
		expected, err := pbkdf2.Key(sha256.New, secret, []byte("postern key"), 4096, 2*sha256.Size)
		require.NoError(t, err)
		actual := slices.Concat(deriveKeyBlock(secret, cipherBlock), deriveKeyBlock(secret, fingerprintBlock))
		assert.Equal(t, expected, actual)
	}
}
