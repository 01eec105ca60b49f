package verifier

import (
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Coinbase signs with Hook0's header: t=<time>,v0=<hex>,h=<header names>,v1=<hex>.
// v0 covers the time and the body, and v1 also covers the headers that h lists.
const (
	hook0Header     = "X-Hook0-Signature"
	hook0ListPrefix = "h="
	// maxHook0Headers bounds the work on a list that has not been verified yet.
	maxHook0Headers = 32
)

var (
	hook0V0 = timedItems(hook0Header, Seconds, DefaultTolerance).With(func(s *Scheme) {
		s.Variant = "hook0 v0"
		s.Prefix = "v0="
		// A v1 message is also a v0 message whose body begins with the header names.
		s.Screen = requireJSONObject
	})
	hook0V1Message = []Field{
		Timestamp, Literal("."), Computed(buildHook0SignedHeaders), Literal("."), Body,
	}
	hook0V1 = timedItems(hook0Header, Seconds, DefaultTolerance).With(func(s *Scheme) {
		s.Message = hook0V1Message
		s.Screen = screenHook0
		s.RetainedItem = hook0ListPrefix
		s.FormatHeader = formatHook0Header
		s.CompleteSample = func(v *View) {
			v.Header.Set(hook0Header, hook0ListPrefix+"content-type x-event-id")
		}
	})

	coinbaseFields = orderedBy(withSearchFields(
		// A checkout's id is the same in all of its events, so it is not an event ID.
		nonUniqueID(
			First(Header("X-Event-Id"), JSON("eventId", "eventID"), Header("X-Hook0-Id")),
			First(JSON("eventType"), Header("X-Event-Type")),
		),
		JSON("data.paymentSession.paymentSessionId", "data.mandate.mandateId", "data.transferId",
			"data.disbursementId", "transactionId", "id"),
		"metadata.orderId", "metadata.customerId",
	))
)

func init() {
	Register(&Provider{
		Name:       "coinbase",
		Schemes:    schemes(hook0V1, hook0V0),
		Fields:     coinbaseFields,
		OwnSecret:  true,
		SampleType: "checkout.payment.success",
		Evidence:   OfficialDocs,
	})
}

// readHook0List returns the value of the item h: header names separated by spaces.
func readHook0List(v *View) string {
	return strings.TrimPrefix(findItem(v.Header.Get(hook0Header), ",", hook0ListPrefix), hook0ListPrefix)
}

// buildHook0SignedHeaders returns the list of names and then each header's value, joined by dots.
func buildHook0SignedHeaders(v *View) string {
	list := readHook0List(v)
	parts := []string{list}
	for name := range strings.SplitSeq(list, " ") {
		parts = append(parts, v.Header.Get(name))
	}
	return strings.Join(parts, ".")
}

// screenHook0 requires a list of distinct header names, so that the start of a v0 body cannot pass as the list.
func screenHook0(v *View) *Refusal {
	names := strings.SplitN(strings.ToLower(readHook0List(v)), " ", maxHook0Headers+1)
	for index, name := range names {
		if index == maxHook0Headers || !httpguts.ValidHeaderFieldName(name) || slices.Contains(names[:index], name) {
			return newRefusal(MalformedHeader,
				"h in %s must list 1 to %d distinct header names", hook0Header, maxHook0Headers)
		}
		if len(v.Header.Values(name)) > 1 {
			return newRefusal(MalformedHeader, "a header that %s signs is repeated", hook0Header)
		}
	}
	return requireJSONObject(v)
}

// formatHook0Header writes both versions, because an app may verify either.
func formatHook0Header(v *View, sign func(message []Field) string) string {
	return strings.Join([]string{
		"t=" + Timestamp.Text(v),
		"v0=" + sign(hook0V0.Message),
		hook0ListPrefix + readHook0List(v),
		"v1=" + sign(hook0V1Message),
	}, ",")
}
