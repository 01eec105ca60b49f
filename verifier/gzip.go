package verifier

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
)

// MaxInflated is the most that Request.Plain inflates.
const MaxInflated = 256 << 20

// compressions are the values of Content-Encoding that name one, from IANA's registry.
var compressions = []string{
	"gzip",
	"x-gzip",
	"br",
	"compress",
	"x-compress",
	"dcb",
	"dcz",
	"deflate",
	"exi",
	"pack200-gzip",
	"zstd",
}

// Gzipped reports whether a request's body is compressed with gzip. Any other
// compression gives a *Refusal. A value that names none, such as UTF-8, is ignored.
func Gzipped(header http.Header) (gzipped bool, err error) {
	for _, value := range header["Content-Encoding"] {
		for name := range strings.SplitSeq(strings.ToLower(value), ",") {
			switch name = strings.TrimSpace(name); {
			case !gzipped && (name == "gzip" || name == "x-gzip"):
				gzipped = true
			case slices.Contains(compressions, name):
				return false, newRefusal(UnsupportedEncoding,
					"the body is compressed with %s; only one layer of gzip is accepted", name)
			}
		}
	}
	return gzipped, nil
}

// Plain returns the body with any gzip undone, and keeps it in Inflated. A body
// that cannot be inflated is returned as it is.
func (r *Request) Plain() []byte {
	if gzipped, _ := Gzipped(r.Header); gzipped && r.Inflated == nil {
		if reader, err := gzip.NewReader(bytes.NewReader(r.Body)); err == nil {
			if plain, err := io.ReadAll(http.MaxBytesReader(nil, reader, MaxInflated)); err == nil {
				r.Inflated = plain
			}
		}
	}
	if r.Inflated != nil {
		return r.Inflated
	}
	return r.Body
}

// withBody returns a copy of the request that shares its headers.
func (r *Request) withBody(body []byte) *Request {
	return &Request{Method: r.Method, URL: r.URL, Header: r.Header, Body: body}
}

// opaqueBody replaces a body that the caller has not inflated. It has no fields, and is not empty.
var opaqueBody = []byte{0}

// newWireView returns a view whose signature covers the body as it was sent. Its fields come only
// from request.Inflated: gzip's header and stored blocks can hold text that the app never sees.
func (v *Verifier) newWireView(request *Request) *View {
	gzipped, _ := Gzipped(request.Header) // intake refuses any other compression
	if !gzipped || len(request.Body) == 0 {
		return v.newView(request.withBody(request.Body), v.signed)
	}
	plain := request.Inflated
	if plain == nil {
		plain = opaqueBody
	}
	view := v.newView(request.withBody(plain), v.signed)
	view.compressed = request.Body
	return view
}

// setPlain replaces the body, and compresses the new one if the old one was.
func (r *Request) setPlain(plain []byte) {
	if r.Inflated == nil {
		r.Body = plain
		return
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(plain) // writing to memory cannot fail
	_ = writer.Close()
	r.Body, r.Inflated = compressed.Bytes(), plain
}

// inflatedSuffix ends the variant of a gzipped request whose signature covers the plain bytes.
const inflatedSuffix = "+inflated"
