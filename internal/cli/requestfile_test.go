package cli

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/verifier"
)

func TestParseRequestFileReadsEachSpelling(t *testing.T) {
	const line, rest = "POST /hook?a=1 HTTP/1.1\n", "Host: shop.test\n\n{}"
	expected := &verifier.Request{
		Method: http.MethodPost, URL: "https://shop.test/hook?a=1",
		Header: http.Header{"Host": {"shop.test"}}, Body: []byte("{}"),
	}
	for name, file := range map[string]string{
		"plain":                line + rest,
		"comments":             "### Paid\r\n# @name paid\r\n\r\n// note\r\n" + line + rest,
		"BOM and comment":      "\ufeff### Paid\n" + line + rest,
		"no version":           "POST /hook?a=1\n" + rest,
		"absolute URL":         "POST https://shop.test/hook?a=1 \r\n" + rest,
		"no scheme":            "POST shop.test/hook?a=1\n" + rest,
		"lower case and tabs":  "post\t/hook?a=1  HTTP/2\n" + rest,
		"variable as origin":   "@origin = http://localhost\nPOST {{origin}}/hook?a=1\n" + rest,
		"commented-out header": line + "# Cookie: a\n" + rest,
		"spaces in blank line": line + "Host: shop.test\n  \n{}",
		"trailing separator":   line + rest + "\n\n###\n# end\n",
	} {
		request, err := parseRequestFile([]byte(file))
		require.NoError(t, err, name)
		assert.Equal(t, expected, request, name)
	}
}

func TestParseRequestFileKeepsASeparatorThatIsPartOfTheBody(t *testing.T) {
	for header, body := range map[string]string{
		"Content-Length: 16":          "a\n###\nPOST /b\n\nc",
		"Content-Type: text/markdown": "a\n### Heading\ntext",
	} {
		request, err := parseRequestFile([]byte(header + "\n\n" + body))
		require.NoError(t, err, header)
		assert.Equal(t, body, string(request.Body))
	}
}

func TestParseRequestFileNamesWhatItCannotRead(t *testing.T) {
	for file, expected := range map[string]string{
		"POST /a\n\n{}\n\n### Second\nPOST /b\n\n{}": "several requests",
		"@id = 1\nPOST /a\n\n{\"id\":{{id}}}":        "the variable {{id}}",
		"POST /a\nHost: shop.test\n{\"id\":1}":       "empty line before the body",
		"":                                           "the file is empty",
	} {
		_, err := parseRequestFile([]byte(file))
		assert.ErrorContains(t, err, expected, file)
	}
}

func TestParseRequestFileDoesNotTakeABodyForARequest(t *testing.T) {
	for _, body := range []string{
		"{\"a\": 1,\n\n\"b\": 2}", "a=b:c&d=e", "<a:b/>\n\n", "Get well\n\nsoon", "# Title\n\ntext",
		"status: ok\n", "\x1f\x8b\x08",
	} {
		_, err := parseRequestFile([]byte(body))
		assert.ErrorIs(t, err, errNotRequest, body)
	}
}
