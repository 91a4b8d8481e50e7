package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// script is what a reply says: words, JSON that fits a schema, or a tool call.
type script struct {
	// pieces are the tokens of the JSON. White space follows them, so that the reply has the length asked for.
	pieces       []string
	tool, callID string
	// topic, if set, is the first word. asked says that the prompt is a question about it.
	topic  string
	asked  bool
	damage damage
}

func (s *script) token(i int) string {
	switch {
	case s.damage == garbled:
		return "\ufffd!"
	case s.damage == looping:
		return words[1]
	case s.pieces == nil && i == 0 && s.topic != "":
		return " " + s.topic
	case s.pieces == nil:
		return word(i)
	case i < len(s.pieces):
		return s.pieces[i]
	}
	return " "
}

// tool has the fields of every API's declaration.
type tool struct {
	Name        string
	Parameters  any
	InputSchema any `json:"input_schema"`
	Function    *tool
}

// script calls the tools in turn, whenever there are any and the request allows it.
func (r *request) script() (s script) {
	last := r.Prompt
	if messages := append(r.Messages, r.Input...); len(messages) > 0 {
		last = tokensOf("", messages[len(messages)-1])
	}
	if s.topic, s.asked = topicOf(last); s.asked {
		return s
	}
	schema := firstOf(r.ResponseFormat.JSONSchema.Schema, r.Text.Format.Schema, r.OutputConfig.Format.Schema)
	if format, isSchema := r.Format.(object); isSchema {
		schema = format
	}
	turn := len(r.Messages) + len(r.Input)
	if len(r.Tools) > 0 && r.ToolChoice != "none" {
		declared := &r.Tools[turn%len(r.Tools)]
		declared = cmp.Or(declared.Function, declared)
		s.tool, s.callID = declared.Name, fmt.Sprintf("call%05d", turn)
		schema = firstOf(declared.Parameters, declared.InputSchema, object{"type": "object"})
	}
	if schema == nil {
		return s
	}
	text, _ := json.Marshal(example(schema, schema, 0)) // it is plain data
	const perToken = 4
	for piece := range slices.Chunk([]rune(string(text)), perToken) {
		s.pieces = append(s.pieces, string(piece))
	}
	return s
}

func firstOf(values ...any) any {
	for _, v := range values {
		if v != nil {
			return v
		}
	}
	return nil
}

// example makes a small value that fits a schema. It knows the common keywords, but not pattern or format.
func example(schema, root any, depth int) any {
	s, _ := schema.(object)
	const deepest, longest = 8, 64
	if depth > deepest {
		return nil
	}
	least := func(keyword string) float64 {
		n, _ := s[keyword].(float64)
		return n
	}
	if path, isRef := s["$ref"].(string); isRef {
		target := root
		for _, step := range strings.Split(path, "/")[1:] {
			fields, _ := target.(object)
			target = fields[step]
		}
		return example(target, root, depth+1)
	}
	if value, isConst := s["const"]; isConst {
		return value
	}
	values, _ := s["enum"].([]any)
	if len(values) > 0 {
		return values[0]
	}
	choices, _ := firstOf(s["anyOf"], s["oneOf"], s["allOf"]).([]any)
	if len(choices) > 0 {
		return example(choices[0], root, depth+1)
	}
	kind := s["type"]
	kinds, _ := kind.([]any)
	if len(kinds) > 0 {
		kind = kinds[0]
	}
	switch kind {
	case "string":
		return strings.Repeat("a", int(min(max(1, least("minLength")), longest)))
	case "integer", "number":
		if _, isOpen := s["exclusiveMinimum"]; isOpen {
			return firstOf(s["maximum"], least("exclusiveMinimum")+1)
		}
		return firstOf(s["minimum"], s["maximum"], 0)
	case "boolean":
		return true
	case "null":
		return nil
	case "array":
		items := []any{}
		for range min(int(least("minItems")), longest>>depth) {
			items = append(items, example(s["items"], root, depth+1))
		}
		return items
	}
	fields := object{}
	properties, _ := s["properties"].(object)
	required, _ := s["required"].([]any)
	for _, name := range required {
		fields[fmt.Sprint(name)] = example(properties[fmt.Sprint(name)], root, depth+1)
	}
	return fields
}
