package when

import (
	"errors"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	stripe := &Request{
		Body: []byte(
			`{"data":{"object":{"amount":12000,"fee":1.5,"id":820982911946154509,"a.b":1,"note":null,"lines":[{"sku":"x"},{"sku":"y"}]}},"secret":"hunter2"}`,
		),
		Header: http.Header{
			"X-Shop": {"eu"},
		},
		URI:       "/hooks/a%20b?tenant=1&tenant=2",
		EventID:   "evt_1",
		EventType: "charge.succeeded",
	}
	form := &Request{
		Body:   []byte("From=%2B1555&n=3"),
		Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded; charset=utf-8"}},
	}
	for _, c := range []struct {
		request    *Request
		expression string
		want       bool
		problem    string
	}{
		{stripe, `body.data.object.amount >= 10000`, true, ""},
		{stripe, `body.data.object.amount > 12000.5 || body["data"].object.fee > 2`, false, ""},
		{stripe, `body.data.object.id == 820982911946154509 && body.data.object.id != 820982911946154508`, true, ""},
		{stripe, `body.data.object["a.b"] == 1 && body.data.object.note == null`, true, ""},
		{stripe, `body.data.object.lines.exists(line, line.sku == "y") && body.data.object.lines[0].sku == "x"`, true, ""},
		{stripe, `"data" in body && size(body.data.object) == 6 && body.data.object.amount == 12000`, true, ""},
		{stripe, `has(body.data.object.note) && !has(body.data.previous.status)`, true, ""},
		{stripe, `has(body.data.object) && has(body.data.object.fee) && !has(body.data.object.total)`, true, ""},
		{stripe, `has(body.data.object.fee) && body.data.object.fee == 1.5`, true, ""},
		{stripe, `body.data.object.lines == [{"sku": "x"}, {"sku": "y"}] && {"sku": "y"} in body.data.object.lines`, true, ""},
		{stripe, `body.data.object.lines.map(line, line.sku).join("") == "xy" && size(body.data.object.lines + [1]) == 3`, true, ""},
		{&Request{Body: []byte(`{"tags":["a","b"],"on":true}`)}, `body.tags.join("-") == "a-b" && "b" in body.tags && body.on`, true, ""},
		{stripe, `headers["x-shop"].upperAscii() == "EU" && query.tenant == "2" && path == "/hooks/a b"`, true, ""},
		{stripe, `event.type.startsWith("charge.") && event.id == "evt_1"`, true, ""},
		{stripe, `body.data.object.total > 1`, false, "no such key: total"},
		{stripe, `headers[body.secret] == ""`, false, "no such key"},
		{stripe, `timestamp(body.secret) > timestamp(0)`, false, "invalid RFC 3339 timestamp"},
		{stripe, `body.data.object.amount`, false, "it gave neither true nor false"},
		{form, `body.From == "+1555" && int(body.n) == 3`, true, ""},
		{&Request{Body: []byte("\ufeff[1]")}, `body[0] == 1`, true, ""},
		{&Request{Body: []byte("<xml/>")}, `body.a == 1`, false, "the body is neither JSON nor a URL-encoded form"},
		{&Request{Body: []byte("<xml/>"), EventType: "a"}, `event.type == "a" || body.a == 1`, true, ""},
	} {
		t.Run(c.expression, func(t *testing.T) {
			expression, err := Compile(c.expression)
			require.NoError(t, err)
			matched, err := expression.Match(c.request)
			assert.Equal(t, c.want, matched)
			if c.problem == "" {
				assert.NoError(t, err)
			} else {
				assert.EqualError(t, err, c.problem)
			}
		})
	}
}

func TestCompileSaysWhereAMistakeIs(t *testing.T) {
	_, err := Compile("event.type == 'a' &&\n  bodi.x == 1")
	mistake, ok := errors.AsType[*SyntaxError](err)
	require.True(t, ok)
	assert.Equal(t, []int{2, 3}, []int{mistake.Line, mistake.Column})
	_, err = Compile("event.type")
	assert.ErrorContains(t, err, "true or false")
}

var costly = []struct {
	name, expression string
	items            int
}{
	{"too many values", `body.items.all(a, a.n == 1)`, 1_300_000},
	{"nested loops", `body.items.all(a, body.items.all(b, a.n == b.n))`, 150_000},
	{"one long loop", `body.items.map(a, a.n).size() > 0`, 150_000},
}

func withItems(count int) *Request {
	return &Request{Body: []byte(`{"kind":"big","items":[` + strings.Repeat(`{"n":1},`, count) + `{"n":1}]}`)}
}

func TestACostlyExpressionIsCutOff(t *testing.T) {
	cheap, err := Compile(`body.kind == "big"`)
	require.NoError(t, err)
	for _, c := range costly {
		expression, err := Compile(c.expression)
		require.NoError(t, err)
		_, err = expression.Match(withItems(c.items))
		require.ErrorIs(t, err, errTooCostly, c.name)
		matched, _ := cheap.Match(withItems(c.items))
		assert.True(t, matched, "the size of the rest of the body does not count")
	}
}

func BenchmarkCutOff(b *testing.B) {
	for _, c := range costly {
		b.Run(c.name, func(b *testing.B) {
			expression, _ := Compile(c.expression)
			request := withItems(c.items)
			for b.Loop() {
				_, _ = expression.Match(request)
			}
		})
	}
}

// measureMemory returns the heap and stack bytes that one evaluation allocates, and the bytes that it reserves.
func measureMemory(t *testing.T, source, body string) (allocated, reserved int64) {
	t.Helper()
	expression, err := Compile(source)
	require.NoError(t, err)
	released := false
	request := &Request{Body: []byte(body), Reserve: func(size int64) func() {
		reserved = size
		return func() { released = true }
	}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	matched, err := expression.Match(request)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.True(t, matched)
	assert.Equal(t, reserved > 0, released)
	return int64(
		after.TotalAlloc-before.TotalAlloc,
	) + max(
		int64(after.StackInuse)-int64(before.StackInuse),
		0,
	), reserved
}

func TestMemoryIsProportionalToWhatIsRead(t *testing.T) {
	deep := `{"items":` + strings.Repeat("[", 9990) + strings.Repeat("]", 9990) + `}`
	wide := `{"items":[` + strings.Repeat("{},", 80_000) + `{}]}`
	for _, c := range []struct{ source, body string }{
		{`has(body.items)`, deep},
		{`has(body.items)`, wide},
		{`size(body.items) == 1`, deep},
		{`size(body) == 1`, wide},
	} {
		allocated, reserved := measureMemory(t, c.source, c.body)
		assert.Less(t, allocated, int64(1<<20), c.source)
		assert.Zero(t, reserved, c.source)
	}

	allocated, reserved := measureMemory(t, `size(body.items) == 80001`, wide)
	assert.Less(t, allocated, reserved)
}

func TestDeepComparisonIsCutOff(t *testing.T) {
	nested := strings.Repeat("[", 9990) + strings.Repeat("]", 9990)
	expression, err := Compile(`body.a != body.b`)
	require.NoError(t, err)
	_, err = expression.Match(&Request{Body: []byte(`{"a":` + nested + `,"b":` + nested + `}`)})
	require.ErrorIs(t, err, errTooCostly)
}
