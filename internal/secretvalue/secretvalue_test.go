package secretvalue

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseNamesAnInvisibleCharacterAndItsPosition(t *testing.T) {
	for value, expected := range map[string]string{
		"\u200bhunter2":     "U+200B (a zero-width character), at position 1",
		"  hunter2\u200b\n": "U+200B (a zero-width character), at position 8",
		"é\u200dhunter2":    "U+200D (a zero-width character), at position 2",
		"hunter2\u2060":     "U+2060",
		"hunter2\u00ad":     "U+00AD",
		"hunter2\ufeff":     "U+FEFF",
		"hunter2\u3164":     "U+3164",
		"\u202ahunter2":     "U+202A",
		"hunter2\u00a0b":    "U+00A0 (a non-ASCII space)",
		"hunter2\x1b[0m":    "U+001B (a control character)",
		"h\x00u\x00n\x00t.": "UTF-16",
	} {
		_, err := Parse(value)
		require.ErrorContains(t, err, expected, "%q", value)
		assert.NotContains(t, err.Error(), "hunter")
	}
}

func TestParseKeepsUsableSecrets(t *testing.T) {
	for _, value := range []string{
		"two words", "\u00a0padded\r\n", "pässwörd", "👩\u200d👧", "می\u200cخواهم", "\xff\x00\x01binary",
		"-----BEGIN PUBLIC KEY-----\r\n\tAAAA\r\n-----END PUBLIC KEY-----",
	} {
		parsed, err := Parse("\ufeff" + value)
		require.NoError(t, err, "%q", value)
		assert.Equal(t, value, parsed)
	}
}
