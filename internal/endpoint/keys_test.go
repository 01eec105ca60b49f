package endpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/verifier"
)

func TestSigningKeys(t *testing.T) {
	key := func(fingerprint, label string) *verifier.Key {
		return &verifier.Key{Name: fingerprint, Fingerprint: fingerprint, Label: label}
	}
	configured := []*verifier.Key{
		key("a", "live"),
		key("b", "live"),
		key("c", "live"),
		key("t", "test"),
		key("x", ""),
		key("y", ""),
	}
	for name, c := range map[string]struct {
		verifiedBy *verifier.Key
		want       []string
	}{
		"its own first, and two at most": {key("c", "live"), []string{"c", "a"}},
		"never another label":            {key("t", "test"), []string{"t"}},
		"no label is shared with none":   {key("x", ""), []string{"x"}},
		"a successor by label":           {key("gone", "test"), []string{"t"}},
		"a corrected label":              {key("t", "live"), []string{"t"}},
		"none left":                      {key("gone", ""), nil},
	} {
		var got []string
		for _, key := range SigningKeys(configured, Refs([]*verifier.Key{c.verifiedBy})) {
			got = append(got, key.Name)
		}
		assert.Equal(t, c.want, got, name)
	}
}
