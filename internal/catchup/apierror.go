package catchup

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/backoff"
)

// An apiError is an answer other than 2xx. The provider's message is left out, because it can quote part of the key.
type apiError struct {
	provider string
	status   int
	// code and requestID are empty unless the provider gave them.
	code, requestID string
	// advice is Postern's own, where the status alone would not tell an operator what to do.
	advice string
	// keyWrong means that the key is good for nothing. keyRefused is also set if it only lacks a permission.
	keyWrong, keyRefused bool
	retry                bool
	retryAfter           time.Duration
}

// newAPIError reads what HTTP itself says about an answer.
func newAPIError(provider string, status int, header http.Header) *apiError {
	return &apiError{
		provider:   provider,
		status:     status,
		keyWrong:   status == http.StatusUnauthorized,
		keyRefused: status == http.StatusUnauthorized || status == http.StatusForbidden,
		retry: status >= http.StatusInternalServerError ||
			slices.Contains(
				[]int{
					http.StatusRequestTimeout,
					http.StatusConflict,
					http.StatusFailedDependency,
					http.StatusTooManyRequests,
				},
				status,
			),
		retryAfter: backoff.RetryAfter(header, time.Now()),
	}
}

var plainWord = regexp.MustCompile(`^[\w:-]{1,64}$`)

func (e *apiError) Error() string {
	text := fmt.Sprint(e.provider, "'s API answered ", e.status)
	if e.keyWrong {
		text = e.provider + " refused api_key: it is wrong, expired or revoked"
	} else if e.keyRefused {
		text = e.provider + " refused api_key: it lacks permission for this resource"
	}
	detail := strings.TrimSpace(plainWord.FindString(e.code) + " " + plainWord.FindString(e.requestID))
	if detail != "" {
		text += " (" + detail + ")"
	}
	if e.advice != "" {
		text += "; " + e.advice
	}
	return text
}

// isPermanent reports whether the request itself is at fault, so that no retry and no other key would help.
func isPermanent(err error) bool {
	answer, ok := errors.AsType[*apiError](err)
	return ok && answer.status >= http.StatusBadRequest && !answer.retry && !answer.keyRefused
}

// isKeyRefused reports whether err is a refusal that the client has logged already.
func isKeyRefused(err error) bool {
	answer, ok := errors.AsType[*apiError](err)
	return ok && answer.keyRefused
}
