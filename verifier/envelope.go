package verifier

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

// MaxIDLength is the most bytes in an event's ID, type or object ID. Stripe
// promises no more than 255 for its IDs.
const MaxIDLength = 255

// MaxMembers is the most events in a batch that are remembered one by one. A
// larger batch is recognised only by its whole body.
const MaxMembers = 5000

// maxRelated is the most IDs beside its object's that a request can be searched by.
const maxRelated = 100

// WholeBody is Fields.Members for a body that is itself the array.
const WholeBody = jsonpick.Root

// Fields says where a provider's request holds each fact. All are optional.
type Fields struct {
	// Members is the JSON path to the array of a batch. ID, Content and Type are
	// then read from each member.
	Members string
	// Two events are the same when both ID and Content are. An ID that the
	// signature does not cover needs the body as its Content, or a captured request
	// could claim a real event's ID. If the one that is declared first is empty, the
	// event is never a duplicate.
	ID, Content Field
	Type        Field
	// IDPerType makes events with one ID and different types distinct, for a provider that has no Content.
	// Test events often share an ID. The type must be protected as well as the ID is.
	IDPerType bool
	// FormerContent is what Content was in an earlier release, whose keys stores still hold.
	FormerContent Field
	// Required refuses a body that is not JSON with an ID and a type.
	Required bool
	// OptionalID is for a provider that leaves the ID out of some of its events.
	OptionalID bool

	// Created is in Unix seconds or RFC 3339.
	Created Field
	// Live is true for real events and false for test ones.
	Live Field
	// Object is the ID of the thing that the event is about, and Related are other
	// IDs that an operator may search by.
	Object  Field
	Related []Field
	// Order is what events that must not overlap have in common.
	Order Field
	// MemberRelated and MemberOrder are like those, and are read from each member of
	// a batch. It has an order key only if all its members have the same.
	MemberRelated []Field
	MemberOrder   Field
	// Account is whose event it is, and Version the form that it was rendered in.
	// Events that differ in any are never duplicates.
	Account, Version []Field
	// Cause is the API request behind the event, and Snapshot the object's state.
	// Two events that report a single change share both.
	Cause, Snapshot Field
}

// HasLive reports whether the provider marks events as live or test.
func (f *Fields) HasLive() bool { return f.Live.isDeclared() }

// HasObject reports whether its events name the object that they are about.
func (f *Fields) HasObject() bool { return f.Object.isDeclared() }

// HasOrder reports whether the provider declares a default order key.
func (f *Fields) HasOrder() bool { return f.Order.isDeclared() || f.MemberOrder.isDeclared() }

// IDHeader returns the header that holds an event's ID, or "".
func (f *Fields) IDHeader() string { return f.ID.header }

// HasType reports whether its events have a type.
func (f *Fields) HasType() bool { return f.Type.isDeclared() }

// An Envelope holds the facts about one request's event. Those that a provider
// or an event lacks are zero.
type Envelope struct {
	// ID is the provider's. For a batch of several, or an event that is known by
	// its content, it is made from their hash.
	ID string
	// Keys has one text for each event in the request, equal only in copies of it.
	// It is empty when the request cannot be told from a new one.
	Keys []string
	// FormerKeys are the Keys of an earlier release, if the provider has Fields.FormerContent or Fields.IDPerType.
	FormerKeys []string
	// SignedID is whether the signature protects what the event is recognised by.
	SignedID bool
	// MissingID is set when the provider's events have an ID and this one's cannot
	// be read, so that its copies cannot be recognised. MissingType is the same for the type.
	MissingID, MissingType bool
	// MemberIDs lists a batch's events.
	MemberIDs []string
	// Type is the first of Types, which has each type in a batch once, and always at least one.
	Type  string
	Types []string
	// Token may come with no other body than the one whose hash is BodyHash.
	Token, BodyHash string

	Created  time.Time
	Live     *bool
	ObjectID string
	Related  []string
	OrderKey string
	// Account and Version hold one value for each of their Fields.
	Account, Version []string
	Cause            string
	// Snapshot points into the body.
	Snapshot []byte

	// Reply is set for a handshake. It is the whole answer, and there is no event.
	Reply *Reply
	// Synchronous marks a request whose answer the provider acts on. It is never
	// queued, filtered or treated as a duplicate.
	Synchronous bool
	// Then, if set, is to be run once the event has been accepted.
	Then func() error
}

type envelopeReader struct {
	Fields
	// layout is for the body, and member for each member of a batch.
	layout, member *layout
}

// resolveForScheme returns the fields of requests that pass by scheme.
func (f Fields) resolveForScheme(scheme *Scheme) Fields {
	if scheme.Fields != nil {
		f = *scheme.Fields
	}
	if scheme.ID.isDeclared() {
		f.ID = scheme.ID
	}
	return f
}

func newEnvelopeReader(fields Fields, wrapping Wrapping, orderBy []string) *envelopeReader {
	if orderBy != nil {
		fields.Order, fields.MemberOrder = Field{}, Field{}
	}
	if len(orderBy) > 0 {
		fields.Order = wrapping.newOrderField(orderBy)
	}
	own := append(
		[]Field{fields.ID, fields.Content, fields.FormerContent, fields.Type, fields.MemberOrder},
		fields.MemberRelated...)
	r := &envelopeReader{Fields: fields, member: newLayout(own...)}
	if fields.Members != "" {
		own = []Field{RawJSON(fields.Members)}
	}
	r.layout = newLayout(slices.Concat(own, fields.Related, fields.Account, fields.Version,
		[]Field{fields.Created, fields.Live, fields.Object, fields.Order, fields.Cause, fields.Snapshot})...)
	return r
}

// computeShortHash is the first half of a SHA-256, in hex.
func computeShortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// buildKey returns the text that only an event's copies share, or "".
func (r *envelopeReader) buildKey(event *View, id, kind string, content Field) string {
	if !content.isDeclared() || (r.ID.isDeclared() && id == "") {
		return id
	}
	data := content.Bytes(event)
	if id == "" && len(data) == 0 {
		return ""
	}
	// The type is often in a header of its own, and no more signed than the ID.
	return computeShortHash(data) + strconv.Quote(kind) + id
}

// buildKeys returns an event's duplicate key, and the key that an earlier release gave it if that differs.
func (r *envelopeReader) buildKeys(event *View, id, eventType string) (key, formerKey string) {
	key = r.buildKey(event, id, eventType, r.Content)
	switch {
	case r.FormerContent.isDeclared():
		return key, r.buildKey(event, id, eventType, r.FormerContent)
	case r.IDPerType && key != "":
		return strconv.Quote(eventType) + key, key
	default:
		return key, ""
	}
}

func (r *envelopeReader) read(view *View) (*Envelope, *Refusal) {
	envelope := &Envelope{
		Created:  parseCreated(r.Created.Text(view)),
		ObjectID: r.Object.Text(view),
		OrderKey: r.Order.Text(view),
		Account:  readTexts(r.Account, view),
		Version:  readTexts(r.Version, view),
		Cause:    r.Cause.Text(view),
		Snapshot: r.Snapshot.Bytes(view),
	}
	events := []*View{view}
	if r.Members != "" {
		events = view.members(r.Members, r.member)
	}
	r.identify(view, events, envelope)
	if max(len(envelope.ID), len(envelope.Type)) > MaxIDLength {
		return nil, newRefusal(MalformedEnvelope, "the event's ID or type is longer than %d bytes", MaxIDLength)
	}
	// It only helps to find the event, and is no reason to refuse one.
	if len(envelope.ObjectID) > MaxIDLength {
		envelope.ObjectID = ""
	}
	if live, err := strconv.ParseBool(r.Live.Text(view)); err == nil {
		envelope.Live = &live
	}
	envelope.addRelatedIDs(r.Related, view)
	for _, event := range events {
		envelope.addRelatedIDs(r.MemberRelated, event)
	}
	envelope.OrderKey = cmp.Or(envelope.OrderKey, readCommonValue(r.MemberOrder, events))
	return envelope, nil
}

func (e *Envelope) addRelatedIDs(fields []Field, view *View) {
	for _, field := range fields {
		if len(e.Related) == maxRelated {
			return
		}
		id := field.Text(view)
		if id != "" && id != e.ObjectID && len(id) <= MaxIDLength && !slices.Contains(e.Related, id) {
			e.Related = append(e.Related, id)
		}
	}
}

// readCommonValue returns the value that all of the events have, or "".
func readCommonValue(field Field, events []*View) (value string) {
	for i, event := range events {
		own := field.Text(event)
		if i == 0 {
			value = own
		} else if own != value {
			return ""
		}
	}
	return value
}

// check notes an ID or a type that could not be read, and refuses that where both
// are required. A request that is not queued needs neither.
func (r *envelopeReader) check(view *View, envelope *Envelope) *Refusal {
	if envelope.Synchronous || envelope.Reply != nil {
		return nil
	}
	envelope.MissingID = r.ID.isDeclared() && !r.OptionalID && envelope.Keys == nil && envelope.Token == ""
	envelope.MissingType = r.Type.isDeclared() && envelope.Type == ""
	if !r.Required {
		return nil
	}
	if err := view.parse(); err != nil {
		return newRefusal(MalformedEnvelope, "the body is signed, but: %v", err)
	}
	if envelope.MissingID || envelope.MissingType {
		return newRefusal(MalformedEnvelope, "the body is signed, but has no event ID or no type")
	}
	return nil
}

// identify fills in the IDs, keys and types.
func (r *envelopeReader) identify(view *View, events []*View, envelope *Envelope) {
	var ids []string
	listed := map[string]bool{}
	for _, event := range events {
		id, kind := r.ID.Text(event), r.Type.Text(event)
		key, formerKey := r.buildKeys(event, id, kind)
		ids = append(ids, id)
		envelope.Keys = append(envelope.Keys, key)
		if formerKey != "" {
			envelope.FormerKeys = append(envelope.FormerKeys, formerKey)
		}
		if !listed[kind] {
			listed[kind] = true
			envelope.Types = append(envelope.Types, kind)
		}
	}
	if len(events) == 0 || len(events) > MaxMembers {
		// An unknown type passes every filter.
		envelope.Types = append(envelope.Types, "")
	}
	envelope.Type = envelope.Types[0]

	switch {
	case slices.Contains(envelope.Keys, ""):
		envelope.Keys, envelope.FormerKeys = nil, nil
	case len(events) > MaxMembers:
		envelope.Keys, envelope.FormerKeys = []string{computeShortHash(view.Body)}, nil
	}
	if len(ids) > 1 {
		envelope.MemberIDs = slices.DeleteFunc(ids, func(id string) bool { return id == "" || len(id) > MaxIDLength })
	} else if len(ids) == 1 {
		envelope.ID = ids[0]
	}
	if envelope.ID == "" && envelope.Keys != nil {
		envelope.ID = "sum_" + computeShortHash([]byte(strings.Join(envelope.Keys, "\n")))
	}
}

// parseCreated gives the zero time for what it cannot read: the time only
// informs, and is no reason to refuse a signed event.
func parseCreated(text string) time.Time {
	if seconds, err := strconv.ParseUint(text, 10, 36); err == nil {
		return time.Unix(int64(seconds), 0)
	}
	created, _ := time.Parse(time.RFC3339, text)
	return created
}
