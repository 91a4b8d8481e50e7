package client

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPiecesOfToolCallsAreJoined(t *testing.T) {
	t.Parallel()
	chat := func(calls ...string) (events string) {
		for _, call := range calls {
			events += `{"choices":[{"delta":{"tool_calls":[` + call + "]}}]}\n"
		}
		return events
	}
	two := []ToolCall{{"a", "f", []byte(`{"x":1}`)}, {"b", "g", []byte(`{}`)}}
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
		assert.Equal(t, two, toolCalls(data), name)
	}
}
