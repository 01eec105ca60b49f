// Package when compiles and evaluates the CEL expressions of the `when` option.
package when

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

// Neither limit is a time, so that a busy machine routes events as an idle one does.
const (
	// costLimit is in CEL's units: about one for each ten bytes of text that are searched.
	costLimit = 2_000_000
	// maxLoopSteps is for all of an expression's loops together.
	maxLoopSteps = 10_000
)

// expired stops an evaluation the first time that CEL checks it, which is after maxLoopSteps.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

var errTooCostly = errors.New("it is too costly for this event")

var environment = sync.OnceValues(func() (*cel.Env, error) {
	texts := cel.MapType(cel.StringType, cel.StringType)
	return cel.NewEnv(
		cel.Variable(
			"body",
			cel.DynType,
		),
		cel.Variable("headers", texts),
		cel.Variable("query", texts),
		cel.Variable("path", cel.StringType),
		cel.Variable("event.id", cel.StringType),
		cel.Variable("event.type", cel.StringType),
		cel.CrossTypeNumericComparisons(true),
		ext.Strings(),
	)
})

// An Expression is safe for concurrent use.
type Expression struct {
	source  string
	program cel.Program
	body    *bodyReader
}

// A SyntaxError is a mistake at a place in an expression. Both numbers count from 1.
type SyntaxError struct {
	Line, Column int
	Text         string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d, column %d of the expression: %s", e.Line, e.Column, e.Text)
}

// Compile gives a *SyntaxError for a mistake whose place is known.
func Compile(source string) (*Expression, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, &SyntaxError{max(first.Location.Line(), 1), max(first.Location.Column(), 0) + 1, first.Message}
	}
	if result := tree.OutputType(); result != cel.BoolType && result != cel.DynType {
		return nil, fmt.Errorf("the expression gives a %s; it must give true or false", result)
	}
	program, err := env.Program(
		tree,
		cel.CostLimit(costLimit),
		cel.InterruptCheckFrequency(maxLoopSteps),
		cel.EvalOptions(cel.OptOptimize),
	)
	if err != nil {
		return nil, err
	}
	return &Expression{source: source, program: program, body: newBodyReader(tree.NativeRep())}, nil
}

// A Request is what an expression can read.
type Request struct {
	// Body is JSON or a form, with any gzip undone.
	Body               []byte
	Header             http.Header
	URI                string
	EventID, EventType string
	// Reserve, if set, is called at most once in an evaluation that needs much memory. It
	// waits until size bytes are free. The evaluation calls release when it ends.
	Reserve func(size int64) (release func())
}

// Match evaluates the expression. The error never quotes the request, so it may be stored.
func (e *Expression) Match(request *Request) (bool, error) {
	variables := &variables{Request: request, reader: e.body, document: document{request: request}}
	defer variables.document.close()
	result, _, err := e.program.ContextEval(expired, variables)
	if variables.document.exceeded {
		return false, errTooCostly
	}
	if matched, isBool := result.(types.Bool); isBool && err == nil {
		return bool(matched), nil
	}
	if err == nil {
		return false, errors.New("it gave neither true nor false")
	}
	if _, cutOff := errors.AsType[interpreter.EvalCancelledError](err); cutOff || errors.Is(err, context.Canceled) {
		return false, errTooCostly
	}
	if variables.bodyErr != nil {
		return false, variables.bodyErr
	}
	// What follows a colon or a quote may be a value from the request.
	text := err.Error()
	if key, missing := strings.CutPrefix(text, "no such key: "); !missing || !strings.Contains(e.source, key) {
		text = text[:strings.IndexAny(text+":", `:"'`)]
	}
	return false, errors.New(strings.TrimSpace(text))
}

// variables works out each value only if the expression asks for it.
type variables struct {
	*Request
	reader   *bodyReader
	document document
	body     ref.Val
	bodyErr  error
}

func (v *variables) Parent() cel.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "body":
		if v.body == nil {
			if v.body, v.bodyErr = v.reader.read(&v.document); v.bodyErr != nil {
				v.body = types.WrapErr(v.bodyErr)
			}
		}
		return v.body, true
	case "headers":
		headers := make(map[string]string, len(v.Header))
		for name, values := range v.Header {
			headers[strings.ToLower(name)] = strings.Join(values, ", ")
		}
		return headers, true
	case "query":
		_, query, _ := strings.Cut(v.URI, "?")
		return lastValues(query), true
	case "path":
		escaped, _, _ := strings.Cut(v.URI, "?")
		path, _ := url.PathUnescape(escaped) // the server has parsed it before
		return path, true
	case "event.id":
		return v.EventID, true
	case "event.type":
		return v.EventType, true
	default:
		return nil, false
	}
}

// lastValues decodes a query or a form. Of a repeated name the last counts, as in PHP, Rails and Django.
func lastValues(encoded string) map[string]string {
	fields, _ := url.ParseQuery(encoded) // a field that cannot be read is missing
	last := make(map[string]string, len(fields))
	for name, values := range fields {
		last[name] = values[len(values)-1]
	}
	return last
}
