package verifier

// A retry keeps its first time.
var ghostScheme = Scheme{
	Headers: []string{"X-Ghost-Signature"}, Separator: ", ", Prefix: "sha256=", Encoding: Hex,
	Time: Item("t="), TimeFormat: Milliseconds, TimeLast: true,
	Message: []Field{Body, Timestamp}, Screen: requireJSONObject, Algorithm: hmacSHA256,
}

func init() {
	Register(&Provider{
		Name: "ghost",
		// Older releases sign the body alone.
		Schemes: schemes(
			ghostScheme,
			ghostScheme.With(func(s *Scheme) { s.Variant, s.Message = "untimed", []Field{Body} }),
		),
		Fields: orderedBy(withSearchFields(
			Fields{},
			JSON("post.current.id", "page.current.id", "member.current.id", "tag.current.id", "post.previous.id",
				"page.previous.id", "member.previous.id", "tag.previous.id"),
		)),
		Evidence: OfficialDocs,
	})
}
