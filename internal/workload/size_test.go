package workload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func firstSize(t *testing.T, row string, tr *Trace) Size {
	w, err := open(save(t, "rows.jsonl", strings.ReplaceAll(row, "TEXT", strings.Repeat("word", 400))), tr)
	require.NoError(t, err, row)
	defer w.Close()
	source := sourceOf(w)
	defer source.Close()
	item, err := source.Next()
	require.NoError(t, err)
	return source.Sizes(item)[0]
}

func TestAllThatTheModelReadsCountsTowardsAPrompt(t *testing.T) {
	const call = `{"id": "1", "type": "function", "function": {"name": "f", "arguments": "TEXT"}}`
	image := `{"type": "image_url", "image_url": {"url": "data:image/png;base64,` + strings.Repeat("AAAA", 900) + `"}}`
	for _, row := range []string{
		`{"prompt": "TEXT"}`,
		`{"messages": [{"role": "user", "content": [{"type": "text", "text": "TEXT"}]}]}`,
		`{"messages": [{"role": "user", "content": [` + image + `, {"type": "text", "text": "TEXT"}]}]}`,
		`{"messages": [{"role": "assistant", "content": "", "tool_calls": [` + call + `]},` +
			`{"role": "tool", "content": "ok"}]}`,
		`{"prompt": "Hi", "tools": [{"type": "function", "function": {"name": "f", "description": "TEXT"}}]}`,
	} {
		size := firstSize(t, row, nil)
		assert.InDelta(t, 415, size.Prompt, 15, row)
		assert.True(t, size.Guessed, row)
	}
}

func TestALogsOwnCountOfAPromptIsUsed(t *testing.T) {
	const log = `{"time": "2026-01-05T10:00:00Z",` +
		`"response": {"usage": {"prompt_tokens": 250, "completion_tokens": 9}},` +
		`"request": {"messages": [{"role": "system", "content": "TEXT"}, {"role": "user", "content": "Hi"}]}}`
	for _, tr := range []*Trace{nil, trace()} {
		size := firstSize(t, log, tr)
		assert.Equal(t, []any{250, 9, false}, []any{size.Prompt, size.Output, size.Guessed})
		assert.LessOrEqual(t, size.Shared, size.Prompt)
	}
}
