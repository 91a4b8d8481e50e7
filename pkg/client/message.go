package client

import (
	"encoding/base64"
	"encoding/json"
)

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
	// Images are PNG files, which go before the text.
	Images [][]byte `json:"-"`
	// ToolCalls are those that an assistant's message made.
	ToolCalls []ToolCall `json:"-"`
	// ResultOf is the call that a message with the role "tool" answers.
	ResultOf *ToolCall `json:"-"`
	// Whole, if set, is sent as it is, in place of all the above.
	Whole map[string]any `json:"-"`
}

// Tool is a function that the model may call.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Parameters is the JSON schema of its arguments.
	Parameters json.RawMessage `json:"parameters"`
	Strict     bool            `json:"strict,omitempty"`
}

// ToolCall is a model's call of a tool. One from a reply to a request with [Request.KeepText] also holds the reasoning
// and signatures that came with it, which are sent back with it in [Message.ToolCalls].
type ToolCall struct {
	ID, Name string
	// Arguments is a JSON object.
	Arguments json.RawMessage

	attached *attached
}

// Schema holds a reply to a JSON schema.
type Schema struct {
	Name   string          `json:"name"`
	Schema json.RawMessage `json:"schema"`
	Strict bool            `json:"strict,omitempty"`
}

// wire lists the messages of a body. rich gives the API's own form of one that has more than text.
func wire(messages []Message, rich func(*Message) []any) []any {
	list := make([]any, 0, len(messages))
	for i := range messages {
		switch m := &messages[i]; {
		case m.Whole != nil:
			list = append(list, m.Whole)
		case m.Images != nil || m.ToolCalls != nil || m.ResultOf != nil:
			list = append(list, rich(m)...)
		default:
			list = append(list, m)
		}
	}
	return list
}

func dataURL(png []byte) string {
	return string(base64.StdEncoding.AppendEncode([]byte("data:image/png;base64,"), png))
}

func each[T any](items []T, form func(T) any) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = form(item)
	}
	return list
}
