package dedupe

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Released stores contain these hashes, so their values must never change.
func TestStoredHashesAreStable(t *testing.T) {
	wildcard := Identity{}.SentTo(Destination{Host: "shop.example.com", Path: "/hooks/a", Query: "shop=1"}, true, false)
	assert.Equal(t, uint64(0x609c557acac5a529), wildcard.Destination)
	assert.Equal(t, uint64(0xb1b6a0a96dd1989f), wildcard.Scope)

	exact := Identity{}.SentTo(Destination{Host: "shop.example.com", Path: "/hook", OnePath: true}, true, false)
	assert.Equal(t, uint64(0x5acb628fe711645f), exact.Destination)
	assert.Equal(t, uint64(0xef46db3751d8e999), exact.Scope)
}
