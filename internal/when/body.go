package when

import (
	"errors"
	"mime"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/caddy-postern/postern/internal/jsonpick"
)

// A bodyReader finds, in one pass, the parts of a JSON body that one expression names.
type bodyReader struct {
	picker jsonpick.Picker
	// parts are such that none is inside another.
	parts []part
}

type part struct {
	path []string
	slot jsonpick.Slot
	// presenceOnly is set if the expression only asks has() of it, so that its content does not matter.
	presenceOnly bool
}

func newBodyReader(tree *ast.AST) *bodyReader {
	var uses []part
	for _, identifier := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.IdentKind)) {
		if identifier.AsIdent() == "body" {
			uses = append(uses, findPart(identifier))
		}
	}
	slices.SortFunc(uses, func(a, b part) int { return len(a.path) - len(b.path) })
	reader := new(bodyReader)
	for _, use := range uses {
		outer := slices.IndexFunc(
			reader.parts,
			func(outer part) bool { return slices.Equal(outer.path, use.path[:len(outer.path)]) },
		)
		if outer < 0 {
			use.slot = reader.picker.Add(strings.Join(use.path, "."))
			reader.parts = append(reader.parts, use)
		} else if !use.presenceOnly || len(use.path) > len(reader.parts[outer].path) {
			reader.parts[outer].presenceOnly = false
		}
	}
	return reader
}

// findPart follows the member names after an expression, as in body.data["object"].
func findPart(at ast.NavigableExpr) (found part) {
	for parent, ok := at.Parent(); ok; parent, ok = at.Parent() {
		var name string
		if parent.Kind() == ast.SelectKind {
			name = parent.AsSelect().FieldName()
		} else if call := parent.AsCall(); call.FunctionName() == operators.Index && call.Args()[0].ID() == at.ID() {
			key, _ := call.Args()[1].AsLiteral().(types.String)
			name = string(key)
		}
		if name == "" || strings.Contains(name, ".") {
			break
		}
		found.path = append(found.path, name)
		found.presenceOnly = parent.AsSelect().IsTestOnly()
		at = parent
	}
	return found
}

// read returns the value of the variable body.
func (r *bodyReader) read(source *document) (ref.Val, error) {
	request := source.request
	values, err := r.picker.Pick(request.Body)
	if err != nil {
		mediaType, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type")) // an invalid one is none
		if mediaType != "application/x-www-form-urlencoded" {
			return nil, errors.New("the body is neither JSON nor a URL-encoded form")
		}
		source.account(2 * len(request.Body))
		return source.NativeToValue(lastValues(string(request.Body))), nil
	}
	body := map[string]any{}
	for _, part := range r.parts {
		raw := values[part.slot]
		if len(part.path) == 0 {
			return source.NativeToValue(&node{raw: raw}), nil
		}
		parent, last := body, len(part.path)-1
		for _, name := range part.path[:last] {
			if parent[name] == nil {
				parent[name] = map[string]any{}
			}
			parent = parent[name].(map[string]any)
		}
		if raw != nil && part.presenceOnly {
			parent[part.path[last]] = types.True
		} else if raw != nil {
			parent[part.path[last]] = &node{raw: raw}
		}
	}
	return source.NativeToValue(body), nil
}
