package workload

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/workload/session"
)

// readAll returns the sessions of a trace, with a --map if one is given.
func readAll(t testing.TB, tr *Trace, mapping ...string) (all []traceSession, info FileInfo) {
	t.Helper()
	w := &Workload{Classes: []Class{Default}, Trace: tr}
	for _, pairs := range mapping {
		w.Classes[0].File.Map, _ = Mapping{}.With(pairs)
	}
	require.NoError(t, w.Check(t.Context()))
	r, err := openTrace(t.Context(), *tr, w.Files[0].parser)
	require.NoError(t, err)
	defer r.reader.Close()
	for {
		s, err := r.next()
		if errors.Is(err, io.EOF) {
			return all, w.Files[0]
		}
		require.NoError(t, err)
		all = append(all, s)
	}
}

func traceOf(t testing.TB, text string) *Trace { return &Trace{Path: save(t, "trace", text), Speed: 1} }

// graphs writes a session as its start, and each request as "[after]+pause prompt>output".
func graphs(all []traceSession) (lines []string) {
	for _, s := range all {
		line := s.Start.String() + ":"
		for _, r := range s.Requests {
			line += fmt.Sprintf(" %v+%v %d>%d,", r.After, r.Pause, r.Prompt, r.Output)
		}
		lines = append(lines, strings.TrimSuffix(line, ","))
	}
	return lines
}

// sharing gives, for each request, the tokens that an earlier one had, and after a stroke those that are common.
func sharing(all []traceSession) string {
	var each []string
	reach := map[uint64]int{}
	for _, s := range all {
		for _, r := range s.Requests {
			seen, common := 0, 0
			for _, b := range r.Blocks {
				seen = max(seen, min(b.End, reach[b.ID]))
				if b.Common {
					common = b.End
				}
			}
			for _, b := range r.Blocks {
				reach[b.ID] = max(reach[b.ID], b.End)
			}
			each = append(each, fmt.Sprintf("%d/%d", seen, common))
		}
	}
	return strings.Join(each, " ")
}

const wekaAgents = `{"id": "a", "block_size": 10, "hash_id_scope": "local", "requests": [
	{"t": 0, "in": 25, "out": 5, "hash_ids": [1, 2], "api_time": 2.5},
	{"t": 10, "type": "subagent", "requests": [
		{"t": INNER0, "in": 10, "out": 0, "hash_ids": [7], "api_time": 1},
		{"t": INNER3, "in": 20, "out": 3, "hash_ids": [7, 8], "api_time": 1}]},
	{"t": 20, "in": 41, "out": 6, "hash_ids": [1, 2, 3, 4], "think_time": 17},
	{"t": 30, "in": 52, "out": 7, "hash_ids": [1, 2, 3, 4, 5], "think_time": 4}], "totals": {}}
`

func TestEachFormatGivesItsSessions(t *testing.T) {
	t.Parallel()
	const weka = "0s: []+0s 25>5, [0]+7.5s 10>1, [1]+2s 20>3, [0 2]+6s 41>6, [3]+4s 52>7"
	ownClock := strings.NewReplacer("INNER0", "0", "INNER3", "3").Replace(wekaAgents)
	sessionsClock := strings.NewReplacer("INNER0", "10", "INNER3", "13").Replace(wekaAgents)
	recording, err := os.ReadFile("testdata/format1/recording.jsonl")
	require.NoError(t, err)
	recorded := []string{"0s: []+0s 600>40, [0]+100ms 700>20, [0 1]+300ms 800>30", "1.2505s: []+0s 550>10"}
	for name, c := range map[string]struct {
		file, mapping string
		want          []string
		sharing       string
		lacksStarts   bool
	}{
		"Weka, local": {
			file: ownClock + sessionsClock, want: []string{weka, weka}, lacksStarts: true,
			sharing: "0/0 0/0 10/0 20/0 40/0 0/0 0/0 10/0 20/0 40/0",
		},
		"Weka, global, with an agent among the requests": {
			file: `{"block_size": 10, "hash_id_scope": "global", "requests": [
				{"t": 0, "in": 20, "out": 1, "hash_ids": [1, 2], "api_time": 1},
				{"t": 1.5, "in": 20, "out": 2, "hash_ids": [1, 3], "api_time": 2},
				{"t": 1.6, "in": 20, "out": 3, "hash_ids": [1, 4], "api_time": 1},
				{"t": 4.5, "in": 30, "out": 4, "hash_ids": [1, 2, 5], "api_time": 1}]}
				{"block_size": 10, "hash_id_scope": "global", "requests": [
				{"t": 0, "in": 20, "out": 1, "hash_ids": [1, 9]}]}`,
			want:    []string{"0s: []+0s 20>1, [0]+500ms 20>2, [0]+600ms 20>3, [0 1 2]+1s 30>4", "0s: []+0s 20>1"},
			sharing: "0/10 10/10 10/10 20/10 10/10", lacksStarts: true,
		},
		"TraceLab's table": {
			file: "task,arrival_time,round_idx,prefix_len,input_len,output_len,tool_wait_after_ms\n" +
				"0,50,0,0,100,10,300\n0,50,1,110,20,10,200\n0,50,2,60,20,10,0\n1,250,0,0,80,10,0\n",
			mapping: "session=task",
			want:    []string{"0s: []+0s 100>10, [0]+300ms 130>10, [1]+200ms 80>10", "200ms: []+0s 80>10"},
			sharing: "0/0 100/0 60/0 0/0",
		},
		"TraceLab's log": {
			file: `{"session_id": "a", "round_index": 0, "input_tokens_total": 90, "prefix_tokens": 0,
				"output_tokens": 5, "timing_events": [
				{"event_type": "user_message", "timestamp": "2026-06-01T05:40:20Z"},
				{"event_type": "text", "timestamp": "2026-06-01T05:40:22Z"}]}
				{"session_id": "a", "round_index": 1, "input_tokens_total": 120, "prefix_tokens": 88,
				"output_tokens": 6, "timing_events": [
				{"event_type": "tool_result", "timestamp": "2026-06-01T05:40:23Z"},
				{"event_type": "tool_result", "timestamp": "2026-06-01T05:40:25Z"},
				{"event_type": "text", "timestamp": "2026-06-01T05:40:29Z"}]}`,
			want: []string{"0s: []+0s 90>5, [0]+3s 120>6"}, sharing: "0/0 88/0", lacksStarts: true,
		},
		"AIPerf": {
			file: `{"session_id": "a", "timestamp": 0, "input_length": 600, "output_length": 5, "hash_ids": [0, 1]}
				{"session_id": "a", "delay": 300.5, "input_length": 40, "output_length": 6, "hash_ids": [2]}
				{"session_id": "b", "timestamp": 900, "input_length": 600, "output_length": 7, "hash_ids": [0, 1]}
				{"session_id": "b", "delay": 100, "input_length": 40, "output_length": 8, "hash_ids": [4]}`,
			want:    []string{"0s: []+0s 600>5, [0]+300.5ms 645>6", "900ms: []+0s 600>7, [0]+100ms 647>8"},
			sharing: "0/600 600/600 600/600 600/600",
		},
		"a log of lengths": {
			file: "start_s,latency_ms,task,agent,input_tokens,output_tokens,cached_tokens\n" +
				"0,1000,a,main,600,9,0\n2,1000,a,x,700,9,512\n2,2000,a,y,700,9,512\n" +
				"5,1,a,main,900,9,0\n1,1,b,main,600,9,512\n",
			mapping: "session=task",
			want:    []string{"0s: []+0s 600>9, [0]+1s 700>9, [0]+1s 700>9, [0 1 2]+1s 900>9", "1s: []+0s 600>9"},
			sharing: "0/512 512/512 512/512 600/512 512/512",
		},
		"Mooncake, whose later turns are not common": {
			file: `{"timestamp": 0, "input_length": 1100, "output_length": 5, "hash_ids": [0, 1, 2]}
				{"timestamp": 1000, "input_length": 1100, "output_length": 5, "hash_ids": [0, 3, 4]}
				{"timestamp": 2000, "input_length": 1600, "output_length": 5, "hash_ids": [0, 1, 5, 6]}`,
			want:    []string{"0s: []+0s 1100>5", "1s: []+0s 1100>5", "2s: []+0s 1600>5"},
			sharing: "0/512 512/512 1024/512",
		},
		"a saved run": {
			file: `{"level":0,"session":1,"turn":2,"after":[1],"pause_ms":70,"due_ms":170,"end_ms":200,` +
				`"asked_prompt_tokens":90,"output_tokens":2,"blocks":[[9007199254740993,92]],"common_tokens":10}
				{"level":0,"session":1,"turn":1,"due_ms":0,"end_ms":100,"asked_prompt_tokens":50,"output_tokens":1,` +
				`"blocks":[[9007199254740993,51]],"common_tokens":10}
				{"level":1,"session":1,"turn":1,"due_ms":1000,"end_ms":1100,"prompt_tokens":20,"output_tokens":3}
				{"level":1,"session":1,"turn":2,"pause_ms":5,"due_ms":1105,"end_ms":1200,
				"prompt_tokens":40,"output_tokens":4}`,
			want:    []string{"0s: []+0s 50>1, [0]+70ms 90>2", "1s: []+0s 20>3, [0]+5ms 40>4"},
			sharing: "0/10 50/10 0/0 20/0",
		},
		"a recording of the first format": {
			file: string(recording), want: recorded, sharing: "0/500 580/500 600/500 500/500",
		},
		"a recording whose recorder was killed": {
			file: string(recording) + `{"session":1,"step":3,"aft`, want: recorded,
			sharing: "0/500 580/500 600/500 500/500",
		},
	} {
		all, info := readAll(t, traceOf(t, c.file), strings.Fields(c.mapping)...)
		assert.Equal(t, c.want, graphs(all), name)
		assert.Equal(t, c.sharing, sharing(all), name)
		assert.Equal(t, []any{len(all), !c.lacksStarts}, []any{info.Sessions, info.HasStarts}, name)
	}
}

type loggedCall struct {
	session    string
	start, end int
	// texts are the user's and the assistant's in turn, and end with the reply.
	texts []string
}

// agentCalls are two sessions in order of their ends. The first has two sub-agents.
var agentCalls = []loggedCall{
	{"a", 0, 1, []string{"Plan it", "plan"}},
	{"a", 2, 3, []string{"Do the first part", "one"}},
	{"b", 1, 4, []string{"Something else", "no"}},
	{"a", 2, 5, []string{"Do the second part", "two"}},
	{"a", 7, 8, []string{"Plan it", "plan", "Sum up", "done"}},
}

// written fills in a form for each call: its session, start, end, messages, reply and prompt's tokens.
func written(form, separator string, message func(role, text string) string) string {
	var rows []string
	for _, c := range agentCalls {
		messages, last := []string{message("system", strings.Repeat("Be brief. ", 400))}, len(c.texts)-1
		for i, text := range c.texts[:last] {
			messages = append(messages, message([]string{"user", "assistant"}[i%2], text))
		}
		list := "[" + strings.Join(messages, ",") + "]"
		reply := message("assistant", c.texts[last])
		rows = append(rows, fmt.Sprintf(form, c.session, c.start, c.end, list, reply, 1000+10*last))
	}
	return strings.Join(rows, separator)
}

func openAIMessage(role, text string) string {
	return fmt.Sprintf(`{"role":%q,"content":%q}`, role, text)
}

const gatewayRow = `{"session_id":%q,"startTime":179000000%d,"endTime":179000000%d,"messages":%s,` +
	`"response":{"choices":[{"message":%s}],"usage":{"prompt_tokens":%d,"completion_tokens":5}}}`

func TestLogsAndSpansOfTheSameCallsAgree(t *testing.T) {
	t.Parallel()
	parts := func(role, text string) string {
		return fmt.Sprintf(`{"role":%q,"parts":[{"type":"text","content":%q}]}`, role, text)
	}
	const sdk = `{
		"name": "chat m", "context": {"trace_id": %q, "span_id": "1"},
		"start_time": "2026-01-01T00:00:0%dZ", "end_time": "2026-01-01T00:00:0%dZ",
		"attributes": {"gen_ai.input.messages": %q, "gen_ai.output.messages": [%s], "gen_ai.usage.input_tokens": %d,
		"gen_ai.usage.output_tokens": 5}}`
	const otlp = `{"spanId":"1",
		"startTimeUnixNano":"179000000%[2]d000000000","endTimeUnixNano":"179000000%[3]d000000000",
		"attributes":[{"key":"gen_ai.conversation.id","value":{"stringValue":%[1]q}},
		{"key":"gen_ai.input.messages","value":{"stringValue":%[4]q}},
		{"key":"gen_ai.usage.input_tokens","value":{"intValue":"%[6]d"}},
		{"key":"gen_ai.usage.output_tokens","value":{"intValue":5}}]}`
	const inferencePerf = `{"span_id": "1", "attributes": {"exgentic.session.id": %q, "gen_ai.input.messages": %[4]q,
		"gen_ai.usage.prompt_tokens": %[6]d, "gen_ai.usage.completion_tokens": 5},
		"start_time": "2026-01-01T00:00:0%[2]d.000000", "end_time": "2026-01-01T00:00:0%[3]d.000000"}`
	const others = `{"name": "invoke_agent", "span_id": "2", "start_time": "2026-01-01T00:00:00Z", "attributes":
		{"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 9, "gen_ai.usage.output_tokens": 9}}
		{"name": "chat m", "span_id": "3", "start_time": "2026-01-01T00:00:00Z", "status": {"status_code": "ERROR"},
		"attributes": {"gen_ai.usage.input_tokens": 9, "gen_ai.request.max_tokens": 9}}`
	want := []string{"0s: []+0s 1010>5, [0]+1s 1010>5, [0]+1s 1010>5, [0 1 2]+2s 1030>5", "1s: []+0s 1010>5"}
	for name, file := range map[string]string{
		"a log":   written(gatewayRow, "\n", openAIMessage),
		"the SDK": others + written(sdk, "\n", parts),
		"OTLP": `{"resourceSpans":[{"resource":{},"scopeSpans":[{"spans":[` + written(otlp, ",", parts) +
			`],"scope":{}}]}]}`,
		"inference-perf": `{"trace_id": "t", "spans": [` + written(inferencePerf, ",", openAIMessage) + "]}",
	} {
		all, info := readAll(t, traceOf(t, file))
		assert.Equal(t, want, graphs(all), name)
		assert.Equal(t, "0/1003 1003/1003 1003/1003 1010/1003 1003/1003", sharing(all), name)
		assert.Contains(t, info.Summary, "has 2 sessions with 5 requests over 7s", name)
		assert.Equal(t, name == "a log", all[0].entries != nil, name)
	}
}

func TestALogWithoutSessionsIsLinkedByItsText(t *testing.T) {
	t.Parallel()
	tr := traceOf(t, strings.ReplaceAll(written(gatewayRow, "\n", openAIMessage), "session_id", "tenant"))
	all, _ := readAll(t, tr)
	assert.Equal(t, []string{
		"0s: []+0s 1010>5, [0]+6s 1030>5", "1s: []+0s 1010>5", "2s: []+0s 1010>5", "2s: []+0s 1010>5",
	}, graphs(all))
	assert.Equal(t, "Sum up", all[0].entries[1].turns[0].messages[3].Content)

	all, info := readAll(t, tr, "session=")
	assert.Len(t, all, 5)
	assert.False(t, info.HasSessions)

	tr.From, tr.To = 0, time.Second
	all, _ = readAll(t, tr)
	assert.Equal(t, []string{"0s: []+0s 1010>5, [0]+6s 1030>5"}, graphs(all), "a window takes whole sessions")
}

const mlperf = `{"conversation_id": "a", "turn": 1, "role": "user", "content": "List.", "system": "Be brief."}
	{"conversation_id": "a", "turn": 2, "role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "list"}}]}
	{"conversation_id": "a", "turn": 3, "role": "tool", "tool_results": [{"tool_call_id": "c", "content": "a.txt"}],
		"delay_seconds": 0.3}
	{"conversation_id": "a", "turn": 4, "role": "assistant", "content": "One file."}
	{"conversation_id": "a", "turn": 5, "role": "user", "content": "Thanks."}
	{"conversation_id": "a", "turn": 6, "role": "assistant", "content": "Bye now."}`

func TestMLPerfsRowsAreTurns(t *testing.T) {
	t.Parallel()
	items, err := onePass(save(t, "rows.jsonl", mlperf))
	require.NoError(t, err)
	assert.Equal(t, []string{`system: Be brief. + List. > 1 | ` +
		`assistant: {"content":"","role":"assistant","tool_calls":[{"id":"c","function":{"name":"list"}}]} + ` +
		`tool: {"content":"a.txt","role":"tool","tool_call_id":"c"} > 3 | Thanks. > 2`}, items)

	all, _ := readAll(t, traceOf(t, mlperf))
	assert.Equal(t, []string{"0s: []+0s 12>1, [0]+300ms 23>3, [1]+0s 35>2"}, graphs(all))
	assert.Equal(t, "One file.", all[0].entries[2].turns[0].messages[4].Content, "a trace has the recorded history")
}

func TestBrokenSessionsAreRefusedAtTheirLine(t *testing.T) {
	t.Parallel()
	step := func(number int, more string) string {
		const form = `{"session":1,"step":%d,"start_ms":0,"prompt_tokens":9,"output_tokens":1,%s}` + "\n"
		return fmt.Sprintf(form, number, more)
	}
	first := session.Header + step(1, `"after":[]`)
	const weka = `{"hash_id_scope": "local", "requests": [` + "\n"
	const traceLab = "session_id,round_idx,prefix_len,input_len,output_len\n"
	for _, c := range [][2]string{
		{first + step(2, `"after":[3]`) + step(3, `"after":[2]`), ":3: step 2 is in a cycle"},
		{first + step(2, `"after":[7]`), ":3: step 2 comes after an unknown predecessor, step 7"},
		{first + step(2, `"joins":[[4,1]]`), ":3: step 2 comes after an unknown predecessor"},
		{first + step(1, `"after":[]`), ":3: the session has this step twice"},
		{first + step(2, `"blocks":[[1,5],[2,3]]`), ":3: blocks are not pairs"},
		{first + `{"session":1,"st` + "\n" + step(2, `"after":[]`), ":3: the row ends before its JSON does"},
		{`{"kind":"recording","format":2}`, ":1: the recording has format 2"},
		{weka + `{"t": 0, "in": 9, "out": 1},` + "\n", ":3: the file ends before its list"},
		{weka + `{"t": 0, "out": 1}]}`, ":2: the row has no in"},
		{traceLab + "a,1,0,9,9\na,0,0,9,9\n", ":3: round 0 comes after round 1"},
		{traceLab + "a,0,0,9,9\nTotal,0,0,9,9\n", ":3: the row is the total"},
		{`{"span_id": "1", "start_time": 5, "attributes": {"http.method": "GET"}}`, " has no call of a model"},
	} {
		_, err := open(save(t, "trace", c[0]), trace())
		assert.ErrorContains(t, err, "trace"+c[1])
	}
}

func TestATraceIsRecordedAsItsSessions(t *testing.T) {
	t.Parallel()
	log := traceOf(t, written(gatewayRow, "\n", openAIMessage))
	recording := []byte(session.Header)
	_, err := EachStep(t.Context(), log.Path, FileOptions{}, func(s session.Step) error {
		recording = s.AppendLine(recording)
		return nil
	})
	require.NoError(t, err)
	want, _ := readAll(t, log)
	got, _ := readAll(t, traceOf(t, string(recording)))
	require.Len(t, got, 2)
	assert.Equal(t, graphs(want), graphs(got))
	assert.Equal(t, sharing(want), sharing(got))
}

// BenchmarkStartOfAFolderOfSessions checks 700 files of 200 requests each, and reads the first session.
func BenchmarkStartOfAFolderOfSessions(b *testing.B) {
	var requests []string
	ids := "0"
	for i := 1; i <= 200; i++ {
		for j := range 10 {
			ids += fmt.Sprint(",", 10*i+j)
		}
		requests = append(requests, fmt.Sprintf(`{"t":%d,"in":%d,"out":200,"hash_ids":[%s]}`, i, 640*i+64, ids))
	}
	file := save(b, "0.json", `{"hash_id_scope":"local","requests":[`+strings.Join(requests, ",")+"]}")
	for i := 1; i < 700; i++ {
		require.NoError(b, os.Link(file, filepath.Join(filepath.Dir(file), fmt.Sprint(i, ".json"))))
	}
	for b.Loop() {
		w, err := open(filepath.Dir(file), trace())
		require.NoError(b, err)
		r, err := openTrace(b.Context(), *w.Trace, w.Files[0].parser)
		require.NoError(b, err)
		_, err = r.next()
		require.NoError(b, err)
		r.reader.Close()
	}
}
