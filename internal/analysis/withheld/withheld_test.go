package withheld

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/testnet"
	"github.com/loadtest/loadtest/pkg/client"
)

const ms = time.Millisecond

// receive gets a reply made of steps: a duration is a pause, a string is an event, and bytes go as they are.
func receive(t testing.TB, api client.API, steps []any) client.Result {
	dial := testnet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for _, step := range steps {
			switch step := step.(type) {
			case time.Duration:
				time.Sleep(step)
			case string:
				_, _ = fmt.Fprintf(w, "data: %s\n\n", step)
			case []byte:
				_, _ = w.Write(step)
			}
			_ = http.NewResponseController(w).Flush()
		}
	}))
	c, err := client.New(client.Options{URL: testnet.URL, API: api, Dial: dial, NoReuse: true})
	require.NoError(t, err)
	payload, err := c.Prepare(client.Request{MaxTokens: 256})
	require.NoError(t, err)
	return c.Do(t.Context(), payload)
}

func delta(field, text string) string {
	return fmt.Sprintf(`{"choices":[{"delta":{%q:%q}}]}`, field, text)
}

// words sends a token after each pause.
func words(n int, pause time.Duration) []any {
	return slices.Repeat([]any{pause, delta("content", " word")}, n)
}

// end is the finish reason and the counts.
func end(tokens, reasoning int) []any {
	const usage = `{"usage":{"completion_tokens":%d,"completion_tokens_details":{"reasoning_tokens":%d}}}`
	return []any{`{"choices":[{"finish_reason":"stop"}]}`, fmt.Sprintf(usage, tokens, reasoning)}
}

func TestHiddenReasoning(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		api   client.API
		steps []any
		want  int
	}{
		"it was counted":  {"", slices.Concat(words(1, 0), end(50, 40)), 40},
		"it came as text": {"", slices.Concat(words(50, 0), end(50, 40)), 0},
		"it was streamed": {"", append([]any{delta("reasoning", "hm")}, end(50, 40)...), 0},
		"it was summarised": {client.Responses, []any{
			`{"delta":"hm","type":"response.reasoning_summary_text.delta"}`,
			`{"type":"response.incomplete","response":{"usage":` +
				`{"output_tokens":50,"output_tokens_details":{"reasoning_tokens":40}}}}`,
		}, -1},
		"it was signed": {client.Anthropic, []any{
			`{"type":"content_block_delta","delta":{"type":"signature_delta","signature":"abc"}}`,
			`{"type":"message_stop"}`,
		}, -1},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := receive(t, c.api, c.steps)
			assert.Equal(t, c.want, Find(&r).Hidden, name)
		})
	}
}

func TestNoCapturedServerHidesReasoning(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("../../../pkg/client/testdata/*/*.txt")
	require.NotEmpty(t, files)
	apis := map[string]client.API{"api": client.Ollama, "messages": client.Anthropic, "responses": client.Responses}
	for _, file := range files {
		capture, err := os.ReadFile(file)
		require.NoError(t, err)
		_, body, _ := bytes.Cut(capture, []byte("\n\n"))
		prefix, _, _ := strings.Cut(filepath.Base(file), "_")
		synctest.Test(t, func(t *testing.T) {
			r := receive(t, apis[prefix], []any{body})
			assert.Equal(t, strings.Contains(file, "reasoning"), r.Reasoned, file)
			assert.Zero(t, Find(&r).Hidden, file)
		})
	}
}

// Each server here makes 50 tokens, one every 10 ms, so any stretch must give that ITL and end at 500 ms.
func TestTheStretchGivesTheTrueITLOrNone(t *testing.T) {
	t.Parallel()
	const step = 10 * ms
	silent := func(tokens time.Duration) []any { return []any{tokens * step} }
	block := []any{20 * step, delta("content", strings.Repeat(" word", 20))}
	call := slices.Repeat([]any{step, `{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"a"}}]}}]}`}, 30)
	opening := []any{step, delta("role", "assistant")}
	var counted []any
	for made := 5; made <= 50; made += 5 {
		counted = append(counted, 5*step, fmt.Sprintf(`{"choices":[{"text":"a"}],"usage":{"completion_tokens":%d}}`, made))
	}
	for name, c := range map[string]struct {
		steps  []any
		how    string
		tokens int
	}{
		"a token in each chunk":  {slices.Concat(words(50, step), end(50, 0)), "", 49},
		"a late finish reason":   {slices.Concat(words(50, step), silent(300), end(50, 0)), "", 49},
		"tokens without text":    {slices.Concat(words(30, step), silent(20), end(50, 0)), "", 49},
		"a count on each chunk":  {slices.Concat(counted, end(50, 0)), "", 45},
		"hidden reasoning":       {slices.Concat(silent(40), words(10, step), end(50, 40)), Reasoning, 9},
		"the same, not counted":  {slices.Concat(silent(40), words(10, step), end(50, 0)), Unseen, 0},
		"a block first":          {slices.Concat(block, words(30, step), end(50, 0)), Blocks, 30},
		"a burst first":          {slices.Concat(silent(20), words(20, 0), words(30, step), end(50, 0)), Blocks, 30},
		"all at once":            {slices.Concat(silent(50), words(50, 0), end(50, 0)), Buffered, 0},
		"a call's opening":       {slices.Concat(silent(20), call, end(50, 0)), ToolCall, 0},
		"the same, with a start": {slices.Concat(opening, silent(19), call, end(50, 0)), ToolCall, 49},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := receive(t, client.Chat, c.steps)
			got := Find(&r)
			assert.Equal(t, c.how, got.How, name)
			assert.Equal(t, c.tokens, got.Tokens, name)
			assert.Equal(t, 50*step, got.Last.Sub(r.Sent), name)
			if got.Tokens > 0 {
				assert.Equal(t, step, got.Last.Sub(got.From)/time.Duration(got.Tokens), name)
			}
		})
	}
}

func BenchmarkAReplyOf128Tokens(b *testing.B) {
	r := receive(b, client.Chat, slices.Concat(words(128, 0), end(128, 0)))
	b.ReportAllocs()
	for b.Loop() {
		Find(&r)
	}
}
