package verifier

// A Wrapping is how a body holds its JSON, where the body is not that JSON itself.
type Wrapping struct {
	// Open returns the JSON, in which all of the provider's paths are looked up.
	Open func(*View) []byte
	// Close, if set, turns a sample's JSON body into what the provider sends.
	Close func(*Request)
	// NormalizesBatch is set if Open only converts the provider's batch layouts to one array.
	// A body that is valid JSON is then the payload, so that users' paths match what was sent.
	NormalizesBatch bool
}

// Payload returns the document that a user's filters and JSON paths read: the JSON that the request
// wraps in a form, a query, a JWT or XML, or else the body with any gzip undone. It verifies nothing.
// The result may point into the body, and callers must not modify it.
func (v *Verifier) Payload(request *Request) []byte {
	body := request.Plain()
	if v.provider.Wrapping.NormalizesBatch && pickJSON(body, WholeBody) != nil {
		return body
	}
	document := v.newView(request.withBody(body), v.signed).Document()
	if len(document) == 0 {
		return body
	}
	return document
}

// newOrderField returns the field for Options.OrderBy: the first of paths that has a value in the payload.
func (w Wrapping) newOrderField(paths []string) Field {
	if !w.NormalizesBatch {
		return JSON(paths...)
	}
	// A single event can be addressed as it was sent ("email") or as a member of the array ("0.email").
	var candidates []Field
	for _, path := range paths {
		candidates = append(candidates, JSON(path), outerJSON(path))
	}
	return First(candidates...)
}
