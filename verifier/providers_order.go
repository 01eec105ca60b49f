package verifier

import (
	"slices"
	"strings"
)

// Pending deliveries store a hash of their order key. If a release changes a key's text,
// an object's new events no longer wait for its pending ones.

// orderedBy adds the order key: the first of the paths that has a value, or else the object.
// Use it only if the provider's IDs are unique across kinds of object.
func orderedBy(fields Fields, paths ...string) Fields {
	return withOrderKey(fields, append(jsonFields(paths...), fields.Object)...)
}

// withOrderKey adds the order key: the first of keys that is not empty.
func withOrderKey(fields Fields, keys ...Field) Fields {
	fields.Order = First(keys...)
	return fields
}

// qualifyID returns id followed by each non-empty qualifier, such as the object's kind or its
// repository. It is empty if id is.
func qualifyID(id Field, qualifiers ...Field) Field {
	return When(id, joinDotted(slices.Concat([]Field{id}, qualifiers)...))
}

// qualifyByKind returns the first of paths that has a value, qualified by a fixed kind of object.
func qualifyByKind(kind string, paths ...string) Field {
	return qualifyID(JSON(paths...), Literal(kind))
}

// selectSegment splits field at separator and returns the segment at index. It is empty
// if the value has no separator or no such segment.
func selectSegment(field Field, separator string, index int) Field {
	return mapField(field, func(value string) string {
		segments := strings.SplitN(value, separator, index+2)
		if len(segments) <= max(index, 1) {
			return ""
		}
		return segments[index]
	})
}

// omitValues returns field, or empty if its value is one of values.
func omitValues(field Field, values ...string) Field {
	return mapField(field, func(value string) string {
		if slices.Contains(values, value) {
			return ""
		}
		return value
	})
}

// requirePrefix returns field, or empty if its value does not begin with prefix.
func requirePrefix(field Field, prefix string) Field {
	return mapField(field, func(value string) string {
		if !strings.HasPrefix(value, prefix) {
			return ""
		}
		return value
	})
}

// newConversationKey returns a key that is the same for messages in both directions between
// the users at senderPath and recipientPath.
func newConversationKey(senderPath, recipientPath string) Field {
	return Computed(func(v *View) string {
		sender := v.JSON(senderPath)
		if sender == "" {
			return ""
		}
		recipient := v.JSON(recipientPath)
		return min(sender, recipient) + "." + max(sender, recipient)
	}, senderPath, recipientPath)
}
