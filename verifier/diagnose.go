package verifier

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"iter"
	"regexp"
	"strings"
	"time"
)

// A Cause names the likely reason why a signature fails.
type Cause string

// The causes that Diagnose can tell apart.
const (
	CauseClock        Cause = "clock"
	CauseWhitespace   Cause = "secret_whitespace"
	CauseNewline      Cause = "newline"
	CauseLineEnds     Cause = "line_ends"
	CauseReserialised Cause = "reserialised_json"
	CauseWrongKey     Cause = "wrong_kind_of_key"
	CauseUnknown      Cause = "unknown"
)

// A Diagnosis says whether a request passes, and if not, why.
type Diagnosis struct {
	Valid bool `json:"valid"`
	// Reason is what an endpoint would answer.
	Reason Reason `json:"reason,omitempty"`
	// Cause is also set for a valid request if the secret had to be trimmed.
	Cause       Cause  `json:"cause,omitempty"`
	Explanation string `json:"explanation"`
}

// Diagnose verifies a request with the first of the secrets, and when the
// signature fails, tries common body and key alterations until one passes. It is for an
// operator who holds the secret: never show a sender its result.
func Diagnose(provider *Provider, options Options, request *Request, now time.Time) Diagnosis {
	v, err := New(provider, options)
	if secretErr, ok := errors.AsType[*SecretError](err); ok {
		return Diagnosis{Cause: CauseWrongKey, Explanation: secretErr.Err.Error()}
	} else if err != nil {
		return Diagnosis{Cause: CauseUnknown, Explanation: err.Error()}
	}
	var secret string
	if len(options.Secrets) > 0 {
		secret = options.Secrets[0].Value
	}
	plain := request.Plain()
	proof, err := v.Verify(request, now)
	if err == nil {
		_, err = v.Envelope(request, proof)
	}
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case !refused && secret != strings.TrimSpace(secret):
		return Diagnosis{
			Valid: true,
			Cause: CauseWhitespace,
			Explanation: "the signature and its time are right once the whitespace around the secret is " +
				"trimmed; Postern trims it, but an app may not",
		}
	case !refused:
		return Diagnosis{Valid: true, Explanation: "the signature and its time are right"}
	case refusal.Reason == StaleTimestamp:
		return Diagnosis{
			Reason:      refusal.Reason,
			Cause:       CauseClock,
			Explanation: refusal.Detail + "; either a clock is wrong, or the request was captured that long ago",
		}
	case refusal.Reason != SignatureMismatch:
		return Diagnosis{Reason: refusal.Reason, Explanation: refusal.Detail}
	}

	signs := func(body []byte) bool {
		changed := *request
		changed.Body = body
		_, err := v.Verify(&changed, now)
		refusal, refused := errors.AsType[*Refusal](err)
		return !refused || refusal.Reason == StaleTimestamp
	}
	for body, diagnosis := range generateBodyCandidates(plain) {
		if signs(body) {
			return diagnosis
		}
	}
	for key, diagnosis := range generateKeyCandidates(strings.TrimSpace(secret)) {
		// Only a shared secret has a second copy to get wrong, and another kind may be sent to the provider.
		if v.schemes[0].Algorithm.kind == asymmetricKind {
			break
		}
		candidateKey := &Key{checkers: map[*Scheme]*signatureChecker{}}
		v.keys = []*Key{candidateKey}
		if candidateKey.prepare(v.schemes[0], key, &v.options) == nil && signs(request.Body) {
			return diagnosis
		}
	}
	if refusal.URL != "" {
		return newMismatchDiagnosis(
			CauseUnknown,
			"this provider signs the URL, which was taken to be "+refusal.URL+
				"; if that is right, the secret is another endpoint's",
		)
	}
	if !refusal.keyUnknown {
		return newMismatchDiagnosis(CauseUnknown, refusal.Detail)
	}
	return newMismatchDiagnosis(
		CauseUnknown,
		"none of the usual mistakes explains it: most likely the secret is another endpoint's or "+
			"another mode's, or else the body was edited",
	)
}

func newMismatchDiagnosis(cause Cause, explanation string) Diagnosis {
	return Diagnosis{Reason: SignatureMismatch, Cause: cause, Explanation: explanation}
}

// generateBodyCandidates yields what the body may have been when it was signed.
func generateBodyCandidates(body []byte) iter.Seq2[[]byte, Diagnosis] {
	const useRawBytes = "; the signature covers the raw bytes"
	unix := bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n"))
	forms := []struct {
		body      []byte
		diagnosis Diagnosis
	}{
		{
			body,
			newMismatchDiagnosis(CauseNewline,
				"a newline was added to the end of the body, or taken from it, after signing"+useRawBytes),
		},
		{
			unix,
			newMismatchDiagnosis(CauseLineEnds,
				"the body's line ends were changed from LF to CRLF after signing"+useRawBytes),
		},
		{
			bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n")),
			newMismatchDiagnosis(CauseLineEnds,
				"the body's line ends were changed from CRLF to LF after signing"+useRawBytes),
		},
	}
	return func(yield func([]byte, Diagnosis) bool) {
		endings := func(form []byte, diagnosis Diagnosis) bool {
			form = bytes.TrimRight(form, "\r\n")
			for _, ending := range []string{"", "\n", "\r\n"} {
				if !yield(append(bytes.Clone(form), ending...), diagnosis) {
					return false
				}
			}
			return true
		}
		for _, form := range forms {
			if !endings(form.body, form.diagnosis) {
				return
			}
		}
		for _, form := range listSerialisations(body) {
			if !endings(
				form,
				newMismatchDiagnosis(
					CauseReserialised,
					"the JSON was parsed and written again after signing"+useRawBytes+
						", so verify before any middleware decodes them",
				),
			) {
				return
			}
		}
	}
}

var emptyContainer = regexp.MustCompile(`(?m)^( *)(.*[{\[])([}\]],?)$`)

// listSerialisations returns the common ways to write the same JSON, or none if it is not JSON.
func listSerialisations(body []byte) (forms [][]byte) {
	for _, layout := range []jsontext.Options{
		jsontext.Multiline(false), jsontext.WithIndent("  "), jsontext.WithIndent("    "), jsontext.WithIndent("\t"),
		jsonv2.JoinOptions(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)),
	} {
		for _, keepEscapes := range []bool{true, false} {
			form, err := jsontext.AppendFormat(nil, body, layout, jsontext.PreserveRawStrings(keepEscapes))
			if err == nil {
				// Some encoders put an empty container on two lines.
				forms = append(forms, form, emptyContainer.ReplaceAll(form, []byte("$1$2\n$1$3")))
			}
		}
	}
	return forms
}

// generateKeyCandidates yields the keys that a sender may have made of the secret by mistake.
func generateKeyCandidates(secret string) iter.Seq2[[]byte, Diagnosis] {
	return func(yield func([]byte, Diagnosis) bool) {
		padded := newMismatchDiagnosis(CauseWhitespace,
			"the sender's copy of the secret has whitespace around it, such as a file's last newline")
		for _, key := range []string{secret + "\n", secret + "\r\n", secret + "\r", secret + " ", " " + secret} {
			if !yield([]byte(key), padded) {
				return
			}
		}
		rest := strings.TrimPrefix(secret, "whsec_")
		if !yield(
			[]byte(rest),
			newMismatchDiagnosis(CauseWrongKey, "the sender's key is the secret as text, without any whsec_ prefix"),
		) ||
			!yield(
				[]byte(secret),
				newMismatchDiagnosis(CauseWrongKey,
					"the sender's key is the whole secret as text, where this provider decodes it"),
			) {
			return
		}
		if decoded, err := base64.StdEncoding.DecodeString(rest); err == nil {
			yield(
				decoded,
				newMismatchDiagnosis(CauseWrongKey,
					"the sender's key is the secret decoded from base64, as in Standard Webhooks"),
			)
		}
	}
}
