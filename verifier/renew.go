package verifier

import (
	"crypto/hmac"
	"slices"
	"time"
)

// maxBodyTimeAge is how old a time in the body may get before it is renewed. Until
// then the app gets the provider's exact bytes. The strictest apps allow 60 s.
const maxBodyTimeAge = 30 * time.Second

// renewBody puts the present time in the body, and new signatures where those are
// in the body too. It changes no other byte.
func (v *Verifier) renewBody(request *Request, scheme *Scheme, signers []*signatureChecker, now time.Time) {
	view := v.newView(request.withBody(request.Plain()), v.signed)
	signedAt, refusal := scheme.readTime(view)
	if refusal != nil || len(signers) == 0 {
		return
	}
	bodySigners := scheme.findBodySigners(view, signers)
	rotated := len(bodySigners) > 0 &&
		!slices.ContainsFunc(bodySigners, func(bodySigner *signatureChecker) bool { return bodySigner != nil })
	if !rotated && now.Sub(signedAt).Abs() <= maxBodyTimeAge {
		return
	}
	timestamp := scheme.TimeFormat.format(now)
	replace := func(field Field, text string) {
		if body := field.replace(view, text); body != nil {
			view = v.newView(request.withBody(body), v.signed)
			view.timestamp = timestamp
		}
	}
	replace(scheme.Time, timestamp)
	for i, bodySigner := range bodySigners {
		if rotated {
			bodySigner = signers[0]
		}
		if bodySigner != nil {
			replace(scheme.InBody[i], scheme.Encoding.Encode(bodySigner.Sign(buildMessage(scheme.Message, view))))
		}
	}
	if request.Header.Get(scheme.TimeCopy) != "" {
		request.Header.Set(scheme.TimeCopy, timestamp)
	}
	request.setPlain(view.Body)
}

// findBodySigners returns the signer that made each of the InBody signatures, or nil for one that none did.
func (s *Scheme) findBodySigners(view *View, signers []*signatureChecker) []*signatureChecker {
	bodySigners := make([]*signatureChecker, len(s.InBody))
	for i, field := range s.InBody {
		signature, _ := s.Encoding.Decode(field.Text(view)) // one that cannot be read matches no signer
		for _, signer := range signers {
			if hmac.Equal(signature, signer.Sign(buildMessage(s.Message, view))) {
				bodySigners[i] = signer
			}
		}
	}
	return bodySigners
}
