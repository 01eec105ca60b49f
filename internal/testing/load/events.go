// Package load is both ends of a server under test: a provider that sends
// numbered Stripe events, and an app that keeps a ledger of them. The benchmarks,
// the fault runs and the end-to-end tests share it.
package load

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Marker is in every event's body, and in no field that outlives the body.
const Marker = "12 Example Street"

const (
	// defaultCustomers is large enough that ordering by customer seldom holds an
	// event back, as in a real shop.
	defaultCustomers = 1_000_000
	// CustomerStride is prime, so steps of it visit every customer.
	CustomerStride = 611_953

	// The slots of the template, each as wide as the number that replaces it.
	serialSlot   = "{{serial}}"
	customerSlot = "{{client}}"
	slotWidth    = len(serialSlot)
)

var (
	//go:embed template/event.tmpl
	eventTemplate string
	//go:embed template/line.tmpl
	lineTemplate string
)

// A Shape says what events look like.
type Shape struct {
	// Size is the exact number of bytes in each.
	Size int
	// Fields is how many short fields the metadata has beyond its usual one. They come out of Size.
	Fields int
	// Customers is how many the events are spread over. Zero means a million.
	Customers int
	// Burst is how many events in a row have the same customer. Zero means one.
	Burst int
}

// Events makes distinct Stripe events of one shape, numbered from zero.
// It only copies a template and fills in digits, because the load generator
// shares its cores with the server. It is immutable.
type Events struct {
	shape         Shape
	template      []byte
	serialSlots   []int // offsets into template
	customerSlots []int
	idPrefix      []byte
}

// NewEvents returns a source of events of exactly size bytes.
func NewEvents(size int) (*Events, error) { return Shape{Size: size}.Events() }

// Events returns a source whose IDs are unlike any other's, so a peer that
// remembers earlier runs sees no duplicates.
func (shape Shape) Events() (*Events, error) {
	shape.Customers, shape.Burst = cmp.Or(shape.Customers, defaultCustomers), cmp.Or(shape.Burst, 1)
	run := rand.Text()[:14]
	var fields strings.Builder
	for i := range shape.Fields {
		fmt.Fprintf(&fields, "        \"k%04d\": \"v%05[1]d\",\n", i)
	}
	fixed := strings.NewReplacer(
		"{{fields}}",
		fields.String(),
		"{{run}}",
		run,
		"{{now}}",
		strconv.FormatInt(time.Now().Unix(), 10),
	)
	event := fixed.Replace(strings.TrimSpace(eventTemplate))
	line := fixed.Replace(strings.TrimRight(lineTemplate, "\r\n"))

	// An event grows as a real invoice does, by its lines. The description
	// takes up what is left.
	render := func(moreLines, padding int) []byte {
		const prose = "Thank you for your business. "
		return []byte(strings.NewReplacer(
			"{{lines}}", line+strings.Repeat(",\n"+line, moreLines),
			"{{description}}", strings.Repeat(prose, padding/len(prose)+1)[:padding],
		).Replace(event))
	}
	smallest := len(render(0, 0))
	if shape.Size < smallest {
		return nil, fmt.Errorf("an event needs at least %d bytes, not %d", smallest, shape.Size)
	}
	spare, lineSize := shape.Size-smallest, len(",\n"+line)
	template := render(spare/lineSize, spare%lineSize)

	return &Events{
		shape:         shape,
		template:      template,
		serialSlots:   offsets(template, serialSlot),
		customerSlots: offsets(template, customerSlot),
		idPrefix:      []byte("evt_" + run),
	}, nil
}

// ID returns the event ID of a serial number.
func (s *Events) ID(serial int) string { return fmt.Sprintf("%s%0*d", s.idPrefix, slotWidth, serial) }

// Customer returns the number of an event's customer.
func (s *Events) Customer(serial int) int {
	return int(int64(serial/s.shape.Burst) * CustomerStride % int64(s.shape.Customers))
}

// Body returns the event with the given serial number.
func (s *Events) Body(serial int) []byte {
	body := bytes.Clone(s.template)
	fill(body, s.serialSlots, serial)
	fill(body, s.customerSlots, s.Customer(serial))
	return body
}

// serial recovers an event's number from its body, since a peer need not put
// the ID in a header. It reports false for a body from any other source.
func (s *Events) serial(body []byte) (int, bool) {
	_, rest, found := bytes.Cut(body, s.idPrefix)
	if !found || len(rest) < slotWidth {
		return 0, false
	}
	serial, err := strconv.ParseUint(string(rest[:slotWidth]), 10, 31)
	return int(serial), err == nil
}

func offsets(text []byte, slot string) []int {
	var found []int
	for start := 0; ; {
		i := bytes.Index(text[start:], []byte(slot))
		if i < 0 {
			return found
		}
		found = append(found, start+i)
		start += i + len(slot)
	}
}

func fill(body []byte, slots []int, number int) {
	digits := fmt.Appendf(nil, "%0*d", slotWidth, number)
	for _, offset := range slots {
		copy(body[offset:], digits)
	}
}

// Sign returns a Stripe-Signature header. It does not use package verifier, so
// that tuning Postern cannot change the cost of the load.
func Sign(body []byte, secret string, at time.Time) string {
	timestamp := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	return "t=" + timestamp + ",v1=" + hex.EncodeToString(mac.Sum(nil))
}
