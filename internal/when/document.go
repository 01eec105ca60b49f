package when

import (
	"encoding/json"
	"encoding/json/jsontext"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

const (
	// maxValues bounds the array elements and object members that one evaluation indexes, and so its memory.
	maxValues = 200_000
	// maxDepth bounds how deep it descends, and so how often it scans the same bytes.
	maxDepth = 32
	// bytesPerValue is an upper estimate for a node, its entry in its parent and its CEL value.
	bytesPerValue = 200
	// unreservedBytes is how much an evaluation may allocate without calling Request.Reserve.
	unreservedBytes = 64 << 10
)

// A node is a JSON value that is decoded, one level deep, when the expression first reads it.
type node struct {
	raw     jsonpick.Value
	depth   int
	decoded ref.Val
}

// A document is the types.Adapter that decodes the nodes of one evaluation, and accounts for their memory.
type document struct {
	request    *Request
	valueCount int
	allocated  int64
	// release is nil until memory has been reserved.
	release func()
	// exceeded is set once maxValues or maxDepth has been passed.
	exceeded bool
}

// account records an allocation before it is made. The first to pass unreservedBytes reserves all that
// this body can need, because an evaluation that waited while it held a part could deadlock with another.
func (d *document) account(size int) {
	d.allocated += int64(size)
	if d.allocated > unreservedBytes && d.release == nil && d.request.Reserve != nil {
		bodySize := int64(len(d.request.Body))
		d.release = d.request.Reserve(bodySize + min(bodySize/2, maxValues)*bytesPerValue)
	}
}

func (d *document) close() {
	if d.release != nil {
		d.release()
	}
}

// NativeToValue implements types.Adapter.
func (d *document) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case *node:
		if value.decoded == nil {
			value.decoded = d.decode(value)
		}
		return value.decoded
	case map[string]any:
		return types.NewStringInterfaceMap(d, value)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

func (d *document) decode(parent *node) ref.Val {
	switch jsontext.Value(parent.raw).Kind() {
	case jsontext.KindBeginObject:
		members := map[string]any{}
		for name, raw := range parent.raw.Members {
			d.account(len(name))
			members[name] = d.newChild(parent, raw)
			if d.exceeded {
				return types.WrapErr(errTooCostly)
			}
		}
		return types.NewStringInterfaceMap(d, members)
	case jsontext.KindBeginArray:
		var elements []*node
		for raw := range parent.raw.Elements {
			elements = append(elements, d.newChild(parent, raw))
			if d.exceeded {
				return types.WrapErr(errTooCostly)
			}
		}
		return types.NewDynamicList(d, elements)
	case jsontext.KindString:
		d.account(len(parent.raw))
		return types.String(parent.raw.Text())
	case jsontext.KindNumber:
		// This keeps whole numbers exact, since some IDs do not fit in a float.
		return types.DefaultTypeAdapter.NativeToValue(json.Number(parent.raw))
	case jsontext.KindNull:
		return types.NullValue
	default:
		return types.Bool(parent.raw[0] == 't')
	}
}

func (d *document) newChild(parent *node, raw jsonpick.Value) *node {
	d.account(bytesPerValue)
	d.valueCount++
	d.exceeded = d.exceeded || d.valueCount > maxValues || parent.depth >= maxDepth
	return &node{raw: raw, depth: parent.depth + 1}
}
