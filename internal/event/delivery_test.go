package event

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Released stores contain these hashes, so their values must never change.
func TestOrderKeysAreStable(t *testing.T) {
	assert.Equal(t, uint64(0xa3dad144c40657ed), OrderKey("c"))
	assert.Equal(t, uint64(0x998c3ab1caea297c), OrderKey("cus_NffrFeUfNV2Hib"))
	assert.Equal(t, uint64(0xf80e7b96315afffa), OrderKey(strings.Repeat("0123456789", 10)))
}
