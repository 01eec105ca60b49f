// Package secretvalue reads secrets for the config and the commands, and rejects the ones that copying or saving has
// corrupted. No error quotes a secret. Surrounding whitespace is left for the caller to trim.
package secretvalue

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddy-postern/postern/internal/plaintext"
	"github.com/caddy-postern/postern/internal/textfile"
)

const byteOrderMark = "\ufeff"

// ErrUnset is returned by ReadEnv for a variable that has no value.
var ErrUnset = errors.New("the variable is unset or empty")

// ReadEnv returns the secret in the environment variable name.
func ReadEnv(name string) (string, error) {
	value := os.Getenv(name)
	if strings.TrimSpace(value) != "" {
		return Parse(value)
	}
	// Caddy's --envfile takes a file's byte order mark as part of the first variable's name.
	if _, found := os.LookupEnv(byteOrderMark + name); found {
		return "", errors.New("the env file begins with a byte order mark (BOM), which became part of " +
			"the variable's name; save the file as UTF-8 without a BOM")
	}
	return "", ErrUnset
}

// ReadFile returns the secret in the file at path.
func ReadFile(path string) (string, error) {
	value, err := textfile.ReadSecret(path)
	if err != nil {
		return "", fmt.Errorf("the file is unreadable: %w", err)
	}
	if strings.TrimSpace(value) == "" {
		return "", errors.New("the file is empty or has only whitespace; write the secret to it")
	}
	return Parse(value)
}

// Parse returns value without a leading byte order mark. It fails if value contains an invisible character, with
// which every signature would mismatch although the secret looks right. A value that is not UTF-8 is a binary key,
// and is not checked.
func Parse(value string) (string, error) {
	value = strings.TrimPrefix(value, byteOrderMark)
	if !utf8.ValidString(value) {
		return value, nil
	}
	trimmed := strings.TrimSpace(value)
	index := plaintext.IndexInvisible(trimmed)
	if index < 0 {
		return value, nil
	}
	character, _ := utf8.DecodeRuneInString(trimmed[index:])
	position := utf8.RuneCountInString(trimmed[:index]) + 1
	return "", fmt.Errorf("the value has an invisible character, %U (%s), at position %d; remove it, "+
		"or copy the value again from its source", character, describeCharacter(character), position)
}

func describeCharacter(character rune) string {
	switch {
	case character == 0:
		return "NUL, as in UTF-16 text"
	case unicode.IsControl(character):
		return "a control character"
	case unicode.IsSpace(character):
		return "a non-ASCII space"
	default:
		return "a zero-width character"
	}
}
