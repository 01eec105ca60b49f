package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"

	"github.com/caddy-postern/postern/internal/textfile"
	"github.com/caddy-postern/postern/verifier"
)

// errNotRequest means that a file begins with neither a request line nor a header.
var errNotRequest = errors.New("the file is not an HTTP request, which is headers, an empty line and the body; " +
	"for a body alone, add --header")

// The syntax of a request file includes that of the .http files of editors' REST clients.
var (
	// filePreamble matches the blank lines, comments and variable definitions before a request.
	filePreamble = regexp.MustCompile(`^(?:\s|(?:#|//|@[\w.-]+[ \t]*=).*)*`)
	// requestLine captures the method and the target. Without an HTTP version, only a known method makes it one.
	requestLine = regexp.MustCompile(`(?i)^(?:([a-z]+)[ \t]+(\S+)[ \t]+HTTP/\S+|` +
		`(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)[ \t]+(\S*[/.:}]\S*))[ \t]*(?:\r?\n|$)`)
	absoluteURL      = regexp.MustCompile(`(?i)^https?://`)
	headerLine       = regexp.MustCompile(`^[A-Za-z][\w-]*:`)
	blankLine        = regexp.MustCompile(`(?m)^[ \t]*\r?\n`)
	commentLine      = regexp.MustCompile(`(?m)^[ \t]*(?:#|//).*\n?`)
	requestSeparator = regexp.MustCompile(`(?:^|(?:\r?\n)+)###`)
	variableUse      = regexp.MustCompile(`\{\{ *([\w.-]+) *\}\}`)
)

// parseRequestFile reads an HTTP request as people save one, and returns errNotRequest for any other file.
// http.ReadRequest will not do: it needs a request line, and trusts a Content-Length that an edit has made wrong.
func parseRequestFile(file []byte) (*verifier.Request, error) {
	text, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		return nil, errors.New("the file is empty")
	}
	preamble := filePreamble.Find(text)
	text = text[len(preamble):]
	method, target := http.MethodPost, ""
	if line := requestLine.FindSubmatch(text); line != nil {
		// Only one of the pattern's alternatives has matched.
		method = strings.ToUpper(string(line[1]) + string(line[3]))
		target = string(line[2]) + string(line[4])
		text = text[len(line[0]):]
	} else if !headerLine.Match(text) {
		return nil, errNotRequest
	}
	if err := checkVariables(preamble, text); err != nil {
		return nil, err
	}

	head, body := text, []byte(nil)
	if separator := blankLine.FindIndex(text); separator != nil {
		head, body = text[:separator[0]], text[separator[1]:]
	} else if target == "" {
		return nil, errNotRequest
	}
	header, err := parseHeader(head)
	if err != nil {
		return nil, err
	}
	body, err = parseBody(header, body)
	if err != nil {
		return nil, err
	}
	return &verifier.Request{Method: method, URL: resolveTarget(target, header), Header: header, Body: body}, nil
}

// checkVariables fails if the headers or the body in text use a variable that preamble defines.
func checkVariables(preamble, text []byte) error {
	for _, use := range variableUse.FindAllSubmatch(text, -1) {
		if bytes.Contains(preamble, append([]byte("@"), use[1]...)) {
			return fmt.Errorf("the file uses the variable %s, which is not expanded; replace it with its value", use[0])
		}
	}
	return nil
}

func parseHeader(head []byte) (http.Header, error) {
	lines := string(commentLine.ReplaceAll(head, nil)) + "\n\n"
	header, err := textproto.NewReader(bufio.NewReader(strings.NewReader(lines))).ReadMIMEHeader()
	if err != nil {
		// err quotes the line, which may hold a credential.
		return nil, errors.New("the file has a malformed header; write each as 'Name: value', " +
			"and leave an empty line before the body")
	}
	return http.Header(header), nil
}

// resolveTarget returns the absolute URL of a request line's target, or "" if there is no request line.
func resolveTarget(target string, header http.Header) string {
	if target == "" || absoluteURL.MatchString(target) {
		return target
	}
	if strings.HasPrefix(target, "/") {
		return "https://" + header.Get("Host") + target
	}
	if variableUse.MatchString(target) {
		// The variable stands for the origin, as in {{baseUrl}}/webhooks.
		_, path, _ := strings.Cut(target, "/")
		return "https://" + header.Get("Host") + "/" + path
	}
	return "https://" + target
}

// parseBody returns the body in saved, which is all that follows the headers.
func parseBody(header http.Header, saved []byte) ([]byte, error) {
	if strings.EqualFold(header.Get("Transfer-Encoding"), "chunked") {
		body, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(saved)))
		if err != nil {
			return nil, fmt.Errorf("reading the chunked body: %w", err)
		}
		return body, nil
	}
	// An exact body is never split, since a sender's text may contain a line that looks like a separator.
	if body, matches := matchContentLength(header, saved); matches {
		return body, nil
	}
	body, err := cutAtSeparator(saved)
	if err != nil {
		return nil, err
	}
	body, _ = matchContentLength(header, body)
	return body, nil
}

// matchContentLength undoes what saving did to the line ends, if that gives the declared length.
// Otherwise it returns saved and false, and the diagnosis finds the change.
func matchContentLength(header http.Header, saved []byte) (body []byte, matches bool) {
	length, err := strconv.Atoi(header.Get("Content-Length"))
	if err != nil || length < 0 {
		return saved, false
	}
	for _, form := range [][]byte{saved, bytes.ReplaceAll(saved, []byte("\r\n"), []byte("\n"))} {
		if len(form) >= length && len(bytes.TrimSpace(form[length:])) == 0 {
			return form[:length], true
		}
	}
	return saved, false
}

// cutAtSeparator removes a trailing ### line and the comments after it. It fails if another request follows.
func cutAtSeparator(body []byte) ([]byte, error) {
	for _, separator := range requestSeparator.FindAllIndex(body, -1) {
		rest := body[separator[0]:]
		rest = rest[len(filePreamble.Find(rest)):]
		if len(rest) == 0 {
			return body[:separator[0]], nil
		}
		if requestLine.Match(rest) {
			return nil, errors.New("the file has several requests separated by ###; put each in a file of its own")
		}
	}
	return body, nil
}
