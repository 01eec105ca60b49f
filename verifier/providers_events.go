package verifier

import (
	"bytes"
	"net/http"
)

// unsignedID is an ID that the signature does not cover.
func unsignedID(id, kind Field) Fields {
	return Fields{ID: id, Content: Body, Type: kind}
}

// nonUniqueID is an ID that may be absent, or shared by events that differ.
func nonUniqueID(id, kind Field) Fields {
	return Fields{ID: id, OptionalID: true, Content: Body, Type: kind}
}

// signedID is a JSON body with the ID and the type at these paths.
func signedID(idPath, typePath string) Fields {
	return Fields{ID: JSON(idPath), Type: JSON(typePath), IDPerType: true}
}

// noID is for events that cannot be told from their copies, and are always delivered.
func noID(kind Field) Fields { return Fields{Type: kind} }

// withSearchFields adds what an event can be searched by: its object, and the IDs at more paths.
func withSearchFields(fields Fields, object Field, related ...string) Fields {
	fields.Object, fields.Related = object, jsonFields(related...)
	return fields
}

// answerEmptyBatch is for a provider that tests the URL with a batch of no events.
func answerEmptyBatch(path string) func(*Handshake, *Envelope) {
	return func(h *Handshake, envelope *Envelope) {
		events := h.Value(path)
		if len(events) > 0 && events[0] == '[' && len(bytes.Trim(events, "[] \t\r\n")) == 0 {
			envelope.Reply = emptyOK
		}
	}
}

// markUntypedSynchronous is for a provider whose events all have a type. It acts on the answer to its other requests.
func markUntypedSynchronous(_ *Handshake, envelope *Envelope) {
	envelope.Synchronous = envelope.Type == ""
}

// formOrQueryField is a field of a form, or of the query in a GET.
func formOrQueryField(name string) Field {
	return Computed(func(v *View) string {
		if v.Method == http.MethodGet {
			return v.Query().Get(name)
		}
		if v.IsForm() {
			return v.Form().Get(name)
		}
		return ""
	})
}
