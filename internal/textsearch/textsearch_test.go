package textsearch

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextIsFoundAsProvidersWriteIt(t *testing.T) {
	for text, bodies := range map[string][]string{
		"Alice+shop@Example.com": {`{"email":"alice+shop@example.com"}`, `to=ALICE%2Bshop%40example.com&a=1`, `"alice\u002Bshop\u0040example.com"`},
		"josé müller":            {`"JOSÉ MÜLLER"`, `"Jos\u00c9 M\u00fcller"`, `name=Jos%C3%A9+M%C3%BCller`, `payload=%22Jos%5Cu00e9+M%5Cu00fcller%22`},
		"INV/2027/1":             {`"inv\/2027\/1"`, "\xffinv/2027/1\x00"},
		"رضا":                    {`"رضا"`, `"\u0631\u0636\u0627"`},
		"😀":                      {`"\ud83d\ude00"`},
	} {
		matcher := New(text)
		for _, body := range bodies {
			assert.True(t, matcher.MatchSubstring([]byte(body)), "%s in %s", text, body)
		}
		for _, body := range []string{"", `alice shop example com 100% \u12 josé_müller inv-2027-1`} {
			assert.False(t, matcher.MatchSubstring([]byte(body)), "%s in %s", text, body)
		}
	}
}

func TestWholeValueDoesNotContinueALongerOne(t *testing.T) {
	for text, bodies := range map[string]struct{ whole, partial []string }{
		"ann@example.com": {
			whole: []string{
				`ann@example.com`, `{"to":"ANN@Example.COM"}`, `"ann\u0040example.com"`, `"Ann <ann@example.com>"`,
				`"Write to ann@example.com."`, `"Ask ann@example.com. Thanks"`, `"ann@example.com.\nBye"`,
				`"Hi,\nann@example.com"`, `"\u003cann@example.com\u003e"`, `"'ann@example.com'"`, `"ann@example.com's"`,
				`"mailto:ann@example.com?subject=a"`, `"https://a.test/?to=ann%40example.com&b=1"`,
				`"joann@example.com,ann@example.com"`, `"{\"to\":\"ann\\u0040example.com\"}"`,
				`to=ann%40example.com&a=1`, `text=write+to+ann%40example.com.+Bye`, "text=to+ann%40example.com\n",
				`payload=%22a%5Cnann%40example.com%22`, `url=%3Fto%3Dann%2540example.com`,
				`<to>&lt;ann&#64;example.com&gt;</to>`, `"\u200eann@example.com\u200e"`,
			},
			partial: []string{
				`"joann@example.com"`, `"first.ann@example.com"`, `"mary-ann@example.com"`, `"mary_ann@example.com"`,
				`"shop+ann@example.com"`, `"shop\u002Bann@example.com"`, `"o'ann@example.com"`, `"r&ann@example.com"`,
				`"o&#39;ann@example.com"`, `"zoéann@example.com"`, `"zo\u00e9ann@example.com"`,
				`"zoe\u0301ann@example.com"`, `"jo\u200bann@example.com"`, `"2ann@example.com"`,
				`"ann@example.com.au"`, `"ann@example.community"`, `"ann@example.com-mail.net"`,
				`"ann@example.com\u002eau"`, `"{\"to\":\"ann@example.com\\u002eau\"}"`, `"CORP\\tann@example.com"`,
				`to=shop%2Bann%40example.com`, `to=shop+ann@example.com`, `to=ann%40example.com%2Eau`,
				`"https://a.test/?to=shop%2Bann%40example.com"`, `payload=%22shop%2Bann%40example.com%22`,
			},
		},
		"cus_12": {
			whole:   []string{`"cus_12"`, `"/v1/customers/cus_12/sources"`, `"cus_123 or cus_12."`, `a=cus_12&b=1`},
			partial: []string{`"cus_123"`, `"xcus_12"`, `"cus_12_a"`, `"cus_12-a"`, `"cus_12\u0033"`, `a=cus_12%33`},
		},
		"12":         {whole: []string{`[11,12]`, `{"id":12}`}, partial: []string{`112`, `12.50`, `"2027-12-01"`}},
		"INV/2027/1": {whole: []string{`"inv\/2027\/1"`}, partial: []string{`"INV/2027/10"`, `"INV\/2027\/1\/2"`}},
		"ann":        {whole: []string{`"Dear Ann,"`}, partial: []string{`"ann@example.com"`, `"Ann-Marie"`}},
		"@a.test":    {whole: []string{`"all @a.test users"`}, partial: []string{`"ann@a.test"`}},
		"José":       {whole: []string{`"JOSÉ"`, `"Jose\u0301"`, `a=Jos%C3%A9+M`}, partial: []string{`"Joséphine"`}},
		"İlker":      {whole: []string{`"İLKER"`, `"\u0130lker"`}},
		"Νίκος":      {whole: []string{`"ΝΊΚΟΣ"`}},
		"a%40b.test": {whole: []string{`to=a%40b.test`, `"a@b.test"`}},
	} {
		matcher := New(text)
		for _, body := range bodies.whole {
			assert.True(t, matcher.MatchWholeValue([]byte(body)), "%s is a whole value in %s", text, body)
		}
		for _, body := range bodies.partial {
			assert.False(t, matcher.MatchWholeValue([]byte(body)), "%s is a partial match in %s", text, body)
		}
		for _, body := range slices.Concat(bodies.whole, bodies.partial) {
			assert.True(t, matcher.MatchSubstring([]byte(body)), "%s is a substring of %s", text, body)
		}
	}
}

func TestLowerASCIIChangesOnlyCapitals(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for size := range 300 {
		text := make([]byte, size)
		_, _ = random.Read(text)
		expected := bytes.Clone(text)
		for i, b := range expected {
			if 'A' <= b && b <= 'Z' {
				expected[i] += 'a' - 'A'
			}
		}
		require.Equal(t, expected, lowerASCII(nil, text))
	}
}
