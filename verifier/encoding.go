package verifier

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// An Encoding writes bytes as text.
type Encoding struct {
	name   string
	encode func([]byte) string
	decode func(string) ([]byte, error)
}

// Encode writes data as text.
func (e Encoding) Encode(data []byte) string { return e.encode(data) }

// Decode reads what Encode wrote.
func (e Encoding) Decode(text string) ([]byte, error) { return e.decode(text) }

// The encodings. Base64 is written padded and Base64URL unpadded; both are read either way.
var (
	Hex       = Encoding{"hex", hex.EncodeToString, hex.DecodeString}
	upperHex  = Encoding{"hex", func(data []byte) string { return fmt.Sprintf("%X", data) }, hex.DecodeString}
	Base64    = Encoding{"base64", base64.StdEncoding.EncodeToString, newUnpaddedDecoder(base64.RawStdEncoding)}
	Base64URL = Encoding{"base64url", base64.RawURLEncoding.EncodeToString, newUnpaddedDecoder(base64.RawURLEncoding)}
	Text      = Encoding{
		"text",
		func(data []byte) string { return string(data) },
		func(text string) ([]byte, error) { return []byte(text), nil },
	}
)

func newUnpaddedDecoder(raw *base64.Encoding) func(string) ([]byte, error) {
	return func(text string) ([]byte, error) { return raw.DecodeString(strings.TrimRight(text, "=")) }
}

// A KeyDecoder turns a secret into key bytes. Its errors must not quote the secret.
type KeyDecoder func(secret string) ([]byte, error)

// ErrOtherKind is a KeyDecoder's error for a secret that is for another of the provider's schemes.
var ErrOtherKind = errors.New("this is not a kind of secret that the provider uses")

// Decoded is a key written in an encoding, after any of the optional prefixes.
func Decoded(encoding Encoding, prefixes ...string) KeyDecoder {
	return func(secret string) ([]byte, error) {
		for _, prefix := range prefixes {
			secret = strings.TrimPrefix(secret, prefix)
		}
		key, err := encoding.Decode(secret)
		if err != nil || len(key) == 0 {
			return nil, fmt.Errorf("the secret is not valid %s; copy it again from the provider, with no quotes",
				encoding.name)
		}
		return key, nil
	}
}

// decodeDERKey takes PEM, its base64 alone, or the whole PEM in base64.
func decodeDERKey(secret string) ([]byte, error) {
	decoded, err := Decoded(Base64)(secret)
	for _, text := range [][]byte{[]byte(secret), decoded} {
		if block, _ := pem.Decode(text); block != nil {
			return block.Bytes, nil
		}
	}
	return decoded, err
}

// A TimeFormat is how a signed time is written.
type TimeFormat int

// The formats of a time.
const (
	Seconds TimeFormat = iota
	Milliseconds
	RFC3339
	httpDate
	// secondsOrMilliseconds goes by the size of the number, and is written in seconds.
	secondsOrMilliseconds
)

func (f TimeFormat) parse(text string) (time.Time, error) {
	const mostDigitsOfSeconds = 11
	switch {
	case f == RFC3339:
		return time.Parse(time.RFC3339, text)
	case f == httpDate:
		return http.ParseTime(text)
	case f == Milliseconds || (f == secondsOrMilliseconds && len(text) > mostDigitsOfSeconds):
		count, err := strconv.ParseUint(text, 10, 50)
		return time.UnixMilli(int64(count)), err
	default:
		count, err := strconv.ParseUint(text, 10, 40)
		return time.Unix(int64(count), 0), err
	}
}

func (f TimeFormat) format(t time.Time) string {
	switch f {
	case RFC3339:
		return t.UTC().Format(time.RFC3339)
	case httpDate:
		return t.UTC().Format(http.TimeFormat)
	case Milliseconds:
		return strconv.FormatInt(t.UnixMilli(), 10)
	default:
		return strconv.FormatInt(t.Unix(), 10)
	}
}

// skew is in the format's own steps, as in the SDKs: an age of exactly the tolerance passes.
func (f TimeFormat) skew(now, signed time.Time) time.Duration {
	if f == Seconds {
		now = now.Truncate(time.Second)
	}
	return now.Sub(signed).Truncate(time.Millisecond)
}
