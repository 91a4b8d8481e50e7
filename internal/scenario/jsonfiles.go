package scenario

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/internal/workload/schema"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file reads the JSON that flags name: a schema, tools and an extra body.

func isInline(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}

// readJSON takes the name of a file, or the JSON itself. Its errors never quote a file's text, which may hold a secret.
func readJSON(value string) (json.RawMessage, error) {
	name, data := "that", []byte(value)
	if !isInline(value) {
		var err error
		data, err = readSmall(value)
		if err != nil {
			return nil, err
		}
		name = value
	}
	var whole json.RawMessage
	if syntax, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &whole)); broken {
		line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
		return nil, fmt.Errorf("%s is not valid JSON at line %d; "+
			"look there for a missing quote or bracket, or a comma too many", name, line)
	}
	return whole, nil
}

// extraBody makes a flag that takes JSON, or @ and the name of a file.
func extraBody(to *string) *value {
	return &value{"value", "", func(text string) error {
		*to = text
		path, isFile := strings.CutPrefix(text, "@")
		if !isFile {
			return nil
		}
		data, err := readJSON(path)
		*to = string(data)
		return err
	}}
}

// setSchema takes a bare schema, or one wrapped as in OpenAI's response_format.
func (c *Class) setSchema(value string) error {
	data, err := readJSON(value)
	if err != nil {
		return err
	}
	var wrapped struct {
		client.Schema
		Inner  *client.Schema  `json:"json_schema"`
		Fields json.RawMessage `json:"properties"`
	}
	_ = json.Unmarshal(data, &wrapped) // what does not fit is no wrapper
	found := *cmp.Or(wrapped.Inner, &wrapped.Schema)
	if !bytes.HasPrefix(found.Schema, []byte("{")) || wrapped.Fields != nil {
		found = client.Schema{Schema: data}
	}
	found.Name = cmp.Or(found.Name, "reply")
	c.Schema = &found
	c.Validator, err = schema.Compile(found.Schema)
	return err
}

// toolSpec is a tool as any of the APIs, or an MCP server, declares it.
type toolSpec struct {
	client.Tool
	Function  *toolSpec
	Anthropic json.RawMessage `json:"input_schema"`
	MCP       json.RawMessage `json:"inputSchema"`
}

// readTools takes a list of tools, an object with such a list under "tools", or a lone tool.
func readTools(value string) (tools []client.Tool, _ error) {
	data, err := readJSON(value)
	if err != nil {
		return nil, err
	}
	var holder struct{ Tools json.RawMessage }
	if json.Unmarshal(data, &holder) == nil {
		data = slices.Concat([]byte("["), data, []byte("]"))
		if holder.Tools != nil {
			data = holder.Tools
		}
	}
	const example = `try [{"name": "search", "parameters": {"type": "object"}}]`
	var specs []toolSpec
	if json.Unmarshal(data, &specs) != nil || len(specs) == 0 {
		return nil, errors.New("that is no list of tools; " + example)
	}
	var names []string
	for i, outer := range specs {
		spec := cmp.Or(outer.Function, &outer)
		if spec.Name == "" {
			return nil, fmt.Errorf("tool %d has no name, and only functions can be offered; %s", i+1, example)
		}
		for _, schema := range []json.RawMessage{
			spec.Anthropic, spec.MCP, json.RawMessage(`{"type":"object","properties":{}}`),
		} {
			if !bytes.HasPrefix(spec.Parameters, []byte("{")) {
				spec.Parameters = schema
			}
		}
		tools, names = append(tools, spec.Tool), append(names, spec.Name)
	}
	valid := workload.ValidToolNames(names)
	for i, name := range names {
		tools[i].Name = cmp.Or(valid[name], name)
	}
	return tools, nil
}
