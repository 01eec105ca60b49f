package jsonpick

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPick(t *testing.T) {
	const document = `{"data" : {"list": [{"id": 1}, {"id": 12345678901234567890}], "id": "in\u00e9"},
		"i\u0064": "top", "null": null, "twice": "first", "twice": true}`
	for path, expected := range map[string]string{
		"id": "top", "data.id": "iné", "data.list.1.id": "12345678901234567890",
		"null": "", "absent.id": "", "id.deeper": "", "twice": "true", "data": "",
	} {
		var picker Picker
		slot := picker.Add(path)
		values, err := picker.Pick([]byte(document))
		require.NoError(t, err)
		assert.Equal(t, expected, values[slot].Text(), path)
	}
}

func TestPickGivesAContainerAndItsMember(t *testing.T) {
	var picker Picker
	outer, inner := picker.Add("a"), picker.Add("a.b")
	values, err := picker.Pick([]byte("{\"a\" :\r\n { \"b\": 2 } }"))
	require.NoError(t, err)
	assert.Equal(t, `{ "b": 2 }`, string(values[outer]))
	assert.Equal(t, "2", values[inner].Text())
}

func TestPickRefusesBadDocumentsWithoutQuotingThem(t *testing.T) {
	var picker Picker
	picker.Add("a.b")
	deep := strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001)
	for _, document := range []string{"", "private", `{"a":{"b":private}}`, `{"a":[1,`, `{} private`, `{"a":1,}`, deep} {
		_, err := picker.Pick([]byte(document))
		require.Error(t, err, "%.20s", document)
		assert.NotContains(t, err.Error(), "private")
	}
}
