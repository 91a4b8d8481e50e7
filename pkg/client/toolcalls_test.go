package client

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPiecesOfToolCallsAreJoined(t *testing.T) {
	t.Parallel()
	chat := func(calls ...string) (events string) {
		for _, call := range calls {
			events += `{"choices":[{"delta":{"tool_calls":[` + call + "]}}]}\n"
		}
		return events
	}
	two := []ToolCall{{ID: "a", Name: "f", Arguments: []byte(`{"x":1}`)}, {ID: "b", Name: "g", Arguments: []byte(`{}`)}}
	for name, events := range map[string]string{
		"interleaved": chat(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\""}}`,
			`{"index":1,"id":"b","function":{"name":"g"}}`,
			`{"index":0,"function":{"arguments":":1}"}}`),
		"one index for both": chat(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":1}"}}`,
			`{"index":0,"id":"b","function":{"name":"g","arguments":"{}"}}`),
		"the name repeated": chat(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\""}}`,
			`{"index":0,"id":"a","function":{"name":"f","arguments":":1}"}}`,
			`{"index":1,"id":"b","function":{"name":"g","arguments":"{\"cut sho"}}`),
		"the id first": chat(`{"index":0,"id":"a"}`, `{"index":0,"function":{"name":"f","arguments":"{\"x\":1}"}}`,
			`{"index":1,"id":"b","function":{"name":"g"}}`),
		"objects": `{"message":{"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"x":1}}},{"id":"b",` +
			`"function":{"name":"g","arguments":{}}}]}}`,
	} {
		var data [][]byte
		for line := range strings.Lines(events) {
			data = append(data, []byte(line))
		}
		assert.Equal(t, two, joinCalls(data).result(), name)
	}
}

func TestWhatCameWithACallGoesBackWithIt(t *testing.T) {
	t.Parallel()
	const (
		call      = `"id":"a","type":"function","function":{"name":"f","arguments":"{}"}`
		signed    = `"tool_calls":[{` + call + `,"extra_content":{"google":{"thought_signature":"c2ln"}}}]`
		use       = `{"type":"tool_use","id":"a","name":"f","input":{}}`
		thinking  = `{"type":"thinking","thinking":"I will","signature":"c2ln"}`
		redacted  = `{"type":"redacted_thinking","data":"x"}`
		blocks    = `[` + thinking + `,` + redacted + `,{"type":"text","text":"Hm"},` + use + `]`
		reasoning = `{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"x"}`
		said      = `{"type":"message","id":"m","role":"assistant","content":[{"type":"output_text","text":"Hm"}]}`
		item      = `{"type":"function_call","id":"fc","call_id":"a","name":"f","arguments":"{}"}`
		items     = `[` + reasoning + `,` + said + `,` + item + `]`
		native    = `"tool_calls":[{"id":"a","function":{"name":"f","arguments":{}}}]`
	)
	delta := func(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }
	const finish = `{"choices":[{"finish_reason":"tool_calls"}]}`
	for name, c := range map[string]struct {
		api    API
		events []string // a single one is a whole reply
		want   string
	}{
		"chat": {Chat, []string{
			delta(`"reasoning_content":"I "`), delta(`"reasoning_content":"will"`), delta(signed), finish,
		}, `[{"role":"assistant","content":"","reasoning_content":"I will",` + signed + `}]`},
		"chat, whole": {Chat, []string{
			`{"choices":[{"finish_reason":"stop","message":{"reasoning":"I will",` + signed + `}}]}`,
		}, `[{"role":"assistant","content":"","reasoning":"I will",` + signed + `}]`},
		"OpenRouter": {Chat, []string{
			delta(`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"I "}]`),
			delta(`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"will"}]`),
			delta(`"reasoning_details":[{"type":"reasoning.text","index":0,"signature":"c2ln"}]`),
			delta(`"reasoning_details":[{"type":"reasoning.encrypted","data":"x"}]`),
			delta(`"tool_calls":[{` + call + `}]`), finish,
		}, `[{"role":"assistant","content":"","tool_calls":[{` + call + `}],"reasoning_details":[` +
			`{"type":"reasoning.text","index":0,"text":"I will","signature":"c2ln"},` +
			`{"type":"reasoning.encrypted","data":"x"}]}]`},
		"Ollama": {Ollama, []string{
			`{"message":{"thinking":"I "}}`, `{"message":{"thinking":"will"}}`,
			`{"message":{` + native + `},"done":true}`,
		}, `[{"role":"assistant","content":"","thinking":"I will",` + native + `}]`},
		"Anthropic": {Anthropic, []string{
			`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"I "}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"will"}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"c2ln"}}`,
			`{"type":"content_block_start","index":1,"content_block":` + redacted + `}`,
			`{"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"Hm"}}`,
			`{"type":"content_block_start","index":3,"content_block":` + use + `}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`,
		}, `[{"role":"assistant","content":` + blocks + `}]`},
		"Anthropic, whole": {Anthropic, []string{`{"stop_reason":"tool_use","content":` + blocks + `}`},
			`[{"role":"assistant","content":` + blocks + `}]`},
		"Responses": {Responses, []string{
			`{"type":"response.output_item.added","output_index":0,"item":{"type":"reasoning","id":"rs"}}`,
			`{"type":"response.output_item.done","output_index":0,"item":` + reasoning + `}`,
			`{"type":"response.output_text.delta","output_index":1,"delta":"Hm"}`,
			`{"type":"response.output_item.done","output_index":1,"item":` + said + `}`,
			`{"type":"response.output_item.added","output_index":2,"item":` + item + `}`,
			`{"type":"response.output_item.done","output_index":2,"item":` + item + `}`,
			`{"type":"response.completed"}`,
		}, items},
		"Responses, whole": {Responses, []string{`{"output":` + items + `}`}, items},
	} {
		kind := c.api.Kind()
		s := newStream(kind, &Payload{hasTools: true, keepText: true})
		if len(c.events) == 1 {
			require.NoError(t, s.applyWhole([]byte(c.events[0]), nil), name)
		} else {
			for _, event := range c.events {
				require.NoError(t, s.handle([]byte(event)), name)
			}
		}
		s.finish(t.Context(), nil)
		reply := Message{Role: "assistant", Content: s.Text, ToolCalls: s.ToolCalls}
		body := kind.build(Request{Messages: []Message{reply}}, &Options{})
		assert.JSONEq(t, c.want, string(encoded(cmp.Or(body["messages"], body["input"]))), name)
	}
}
