package posterncaddy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPatternThatNoTypeCanMatchIsRefused(t *testing.T) {
	for pattern, expected := range map[string]string{
		"“invoice.*”":             "U+201C LEFT DOUBLE QUOTATION MARK",
		"'invoice.*'":             "U+0027 APOSTROPHE",
		"invoice.paid\u200b":      "U+200B ZERO WIDTH SPACE",
		"invoice.*\u00a0charge.*": "U+00A0 NO-BREAK SPACE",
		"orders–paid":             "U+2013 EN DASH",
		"invoice.paid,":           "separate event types with spaces alone",
		"[invoice.paid]":          "separate event types with spaces alone",
		"invoice.paid|charge.*":   "only * is a wildcard",
		`^invoice\..*`:            "only * is a wildcard",
		"!invoice.*":              "only * is a wildcard",
		"{env.EVENTS}":            "placeholders are not expanded",
		strings.Repeat("a", 256):  "255 bytes",
	} {
		found := typePatternRule("events", []string{"charge.*", pattern})
		assert.True(t, found.broken, pattern)
		assert.Contains(t, found.fix, expected)
	}
	assert.Contains(t, typePatternRule("events", []string{"invoice.paid "}).fix, "remove the space")
	assert.Contains(t, jsonPathRule("order_by", []string{"“data.id”"}).fix, "U+201C")
}

func TestRealTypesAreAllowedAsPatterns(t *testing.T) {
	patterns := []string{
		"*",
		"orders/paid",
		"Push Hook",
		"repo:push",
		"$pageview",
		"v2.core.account[requirements].updated",
		"注文.作成",
	}
	assert.False(t, typePatternRule("events", patterns).broken)
}
