package verifier

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// findScheme returns the scheme that a variant names. If no key is for it any more, it returns the first scheme.
func (v *Verifier) findScheme(variant string) *Scheme {
	variant = strings.TrimSuffix(variant, inflatedSuffix)
	return v.schemes[max(0, slices.IndexFunc(v.schemes, func(s *Scheme) bool { return s.Variant == variant }))]
}

func listSigners(scheme *Scheme, keys []*Key) (signers []*signatureChecker) {
	for _, key := range keys {
		if c := key.checkers[scheme]; c != nil && c.Sign != nil {
			signers = append(signers, c)
		}
	}
	return signers
}

func (s *Scheme) isRenewable() bool { return s.inHeaders() && s.Algorithm.kind != asymmetricKind }

// CanSign reports whether Sign makes a new signature, in the headers or the body, under
// every scheme that the secrets are for.
func (v *Verifier) CanSign() bool {
	return !slices.ContainsFunc(
		v.schemes,
		func(s *Scheme) bool { return !s.isRenewable() && !s.RenewInBody && !s.tokenInBody() },
	)
}

// Sign replaces a request's signature with a fresh one by keys, in the form that
// its Proof's Variant names. A signature that only the provider can make is left
// as it is. Where the time or a token is in the body or the query, it may also
// replace request.Body or request.URL.
func (v *Verifier) Sign(request *Request, variant string, keys []*Key, now time.Time) {
	scheme := v.findScheme(variant)
	signers := listSigners(scheme, keys)
	if scheme.RenewInBody {
		v.renewBody(request, scheme, signers, now)
	} else if scheme.Algorithm.kind == tokenKind && len(signers) > 0 {
		v.putToken(request, scheme, scheme.Prefix+scheme.Encoding.Encode(signers[0].Sign(nil)))
	}
	if !scheme.isRenewable() {
		return
	}
	view := v.newView(request.withBody(request.Plain()), v.signed)
	if !strings.HasSuffix(variant, inflatedSuffix) {
		view = v.newWireView(request)
	}
	// A secret's successor may be of another kind, as when a token gives way to a signing key.
	for _, scheme := range slices.Concat([]*Scheme{scheme}, v.schemes) {
		signers := listSigners(scheme, keys)
		if len(signers) == 0 || !scheme.isRenewable() {
			continue
		}
		scheme.signHeaders(view, signers, now)
		for i := range scheme.Companions {
			if companion := &scheme.Companions[i]; request.Header.Get(companion.Headers[0]) != "" {
				companion.signHeaders(view, listSigners(companion, keys), now)
			}
		}
		return
	}
}

// Unsign removes from header the signature that Sign will put back. A JWT keeps its claims.
func (v *Verifier) Unsign(header http.Header, variant string) {
	if scheme := v.findScheme(variant); scheme.isRenewable() {
		for _, name := range scheme.Headers {
			value := header.Get(name)
			header.Del(name)
			if scheme.JWT != nil {
				header.Set(name, value[:strings.LastIndexByte(value, '.')+1])
			} else if scheme.RetainedItem != "" {
				header.Set(name, findItem(value, scheme.getItemSeparator(), scheme.RetainedItem))
			}
		}
	}
}

// buildMessageToSign returns what a new signature is made over.
func (s *Scheme) buildMessageToSign(view *View, now time.Time) [][]byte {
	if s.JWT != nil {
		return [][]byte{s.renewClaims(view, now)}
	}
	return buildMessage(s.Message, view)
}

// signHeaders puts a signature by each signer in the request, and the time if that is in a header.
func (s *Scheme) signHeaders(view *View, signers []*signatureChecker, now time.Time) {
	view.timestamp = s.TimeFormat.format(now)
	if !s.timeInHeaders() {
		view.timestamp = s.Time.Text(view)
	} else if s.Time.header != "" {
		view.Header.Set(s.Time.header, view.timestamp)
	}
	var value string
	if s.FormatHeader != nil {
		value = s.FormatHeader(view, func(message []Field) string {
			return s.Encoding.Encode(signers[0].Sign(buildMessage(message, view)))
		})
	} else {
		value = s.formatItems(view, signers, now)
	}
	for _, name := range s.Headers[1:] {
		view.Header.Del(name)
	}
	view.Header.Set(s.Headers[0], value)
}

// formatItems returns a signature header's value: the signatures, and the time if that is an item.
func (s *Scheme) formatItems(view *View, signers []*signatureChecker, now time.Time) string {
	if !s.Several {
		signers = signers[:1]
	}
	var items []string
	message := s.buildMessageToSign(view, now)
	for _, signer := range signers {
		items = append(items, s.Prefix+s.Encoding.Encode(signer.Sign(message)))
	}
	if s.TimeLast {
		items = append(items, s.Time.item+view.timestamp)
	} else if s.Time.isItem {
		items = slices.Insert(items, 0, s.Time.item+view.timestamp)
	}
	return strings.Join(items, s.Separator)
}
