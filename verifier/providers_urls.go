package verifier

import "strings"

// appendEscaped escapes as JavaScript's encodeURIComponent does, but also leaves the characters in keep.
func appendEscaped(escaped []byte, text, keep string) []byte {
	const digits = "0123456789ABCDEF"
	keep += "-_.~!'()*"
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte(keep, c) >= 0 {
			escaped = append(escaped, c)
		} else {
			escaped = append(escaped, '%', digits[c>>4], digits[c&0xf])
		}
	}
	return escaped
}
