package quality

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/loadtest/loadtest/internal/workload/schema"
	"github.com/loadtest/loadtest/pkg/client"
)

// offered is a tool in any API's form.
type offered struct {
	Name        string
	Parameters  json.RawMessage
	InputSchema json.RawMessage `json:"input_schema"`
	Function    *offered
}

// toolSchemas are compiled once. One that cannot be is nil, and allows any object.
type toolSchemas map[string]*schema.Validator

// fit reports whether each call names a tool that the request offers, with arguments that fit its schema.
// The tools are read from the body, since a row of a file or --extra-body may have put them there.
func (s *toolSchemas) fit(calls []client.ToolCall, request []byte) bool {
	var body struct{ Tools []offered }
	_ = json.Unmarshal(request, &body) // a field of another type is left empty
	for _, call := range calls {
		arguments := bytes.TrimSpace(call.Arguments)
		if call.Name == "" && len(arguments) == 0 { // it is what is left of a block of text
			continue
		}
		i := slices.IndexFunc(body.Tools, func(t offered) bool { return cmp.Or(t.Function, &t).Name == call.Name })
		if i < 0 {
			return false
		}
		tool := cmp.Or(body.Tools[i].Function, &body.Tools[i])
		if !s.allows(cmp.Or(string(tool.Parameters), string(tool.InputSchema)), cmp.Or(string(arguments), "{}")) {
			return false
		}
	}
	return true
}

func (s *toolSchemas) allows(text, arguments string) bool {
	const most = 1024 // each row of a file may bring its own
	if *s == nil || len(*s) >= most {
		*s = toolSchemas{}
	}
	validator, known := (*s)[text]
	if !known {
		if compiled, err := schema.Compile([]byte(text)); err == nil {
			validator = compiled
		}
		(*s)[text] = validator
	}
	if validator == nil {
		return arguments[0] == '{' && json.Valid([]byte(arguments))
	}
	err := validator.Check(arguments)
	return err == nil || errors.Is(err, schema.ErrTooCostly)
}
