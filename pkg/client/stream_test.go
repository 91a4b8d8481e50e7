package client

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type capture struct {
	api    API
	status int
	body   []byte
}

func load(t testing.TB, name string) capture {
	data, err := os.ReadFile(filepath.Join("testdata", name+".txt"))
	require.NoError(t, err)
	head, body, _ := bytes.Cut(data, []byte("\n\n"))
	c := capture{api: Chat, body: body}
	c.status, err = strconv.Atoi(strings.Fields(string(head))[1])
	require.NoError(t, err)
	for prefix, api := range map[string]API{
		"api_": Ollama, "completions": Completions, "messages": Anthropic, "responses": Responses,
	} {
		if strings.HasPrefix(filepath.Base(name), prefix) {
			c.api = api
		}
	}
	return c
}

// replay parses a body that arrives in the given pieces.
func replay(api API, pieces ...[]byte) Result {
	readers := make([]io.Reader, len(pieces))
	for i, p := range pieces {
		readers[i] = bytes.NewReader(p)
	}
	return replayFrom(api, io.MultiReader(readers...))
}

func replayFrom(api API, body io.Reader) Result {
	s := newStream(api.Kind(), &Payload{maxTokens: 256, keepText: true})
	s.finish(context.Background(), s.read(body, nil, func() *time.Timer { return time.NewTimer(time.Hour) }))
	return s.Result
}

// seen is a result without its times. A count of -1 was not sent.
type seen struct {
	chunks, prompt, output, cached int
	end                            string // the finish reason, or the error
}

func see(r Result) seen {
	or := func(n *int) int {
		if n == nil {
			return -1
		}
		return *n
	}
	s := seen{r.Chunks, or(r.Usage.Prompt), or(r.Usage.Output), or(r.Usage.Cached), r.Finish}
	if r.Err != nil {
		s.end = r.Err.Error()
	}
	return s
}

const truncated = "truncated: the stream ended without a finish reason"

var captures = map[string]seen{
	"llama-server/chat_cache_repeat":    {2, 73, 2, 72, "length"},
	"llama-server/chat_loading":         {0, -1, -1, -1, "http_503: Loading model"},
	"llama-server/chat_max_tokens_1":    {1, 16, 1, 15, "length"},
	"llama-server/chat_midstream_error": {7, -1, -1, -1, "error_event: Context size has been exceeded."},
	"llama-server/chat_multibyte":       {3, 16, 7, 0, "stop"},
	"llama-server/chat_over_context_stream": {0, -1, -1, -1,
		"http_400: request (311 tokens) exceeds the available context size (256 tokens), try increasing it"},
	"llama-server/chat_reasoning":           {5, 16, 8, 0, "stop"},
	"llama-server/chat_reasoning_only":      {2, 16, 3, 15, "length"},
	"llama-server/chat_return_progress":     {2, 132, 2, 4, "length"},
	"llama-server/chat_stream":              {8, 16, 8, 9, "length"},
	"llama-server/chat_stream_usage":        {8, 16, 8, 15, "length"},
	"llama-server/chat_timings_per_token":   {3, 16, 3, 15, "length"},
	"llama-server/chat_tool_call":           {4, 214, 9, 0, "tool_calls"},
	"llama-server/completions_stream":       {8, 3, 8, 1, "length"},
	"llama-server/eos_baseline":             {0, 16, 1, 0, "stop"},
	"llama-server/messages_cache_repeat":    {2, 73, 2, 72, "max_tokens"},
	"llama-server/messages_midstream_error": {7, 122, -1, 0, "error_event: Context size has been exceeded."},
	"llama-server/messages_reasoning":       {5, 16, 8, 15, "end_turn"},
	"llama-server/messages_stream":          {8, 16, 8, 15, "max_tokens"},
	"llama-server/messages_tool_call":       {5, 214, 9, 213, "tool_use"},
	"llama-server/responses_reasoning":      {5, 16, 8, 15, "completed"},
	"llama-server/responses_stream":         {8, 16, 8, 15, "completed"},
	"ollama/api_chat_cold":                  {8, 16, 8, -1, "length"},
	"ollama/api_chat_midstream_error": {5, -1, -1, -1,
		"error_event: an error was encountered while running the model: unexpected EOF"},
	"ollama/api_chat_num_predict_1": {1, 16, 1, -1, "length"},
	"ollama/api_chat_over_context":  {8, 256, 8, -1, "length"},
	"ollama/api_chat_queue_full": {0, -1, -1, -1,
		"http_503: server busy, please try again.  maximum pending requests exceeded"},
	"ollama/api_chat_reasoning":       {5, 16, 8, -1, "stop"},
	"ollama/api_chat_repeated_token":  {31, -1, -1, -1, truncated},
	"ollama/api_chat_tool_call":       {1, 186, 9, -1, "stop"},
	"ollama/api_chat_unknown_model":   {0, -1, -1, -1, "http_404: model 'no-such-model' not found"},
	"ollama/chat_midstream_error":     {7, -1, -1, -1, truncated},
	"ollama/chat_multibyte":           {3, 16, 7, -1, "stop"},
	"ollama/chat_reasoning":           {5, 16, 8, -1, "stop"},
	"ollama/chat_repeated_token":      {31, -1, -1, -1, truncated},
	"ollama/chat_stream":              {8, -1, -1, -1, "length"},
	"ollama/chat_stream_usage":        {8, 16, 8, -1, "length"},
	"ollama/chat_tool_call":           {1, 186, 9, -1, "tool_calls"},
	"ollama/completions_stream_usage": {8, 16, 8, -1, "length"},
	"ollama/eos_baseline":             {0, 16, 1, -1, "stop"},
	"ollama/messages_midstream_error": {6, 3, -1, -1, truncated},
	"ollama/messages_reasoning":       {5, 16, 8, -1, "end_turn"},
	"ollama/messages_stream":          {8, 16, 8, -1, "max_tokens"},
	"ollama/messages_tool_call":       {2, 186, 9, -1, "tool_use"},
	"ollama/messages_unknown_model":   {0, -1, -1, -1, "http_404: model 'no-such-model' not found"},
	"ollama/responses_reasoning":      {5, 16, 8, 0, "completed"},
	"ollama/responses_stream":         {8, 16, 8, 0, "completed"},
}

func TestCaptures(t *testing.T) {
	t.Parallel()
	for name, want := range captures {
		c := load(t, name)
		got := replay(c.api, c.body)
		if c.status != http.StatusOK {
			got = Result{
				Err: statusError(&http.Response{StatusCode: c.status, Body: io.NopCloser(bytes.NewReader(c.body))}),
			}
		}
		assert.Equal(t, want, see(got), name)
		assert.Equal(t, strings.Contains(name, "reasoning"), got.Reasoned, name)
	}
}

func TestServerTimes(t *testing.T) {
	t.Parallel()
	assert.Equal(t, ServerTimes{Load: 425042388, Prefill: 5401230, Decode: 13962746, Total: 447487280},
		replay(Ollama, load(t, "ollama/api_chat_cold").body).Server)
	llama := replay(Chat, load(t, "llama-server/chat_stream_usage").body).Server
	assert.InDelta(t, 3.969e6, llama.Prefill, 1)
	assert.InDelta(t, 28.616e6, llama.Decode, 1)
}

func TestAStreamCutAtEveryByteReadsTheSame(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(1, 1))
	for name, want := range captures {
		c := load(t, name)
		if c.status != http.StatusOK || len(c.body) > 4000 {
			continue
		}
		text := replay(c.api, c.body).Text
		for i := range c.body {
			j := i + rng.IntN(len(c.body)-i)
			got := replay(c.api, c.body[:i], c.body[i:j], c.body[j:])
			if see(got) != want || got.Text != text {
				t.Fatalf("%s cut at %d and %d: %+v %q", name, i, j, see(got), got.Text)
			}
		}
	}
}

func TestAStreamThatEndsEarlyFails(t *testing.T) {
	t.Parallel()
	for name, marker := range map[string]string{
		"llama-server/chat_stream_usage": `"length"`, "ollama/api_chat_cold": `"done":true`,
	} {
		c := load(t, name)
		for i := range bytes.Index(c.body, []byte(marker)) {
			require.NotNil(t, replay(c.api, c.body[:i]).Err, "%s ending at %d", name, i)
		}
	}
}

func text(s string) string { return `data: {"choices":[{"delta":{"content":"` + s + `"}}]}` + "\n\n" }

const (
	finish = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	done   = "data: [DONE]\n\n"
)

func TestTextIsByteExact(t *testing.T) {
	t.Parallel()
	body := []byte(text("日本") + text(`\u8a9e \"q\"\n`) + text(" ") + text("😀") + finish)
	for i := range body {
		got := replay(Chat, body[:i], body[i:])
		require.Equal(t, "日本語 \"q\"\n 😀", got.Text)
		require.Equal(t, 4, got.Chunks, "white space is output")
	}
}

var five = strings.Repeat(text("a"), 5)

var framings = map[string]struct {
	body   string
	chunks int
	end    string
}{
	"CRLF":                 {strings.ReplaceAll(five+finish+done, "\n", "\r\n"), 5, "stop"},
	"no space":             {strings.ReplaceAll(five+finish+done, "data: ", "data:"), 5, "stop"},
	"no blank lines":       {strings.ReplaceAll(five+finish+done, "\n\n", "\n"), 5, "stop"},
	"no last line end":     {five + strings.TrimSpace(finish), 5, "stop"},
	"pings and names":      {"\ufeff:\n\n: ping\n\nevent: chunk\nid: 1\n" + five + finish, 5, "stop"},
	"data on two lines":    {"data: {\"choices\":\ndata: [{\"text\":\"a\"}]}\n\n" + finish, 1, "stop"},
	"a 2 MB event":         {text(strings.Repeat("x", 2<<20)) + finish, 1, "stop"},
	"100 events in a read": {strings.Repeat(text("a"), 100) + finish, 100, "stop"},
	"null error": {
		`data: {"error":null,"usage":null,"choices":[{"text":"a","finish_reason":""}]}` + "\n\n" + finish, 1, "stop",
	},
	"empty reply": {text("") + finish + done, 0, "stop"},

	"error body":          {"{\n \"error\": {\"message\": \"no memory\"}\n}\n", 0, "error_event: no memory"},
	"error object":        {`data: {"error":{"message":"busy","code":503}}` + "\n\n" + done, 0, "error_event: busy"},
	"error string":        {`data: {"error":"busy"}` + "\n\n" + done, 0, "error_event: busy"},
	"flat error":          {`data: {"object":"error","message":"busy"}` + "\n\n", 0, "error_event: busy"},
	"error in plain text": {five + "event: error\ndata: it broke\n\n", 5, "error_event: it broke"},
	"error after tokens":  {five + `data: {"error":{"message":"died"}}` + "\n\n" + done, 5, "error_event: died"},
	"error after finish":  {five + finish + `data: {"error":"late"}` + "\n\n", 5, "error_event: late"},
	"aborted": {five + `data: {"choices":[{"finish_reason":"abort"}]}` + "\n\n",
		5, "error_event: the server gave up on the reply (finish reason abort)"},
	"clean close":         {five, 5, truncated},
	"DONE without finish": {five + done, 5, truncated},
	"nothing":             {"", 0, truncated},
	"malformed": {five + "data: {\"choices\":[\n\n" + finish,
		5, `malformed: an event is not valid JSON: {"choices":[`},
	"two objects": {"data: {}{}\n\n" + finish, 0, "malformed: an event is not valid JSON: {}{}"},
	"a page":      {"<!doctype html>\n<title>Sign in</title>", 0, "html_page: an HTML page: Sign in"},
	"a reply in one piece": {`{"choices":[]}`, 0,
		`not_streamed: the reply is not a stream of this API: {"choices":[]}`},
}

func TestFramingsAndFailures(t *testing.T) {
	t.Parallel()
	for name, c := range framings {
		got := see(replay(Chat, []byte(c.body)))
		assert.Equal(t, seen{c.chunks, -1, -1, -1, c.end}, got, name)
	}
}

func TestUsageIsReadWhereverItComes(t *testing.T) {
	t.Parallel()
	usage := func(choices, counts string) string {
		return `data: {"choices":[` + choices + `],"usage":{` + counts + "}}\n\n"
	}
	for _, body := range []string{
		text("abc") + usage(`{"text":"","finish_reason":"stop"}`, `"prompt_tokens":4,"completion_tokens":10`),
		text("a") + text("bc") + finish + usage("", `"prompt_tokens":4,"completion_tokens":10`),
		usage(`{"text":"ab"}`, `"prompt_tokens":4,"completion_tokens":6`) +
			usage(`{"text":"c"}`, `"completion_tokens":10`) + finish,
	} {
		got := see(replay(Chat, []byte(body)))
		assert.Equal(t, []int{4, 10}, []int{got.prompt, got.output}, body)
	}
}

func TestContentMayBeAListOfParts(t *testing.T) {
	t.Parallel()
	r := replay(Chat,
		[]byte(`data: {"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]}}]}
data: {"choices":[{"delta":{"content":[{"type":"text","text":"a"}]}}]}
`+finish))
	assert.True(t, r.Err == nil && r.Reasoned && r.Chunks == 2 && !r.FirstAnswer.IsZero(), "%+v", r)
}

// forever repeats its text.
type forever struct {
	text string
	at   int
}

func (f *forever) Read(p []byte) (int, error) {
	n := copy(p, f.text[f.at:])
	f.at = (f.at + n) % len(f.text)
	return n, nil
}

func TestEndlessInputFails(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 4096)
	for repeated, kind := range map[string]string{
		long: KindTooLarge, "data: " + long + "\n": KindTooLarge, text("a"): KindEndless,
		": " + long + "\n\n": KindEndless,
	} {
		assert.Equal(t, kind, replayFrom(Chat, &forever{text: repeated}).Err.Kind)
	}
}

func TestAChunkIsParsedWithoutAllocating(t *testing.T) {
	// Not parallel: AllocsPerRun counts those of every goroutine.
	for _, name := range []string{
		"llama-server/chat_stream", "ollama/api_chat_cold", "ollama/messages_stream", "ollama/responses_stream",
	} {
		c := load(t, name)
		lines := bytes.SplitAfter(c.body, []byte("\n"))
		middle := bytes.Join(lines[len(lines)/2-2:len(lines)/2+1], nil)
		s := newStream(c.api.Kind(), &Payload{maxTokens: 256})
		allocs := testing.AllocsPerRun(50, func() { _, _ = s.lines(middle, 0) })
		assert.Positive(t, s.Chunks, name)
		assert.Zero(t, allocs, name)
	}
}

func FuzzStream(f *testing.F) {
	for name := range captures {
		c := load(f, name)
		f.Add(string(c.api), c.body, uint(len(c.body)/2))
	}
	f.Fuzz(func(t *testing.T, api string, body []byte, cut uint) {
		if API(api).Kind().parse == nil {
			return
		}
		cut %= uint(len(body) + 1)
		whole, split := replay(API(api), body), replay(API(api), body[:cut], body[cut:])
		require.Equal(t, see(whole), see(split))
		require.Equal(t, whole.Text, split.Text)
		require.True(t, whole.Err != nil || whole.Finish != "")
		require.Len(t, whole.Gaps, max(0, whole.Chunks-1))
	})
}
