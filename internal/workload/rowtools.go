package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload/rows"
)

// toolList writes a row's tools in OpenAI's form. It also takes them as text, as one tool alone, and as bare
// functions. changed is false if they were in that form already. ok is false if the field holds something else.
func toolList(f rows.Field) (tools json.RawMessage, changed, ok bool) {
	items, isList := f.List()
	if !isList {
		items = []rows.Value{f.Value}
	}
	changed = f.JSON()[0] != '['
	var list [][]byte
	for _, item := range items {
		tool, ok := item.Object()
		kind, _ := tool.Get("type")
		switch isFunction := kind.String() == "" || kind.String() == "function"; {
		case !ok:
			return nil, false, false
		case tool.Has("function"):
			list = append(list, wrappedTool(tool))
		case isFunction && tool.Has("name"):
			list = append(list, fmt.Appendf(nil, `{"type":"function","function":%s}`, rowFunction(tool)))
			changed = true
		case kind.String() != "": // one that the server provides
			list = append(list, item.Unquoted().JSON())
		default:
			return nil, false, false
		}
	}
	if len(list) == 0 {
		return nil, false, true
	}
	return joinJSON("[]", list), changed, true
}

func wrappedTool(tool rows.Row) []byte {
	var members [][]byte
	if !tool.Has("type") {
		members = append(members, []byte(`"type":"function"`))
	}
	for _, f := range tool {
		value := []byte(f.JSON())
		if function, ok := f.Object(); ok && f.Key == "function" {
			value = rowFunction(function)
		}
		members = append(members, jsonMember(strings.ToLower(f.Name), value))
	}
	return joinJSON("{}", members)
}

func joinJSON(brackets string, items [][]byte) []byte {
	return slices.Concat([]byte(brackets[:1]), bytes.Join(items, []byte(",")), []byte(brackets[1:]))
}

func jsonMember(name string, value []byte) []byte {
	quoted, _ := json.Marshal(name) // a string cannot fail
	return slices.Concat(quoted, []byte(":"), value)
}

// rowFunction keeps the order of members, in which they reach the model.
func rowFunction(function rows.Row) []byte {
	var members [][]byte
	for _, f := range function {
		switch f.Key {
		case "type":
		case "parameters", "inputschema":
			members = append(members, jsonMember("parameters", parameterSchema(f.Unquoted())))
		case "name", "description", "strict":
			members = append(members, jsonMember(f.Key, f.JSON()))
		default:
			members = append(members, jsonMember(f.Name, f.JSON()))
		}
	}
	return joinJSON("{}", members)
}

// parameterSchema also takes the parameters by name, without a schema around them.
func parameterSchema(v rows.Value) []byte {
	members, _ := v.Object()
	isParameter := func(f rows.Field) bool {
		schema, _ := f.Object()
		return f.Key != "properties" && schema.Has("type", "description")
	}
	if len(members) > 0 && !slices.ContainsFunc(members, func(f rows.Field) bool { return !isParameter(f) }) {
		return slices.Concat([]byte(`{"type":"object","properties":`), eachSchema(members), []byte("}"))
	}
	return plainSchema(v)
}

// schemaTypes gives JSON Schema's name for the types of Python and Java, which BFCL and others write.
var schemaTypes = map[string]string{
	"dict": "object", "hashmap": "object", "list": "array", "tuple": "array", "arraylist": "array",
	"str": "string", "char": "string",
	"int": "integer", "long": "integer", "float": "number", "double": "number", "bool": "boolean",
	"object": "object", "array": "array", "string": "string",
	"integer": "integer", "number": "number", "boolean": "boolean",
}

// plainSchema rewrites the types in a schema, and nothing that only looks like one, such as a default.
func plainSchema(v rows.Value) []byte {
	if items, ok := v.List(); ok {
		list := make([][]byte, len(items))
		for i, item := range items {
			list[i] = plainSchema(item)
		}
		return joinJSON("[]", list)
	}
	schema, ok := v.Object()
	if !ok {
		return v.JSON()
	}
	var members [][]byte
	for _, f := range schema {
		value := []byte(f.JSON())
		switch f.Name {
		case "type":
			name := strings.ToLower(f.String())
			if name == "any" {
				continue
			} else if plain, ok := schemaTypes[name]; ok {
				value = []byte(`"` + plain + `"`)
			}
		case "properties", "$defs", "definitions":
			if named, ok := f.Object(); ok {
				value = eachSchema(named)
			}
		case "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf":
			value = plainSchema(f.Value)
		}
		members = append(members, jsonMember(f.Name, value))
	}
	return joinJSON("{}", members)
}

func eachSchema(named rows.Row) []byte {
	members := make([][]byte, len(named))
	for i, f := range named {
		members[i] = jsonMember(f.Name, plainSchema(f.Value))
	}
	return joinJSON("{}", members)
}
