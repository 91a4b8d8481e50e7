package workload

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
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
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/loadtest/loadtest/pkg/client"
)

func save(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func open(path string, trace *Trace) (*Workload, error) {
	w := &Workload{Classes: []Class{Default}, Trace: trace,
		Servers: []Server{{Scale: Scale{PerWord: 1, instruction: 11}, API: client.Chat}}}
	if trace == nil {
		w.Classes[0].Dataset = path
	} else {
		trace.Path = path
	}
	return w, w.Check(context.Background())
}

// show writes an item as "role: text > output", with turns separated by " | ".
func show(item Item) string {
	var turns []string
	for _, turn := range item.Turns {
		var parts []string
		for _, m := range turn.Messages() {
			if m.Whole != nil {
				data, _ := json.Marshal(m.Whole)
				m.Content = string(data)
			}
			parts = append(parts, strings.TrimPrefix(m.Role+": ", "user: ")+m.Content)
		}
		if turn.Fields != nil {
			data, _ := json.Marshal(turn.Fields)
			parts = append(parts, string(data))
		}
		turns = append(turns, fmt.Sprint(strings.Join(parts, " + "), " > ", turn.Output))
	}
	return strings.Join(turns, " | ")
}

// onePass reads a data set to its end.
func onePass(path string) (items []string, err error) {
	w, err := open(path, nil)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	for source := w.Source(1); err == nil; {
		var item Item
		if item, err = source.Next(); err != nil || w.datasets[0].pass > 0 {
			break
		}
		items = append(items, show(item))
	}
	return items, err
}

func encode(e encoding.Encoding) func(string) string {
	return func(s string) string {
		out, _ := e.NewEncoder().String(s)
		return out
	}
}

func zip(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return b.String()
}

// savings are ways to save any file that must not change what it says.
var savings = map[string]func(string) string{
	"clean":       func(s string) string { return s },
	"BOM":         func(s string) string { return "\ufeff" + s },
	"CRLF":        strings.NewReplacer("\n", "\r\n").Replace,
	"CR":          strings.NewReplacer("\n", "\r").Replace,
	"no last LF":  strings.TrimSpace,
	"blank lines": func(s string) string { return "\n \n" + strings.Replace(s, "\n", "\n\n", 1) + "\n\n" },
	"UTF-16":      encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
	"UTF-16 BE":   encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
	"gzip":        zip,
}

func TestDatasetLayoutsHoweverTheyAreSaved(t *testing.T) {
	t.Parallel()
	two := []string{"Café, “to go”? > 8", `Say "hi" > 128`}
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"text": {
			"Café, “to go”?\n[INST] {x}\nContext\n",
			[]string{"Café, “to go”? > 128", "[INST] {x} > 128", "Context > 128"},
		},
		"text with commas": {
			"Well, question, what\nTell me\nMore\n",
			[]string{"Well, question, what > 128", "Tell me > 128", "More > 128"},
		},
		"CSV": {"id,prompt,output_tokens\n1,\"Café, “to go”?\",8\n2,\"Say \"\"hi\"\"\",\n", two},
		"semicolons": {
			"sep=;\nMy prompts;;\n;;\nID;Prompt;Output Tokens;\n1;Café, “to go”?;8,0;\n;;\n2;Say \"hi\";;\n", two,
		},
		"TSV": {"QUESTION\tMAX_TOKENS\nCafé, “to go”?\t8\nSay \"hi\"\t\n", two},
		"one column": {
			"prompt\nCafé, “to go”?\n\"two\nlines\"\n", []string{"Café, “to go”? > 128", "two\nlines > 128"},
		},
		"GuideLLM": {
			"system_prompt,instruction,input\nBe brief,Add,1 and 2\n",
			[]string{"system: Be brief + Add\n\n1 and 2 > 128"},
		},
		"vLLM": {
			`{"prompt": "Café, “to go”?", "output_tokens": 8}` + "\n" +
				`{"Prompt": "Say \"hi\"", "output_tokens": null}` + "\n", two,
		},
		"a JSON array": {
			"[\n" + ` {"prompt": "Café, “to go”?",` + "\n" + `  "output_tokens": "8"},` + "\n" + ` "Say \"hi\""` +
				"\n]\n", two,
		},
		"MT-Bench": {
			`{"question_id": 1, "category": "x", "turns": ["Café", "More"]}` + "\n",
			[]string{"Café > 128 | More > 128"},
		},
		"AIPerf": {
			`{"texts": ["a", "b"], "output_length": 4}` + "\n" +
				`{"session_id": "s", "turns": [{"text": "c"}, {"text": "d", "delay": 5}]}` + "\n" +
				`{"session_id": "t", "text": "e"}` + "\n" + `{"session_id": "t", "text": "f"}` + "\n" +
				`{"text": "g", "image": "https://x.invalid/i.png"}` + "\n",
			[]string{
				"a\n\nb > 4", "c > 128 | d > 128", "e > 128 | f > 128",
				`{"content":[{"text":"g","type":"text"},{"image_url":{"url":"https://x.invalid/i.png"},` +
					`"type":"image_url"}],"role":"user"} > 128`,
			},
		},
		"OpenAI batch": {
			`{"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": {"model": "m", ` +
				`"temperature": 0, "max_completion_tokens": 9,` +
				`"messages": [{"role": "system", "content": "Café"}, {"role": "user", "content": "Hi"}]}}` + "\n",
			[]string{`system: Café + Hi + {"temperature":0} > 9`},
		},
		"messages with tools": {
			`{"messages": [{"role": "tool", "tool_call_id": "1", "content": "ok"}], "tools": [{"type": "function"}]}` +
				"\n",
			[]string{`tool: {"content":"ok","role":"tool","tool_call_id":"1"} + {"tools":[{"type":"function"}]} > 128`},
		},
		"a call with no content": {
			`{"messages": [{"role": "assistant", "tool_calls": [{"id": "1"}]}, ` +
				`{"role": "user", "content": "Hi"}]}` + "\n",
			[]string{`assistant: {"role":"assistant","tool_calls":[{"id":"1"}]} + Hi > 128`},
		},
		"ShareGPT": {
			`[{"id": "a", "conversations": []},` + "\n" +
				`{"id": "b", "conversations": [{"from": "gpt", "value": "x"}, {"from": "Human", "value": "Café"},` +
				`{"from": "gpt", "value": "twelve chars"}, {"from": "human", "value": "More"}]}]` + "\n",
			[]string{"Café > 3 | More > 128"},
		},
	} {
		for how, change := range savings {
			got, err := onePass(save(t, "data", change(c.text)))
			require.NoError(t, err, "%s, %s", name, how)
			assert.Equal(t, c.want, got, "%s, %s", name, how)
		}
	}
}

func TestBrokenDatasetsNameTheLineAndTheCause(t *testing.T) {
	t.Parallel()
	const good = `{"prompt": "a"}` + "\n"
	for want, text := range map[string]string{
		"has no prompts": "\n\n",
		":2: the row has no prompt (its fields: id)":      good + `{"id": 1}`,
		":1: the row has no prompt":                       `{"prompt": " ", "text": "b"}`,
		`:1: either "text" or "content" could be`:         `{"text": "a", "content": "b"}`,
		":1: prompt is not text":                          `{"prompt": 5}`,
		`:1: output_tokens "-1" is not a whole number`:    `{"prompt": "a", "output_tokens": -1}`,
		`:2: output_tokens "1.024" could be thousands`:    "prompt,output_tokens\na,1.024\n",
		":1: this is a table, but no header":              "id,ask\n1,a\n2,b\n",
		`:1: a message from "robot" has no known speaker`: `{"conversations": [{"from": "robot", "value": "a"}]}`,
		":1: the row's url is not one that generates":     `{"url": "/v1/embeddings", "body": {"input": "a"}}`,
		`:1: the image "data" is not in a known`:          `{"image": "data"}`,
		":2: the text is not utf-8":                       "é\n\xe9\n",
		":3: the text is not utf-8":                       "id,prompt\n1,a\n2,b\x00\n",
	} {
		path := save(t, "data", text)
		_, err := open(path, nil)
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}
}

func replay(w *Workload) (items []Item, err error) {
	source := w.Replay(1, Playback{})
	defer source.Close()
	for {
		item, err := source.Next()
		if errors.Is(err, io.EOF) {
			return items, nil
		} else if err != nil {
			return items, err
		}
		items = append(items, item)
	}
}

func trace() *Trace { return &Trace{Speed: 1, TooLong: Clip} }

func replayed(t *testing.T, text string, tr *Trace, context int) (rows []string) {
	w, err := open(save(t, "trace", text), tr)
	require.NoError(t, err, text)
	w.Servers[0].Context = context
	items, err := replay(w)
	require.NoError(t, err)
	for _, item := range items {
		turn := item.Turns[0]
		require.Len(t, strings.Fields(turn.Messages()[0].Content), turn.Prompt)
		rows = append(rows, fmt.Sprint(item.At, turn.Prompt, turn.Output))
	}
	return rows
}

func azure(first, second string) string {
	return "TIMESTAMP,ContextTokens,GeneratedTokens\n" + first + ",4808,10\n" + second + ",30,8\n"
}

func TestTraceLayoutsHoweverTheyAreSaved(t *testing.T) {
	t.Parallel()
	texts := []string{
		"Requests, by time\n\nTimeStamp;Context Tokens;generated_tokens\n16.11.2023 18:17:03,97996;4 808;10\n" +
			";;\n16.11.2023 18:17:04,031985;30;8\n",
		"GeneratedTokens\tTIMESTAMP\tContextTokens\n10\t2023-11-16 18:17:03.97996\t4,808\n" +
			"8.0\t2023-11-16 18:17:04.031985\t30\n",
		`{"timestamp": 1000, "input_length": 4808, "output_length": 10, "hash_ids": []}` + "\n" +
			`{"Timestamp": 1052.025, "input_length": 30, "output_length": 8, "hash_ids": [7]}`,
		`{"due_ms": 62.025, "asked_prompt_tokens": 30, "asked_output_tokens": 8, "prompt_tokens": null, ` +
			`"output_tokens": 0}` + "\n" +
			`{"due_ms": 10, "prompt_tokens": 4808, "output_tokens": 10}`,
	}
	for _, times := range [][2]string{
		{"2023-11-16 18:17:03.9799600", "2023-11-16 18:17:04.0319850"},
		{"1700158623.97996", "1700158624.031985"},
		{"1700158623979.96", "1700158624031.985"},
	} {
		texts = append(texts, azure(times[0], times[1]))
	}
	for _, text := range texts {
		for how, change := range savings {
			assert.Equal(t, []string{"0s 4808 10", "52.025ms 30 8"}, replayed(t, change(text), trace(), 0), "%s: %s",
				how, text)
		}
	}
}

func TestBrokenTraces(t *testing.T) {
	t.Parallel()
	for want, text := range map[string]string{
		":3: the row is 1s earlier than the one before": azure("2023-11-16 18:17:03", "2023-11-16 18:17:02"),
		`:2: TIMESTAMP "17:04.0" is not a time`:         azure("17:04.0", "17:04.1"),
		`"45246.7618" is a number of unknown unit`:      azure("45246.7618", "45246.7619"),
		":1: the row has no timestamp":                  `{"input_length": 1, "output_length": 1}`,
		":1: the row has no output length":              `{"timestamp_s": 0, "input_length": 1}`,
		"should list 2 blocks of 512 tokens, and has 1": `{"timestamp": 0, "input_length": 600, ` +
			`"output_length": 1, "hash_ids": [1]}`,
		"has no rows to replay": "TIMESTAMP,ContextTokens,GeneratedTokens\n",
	} {
		_, err := open(save(t, "trace", text), trace())
		assert.ErrorContains(t, err, want)
	}
}

func TestSpeedWindowAndContext(t *testing.T) {
	t.Parallel()
	const text = "timestamp_s,input_length,output_length\n0,20,5\n10,5000,100\n12,100,5000\n16,20,5\n20,20,5\n"
	tr := trace()
	tr.From, tr.To, tr.Speed = 10*time.Second, 20*time.Second, 2
	assert.Equal(t, []string{"0s 900 100", "1s 100 900", "3s 20 5"}, replayed(t, text, tr, 1008))
	tr.TooLong = Skip
	assert.Equal(t, []string{"3s 20 5"}, replayed(t, text, tr, 1008))
	tr.TooLong = Send
	assert.Equal(t, []string{"0s 5000 100", "1s 100 5000", "3s 20 5"}, replayed(t, text, tr, 1008))
}

func FuzzFiles(f *testing.F) {
	for _, seed := range []string{
		"a\nb", "prompt;x\n\"a\"\"\";1", `[{"conversations":[{"from":"human","value":"a"}]}]`,
		`{"turns":[{"texts":[{"contents":["a"]}]}]}`,
		`{"body":{"messages":[{"role":"user","content":[]}]}}`, azure("1/2/23 1:02:03", "1e9"), `{"due_ms":1}`,
		`[{"role":"system","content":"a"},{"role":"user","content":"<image>","image":"data:x"}]`,
		`{"timestamp":0,"requests":[{"prompt":"a"}]}`,
		`{"question":[[{"role":"user","content":"a"}]],"function":[{"name":"f","parameters":{"type":"dict"}}],` +
			`"history":[["a","b"]]}`,
		`{"time":1e9,"request":{"body":{"input":"a","stop":"\n"}},"response":{"usage":{"output_tokens":1}}}`,
		"query,a,b,c,context\n1,2,3,4,5",
		`{"timestamp":0,"input_length":1,"output_length":1,"hash_ids":[1]}`,
	} {
		f.Add(seed)
	}
	path := save(f, "data", "")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
		if items, err := onePass(path); err == nil {
			require.NotEmpty(t, items)
		} else {
			require.ErrorContains(t, err, path)
		}
		if w, err := open(path, trace()); err == nil {
			items, err := replay(w)
			require.NoError(t, err, "the check passed")
			require.NotEmpty(t, items)
		}
	})
}
