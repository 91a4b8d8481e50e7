package workload

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/pkg/client"
)

// sample is a file of testdata, or else text to save as one.
func sample(t *testing.T, nameOrText string) string {
	if !strings.ContainsAny(nameOrText, "\n{") {
		return filepath.Join("testdata", nameOrText)
	}
	path := save(t, "data", nameOrText)
	image, err := os.ReadFile("testdata/red.png")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "red.png"), image, 0o666))
	return path
}

func mapped(text string) FileOptions {
	m, err := Mapping{}.With(text)
	if err != nil {
		panic(err)
	}
	return FileOptions{Map: m}
}

func openWith(ctx context.Context, path string, tr *Trace, o FileOptions) (*Workload, error) {
	w := &Workload{Classes: []Class{Default}, Trace: tr,
		Servers: []Server{{Scale: Scale{PerWord: 1, instruction: 11}, API: client.Chat}}}
	w.Classes[0].File = o
	if tr == nil {
		w.Classes[0].Dataset = path
	} else {
		tr.Path = path
	}
	return w, w.Check(ctx)
}

func itemsOf(t *testing.T, file string, tr *Trace, o FileOptions) (items []Item, info FileInfo) {
	t.Helper()
	w, err := openWith(t.Context(), sample(t, file), tr, o)
	require.NoError(t, err, file)
	defer w.Close()
	if tr != nil {
		items, err = replay(w)
		require.NoError(t, err, file)
		return items, w.Files[0]
	}
	for source := w.Source(1); ; {
		item, err := source.Next()
		require.NoError(t, err, file)
		if w.datasets[0].pass > 0 {
			return items, w.Files[0]
		}
		items = append(items, item)
	}
}

var shorter = strings.NewReplacer(`"`, "")

var (
	pngPart   = regexp.MustCompile(`\{image_url:\{url:data:image/png;base64,iVBOR[^}]*\},type:image_url\}`)
	plainPart = regexp.MustCompile(`\{text:([^}]*),type:text\}`)
)

// brief shows an item without quotes, with a PNG as "PNG" and a synthetic prompt as its length.
func brief(item Item) string {
	if turn := item.Turns[0]; turn.Prompt > 0 {
		return fmt.Sprint(len(strings.Fields(turn.Messages()[0].Content)), " words > ", turn.Output)
	}
	return plainPart.ReplaceAllString(pngPart.ReplaceAllString(shorter.Replace(show(item)), "PNG"), "$1")
}

func notices(info FileInfo) (text string) {
	for _, n := range info.Notices {
		text += string(n.Code) + ": " + n.Message + "\n"
	}
	return text
}

type fileCase struct {
	file    string
	options FileOptions
	// want has the first rows. notice is part of the warnings, or empty if there are none.
	want   []string
	notice string
}

func (c fileCase) check(t *testing.T, tr *Trace) {
	t.Helper()
	items, info := itemsOf(t, c.file, tr, c.options)
	var got []string
	for _, item := range items[:min(len(items), len(c.want))] {
		if tr == nil {
			got = append(got, brief(item))
		} else {
			got = append(got, fmt.Sprint(item.At, " ", brief(item)))
		}
	}
	assert.Equal(t, c.want, got, c.file)
	if c.notice == "" {
		assert.Empty(t, notices(info), c.file)
	}
	assert.Contains(t, notices(info), c.notice, c.file)
}

func TestAllThatARowAsksIsSent(t *testing.T) {
	t.Parallel()
	const tide = "When is high water at Eastport? + {tools:[{type:function,function:{name:tide_times," +
		"description:High and low water at a port," +
		"parameters:{type:object,properties:{port:{type:string}},required:[port]}}}]}"
	history := []string{
		"How often do I water a fern? + assistant: Once a week. + And in winter? > 128",
		"Name a hard wood. + assistant: Oak. + Name a soft one. + assistant: Pine. + Which is cheaper? > 128",
		"Name a knot. > 128",
	}
	three := []string{"Explain a rainbow. > 20", "Explain an echo. > 30", "Explain frost. > 40"}
	slate := []string{"system: Be brief. + What is slate? > 128"}
	const hi = `{"role": "user", "content": "Hi"}`
	for _, c := range []fileCase{
		{file: "images-beside-messages.json", want: []string{
			"{content:[PNG,Name this colour.],role:user} > 128",
			"{content:[PNG,PNG,Do these two match?],role:user} > 128",
			"{content:[Would this suit a door?,PNG],role:user} > 128",
		}},
		{
			file: `{"Image": "red.png", "conversations": [{"from": "human", "value": "<image>What?"}, ` +
				`{"from": "gpt", "value": "Red"}]}`, want: []string{"{content:[PNG,What?],role:user} > 1"},
		},
		{
			file: `{"images": ["red.png"], "messages": [{"role": "user", "content": [{"type": "image"}, ` +
				`{"type": "text", "text": "a"}]}]}`,
			want: []string{"{content:[PNG,{type:text,text:a}],role:user} > 128"},
		},
		{file: `{"prompt": "What is <image> in HTML?"}`, want: []string{"What is <image> in HTML? > 128"}},
		{
			file: `{"prompt": "a", "image": "absent.png"}`, options: mapped("images="), want: []string{"a > 128"},
			notice: "not used: image.",
		},
		{
			file: "video.jsonl",
			want: []string{"{content:[Count the boats.,{type:video_url," +
				"video_url:{url:https://media.example/clip1.mp4}}],role:user} > 128"},
		},
		{file: `{"prompt": "a", "video": "red.png"}`, want: []string{"a > 128"}, notice: "not used: video."},
		{file: "prompt-and-context.csv", notice: "not used: category.", want: []string{
			"The ferry leaves the north pier at nine.\n\nWhen does the ferry leave? > 128",
			"The garden wall is built of flint.\n\nWhat is the wall made of? > 128", "Name a root vegetable. > 128",
		}},
		{
			file: `{"query": "q", "Documents": [{"title": "T", "text": "a"}, "b"]}`,
			want: []string{"T\n\na\n\nb\n\nq > 128"},
		},
		{file: `{"prompt": "Given abc, why?", "context": "abc"}`, want: []string{"Given abc, why? > 128"}},
		{file: "sharegpt-tools.json", want: []string{tide + " > 7"}},
		{file: "tools-as-string.jsonl", want: []string{tide + " > 128"}},
		{file: "bfcl.jsonl", want: []string{tide + " > 128"}, notice: "not used: id."},
		{file: "bfcl.parquet", want: []string{tide + " > 128"}, notice: "not used: id."},
		{file: "sharegpt-function-call.json", want: []string{tide + " > 15"}, notice: "tool_calls_left_out"},
		{
			file: `{"prompt": "a", "functions": {"name": "f", "input_schema": {"type": "dict", ` +
				`"properties": {"type": {"type": "float", "default": {"type": "int"}}}}}}`,
			want: []string{"a + {tools:[{type:function,function:{name:f,parameters:{type:object," +
				"properties:{type:{type:number,default:{type:int}}}}}}]} > 128"},
		},
		{
			file: "prompt,tools,temperature\na,hammer,21\n", want: []string{"a > 128"},
			notice: "not used: tools, temperature.",
		},
		{file: "history.json", want: history, notice: "not used: output."},
		{file: "history.parquet", want: history, notice: "not used: output."},
		{
			file: `{"system": "s", "query": "b", "chat_history": [` + hi + `, {"role": "ai", "content": "a"}]}`,
			want: []string{"system: s + Hi + assistant: a + b > 128"},
		},
		{
			file:   "choices.jsonl",
			want:   []string{"Which of these floats?\n\nA. cork\nB. granite\nC. lead\nD. glass > 128"},
			notice: "not used: answer.",
		},
		{
			file: `{"question": "q", "choices": {"label": ["A", "B"], "text": ["x", "y"]}}`,
			want: []string{"q\n\nA. x\nB. y > 128"},
		},
		{file: "Question,A,B,C\nq,x,y,z\n", want: []string{"q\n\nA. x\nB. y\nC. z > 128"}},
		{
			file: `{"prompt": "q", "choices": [{"text": "a reply", "index": 0}]}`, want: []string{"q > 128"},
			notice: "not used: choices.",
		},
		{file: "row-fields.jsonl", notice: "The rows' model was not used. All went to the run's", want: []string{
			"List three rivers. + {temperature:0.2} > 20",
			"Give a shopping list as JSON. + {response_format:{type:json_object},temperature:0.9} > 30",
			"Count to ten. + {stop:[seven],top_p:0.5} > 40",
		}},
		{
			file: "Prompt;Top P;Seed\na;0,5;9007199254740993\n",
			want: []string{"a + {seed:9007199254740993,top_p:0.5} > 128"},
		},

		{
			file: "one-conversation.json",
			want: []string{"system: Answer in one line. + What is a weir? + assistant: A low dam across " +
				"a river. + Why build one? > 128"},
		},
		{file: "chat_id,Role,Text\n1,user,a\n1,assistant,12345\n2,user,b\n", want: []string{"a > 2", "b > 128"}},
		{
			file: "[[" + hi + "],\n[" + hi + `, {"role": "assistant", "content": "a"}]]`,
			want: []string{"Hi > 128", "Hi > 1"},
		},
		{
			file: "[" + hi + `, {"role": "assistant", "content": ""}, ` + hi + "]",
			want: []string{"Hi + assistant:  + Hi > 128"},
		},
		{file: hi + "\n" + hi, want: []string{"Hi > 128", "Hi > 128"}},
		{file: "fine-tuning.jsonl", want: []string{
			"system: You run a bicycle shop. + My chain squeaks. > 8",
			"system: You run a bicycle shop. + My tyre is soft. > 9",
			"system: You run a bicycle shop. + My brakes rub. > 5",
		}},
		{
			file: `{"body": {"messages": [` + hi + `, {"role": "assistant", "content": "Well,"}]}}`,
			want: []string{"Hi + assistant: Well, > 128"},
		},
		{
			file: `{"messages": [` + hi +
				`, {"role": "function_call", "content": "12345"}, {"role": "observation", "content": "ok"}]}`,
			want: []string{"Hi > 2"}, notice: "tool_calls_left_out",
		},
		{file: "Inputs,,\nConversation ID,Turn,Utterance\nx,1,a\nx,2,b\n", want: []string{"a > 128 | b > 128"}},
		{
			file: "turn-column.csv",
			want: []string{"Plan a picnic. > 128 | What if it rains? > 128",
				"Plan a walk. > 128 | Make it shorter. > 128"},
		},
		{file: "messages-in-cell.csv", want: slate, notice: "not used: id."},
		{file: "messages-in-cell.tsv", want: slate, notice: "not used: label."},
		{
			file: "id,prompt\n,\"[1, 2]\"\n,\"{\"\"prompt\"\": 1}\"\n",
			want: []string{"[1, 2] > 128", "{prompt: 1} > 128"},
		},
		{
			file: "messages-under-input.jsonl",
			want: []string{"system: Answer in one word. + What do bees make? > 128"}, notice: "not used: ideal.",
		},
		{file: `{"dialog": [` + hi + `]}`, want: []string{"Hi > 128"}},
		{file: `{"data": [{"prompt": "a"}, {"prompt": "b"}]}`, want: []string{"a > 128", "b > 128"}},
		{
			file:   "header-row.jsonl",
			want:   []string{"When do I sow beans? > 20", "When do I prune roses? > 30", "When do I lift onions? > 40"},
			notice: "index",
		},
		{file: "input,output\n310,25\n", want: []string{"310 > 128"}, notice: "doubtful_prompts"},
		{
			file: "input,output\n310,25\n", options: mapped("prompt-tokens=input,output-tokens=output"),
			want: []string{"310 words > 25"},
		},
		{
			file: "Ask,Facts,Said,text\nq,c,12345,x\n", options: mapped("prompt=ask,context=facts,reply=said"),
			want: []string{"c\n\nq > 2"}, notice: "not used: text.",
		},
		{
			file: `{"a": {"b": "q", "top_p": 1}, "c": [{"n": 7}]}`, options: mapped("prompt=a.b,output_length=c.0.n"),
			want: []string{"q + {top_p:1} > 7"},
		},

		{file: "prompts.parquet", want: three},
		{file: "prompts.xlsx", want: three},
		{file: "nested.parquet", want: []string{
			"Hi + assistant: Hello + {content:[PNG,Name this colour.],role:user} + {temperature:0.2} > 5",
			"{content:[And this?,PNG],role:user} > 128", "None here. > 7",
		}},
		{
			file: "windows-1250.csv", options: FileOptions{Encoding: "windows-1250"},
			want: []string{"Opisz żółtą łódź. > 128"},
		},
		{
			file:    "Caf\xe9\n\x93Spa\xdf\x94, \xab\xa0caf\xe9\xa0\xbb\n",
			want:    []string{"Café > 128", "“Spaß”, «\u00a0café\u00a0» > 128"},
			options: FileOptions{Encoding: "windows-1252"},
		},
	} {
		c.check(t, nil)
	}
}

func TestTracesAndTheirTimes(t *testing.T) {
	t.Parallel()
	lengths := func(header string, times ...string) string {
		return header + "\tinput_length\toutput_length\n" + strings.Join(times, "\t40\t8\n") + "\t40\t8\n"
	}
	due := func(times ...string) (want []string) {
		for _, at := range times {
			want = append(want, at+" 40 words > 8")
		}
		return want
	}
	ticks := []string{"0s Name a tree. > 10", "0s Name a bird. > 11", "400ms Name a fish. > 12",
		"900ms Name a moth. > 13"}
	midnight := []string{"0s 40 words > 8", "125ms 50 words > 9"}
	call := func(at int, text string) string {
		return fmt.Sprintf(`{"Meta": {"received_at": "2026-01-02T03:04:0%dZ"}, `+
			`"call": {"headers": {"Authorization": "sk-1"}, "json": `+
			`{"api_key": "sk-1", "max_tokens": 99, "messages": [{"role": "user", "content": %q}]}}, `+
			`"Reply": {"messages": [{"role": "assistant", "content": "no"}], "usage": {"completion_tokens": %[1]d}}}`+
			"\n", at, text)
	}
	for _, c := range []fileCase{
		{file: "gateway-log.jsonl", notice: "--row-models", want: []string{
			"0s Suggest a soup. + {temperature:0.3} > 21", "500ms Suggest a salad. + {temperature:0.3} > 34",
			"1.5s Suggest a pudding. + {temperature:0.3} > 13",
		}},
		{file: call(3, "b") + call(1, "a") + call(4, "c"),
			options: mapped("prompt=call.json.messages,time=Meta.received_at"),
			want:    []string{"0s a > 1", "2s b > 3", "3s c > 4"}, notice: "not used: api_key, max_tokens, headers."},
		{
			file: `{"start_time": 1780000000, "input": [{"role": "user", "content": "a"}], ` +
				`"usage": {"input": 3, "output": 6}}`, want: []string{"0s a > 6"},
		},
		{
			file: `{"ts": 1780000000, "request": {"prompt": "a"}, "response": {"choices": [{"text": "12345"}]}}`,
			want: []string{"0s a > 2"},
		},
		{
			file: "seconds.csv", options: FileOptions{TimeUnit: time.Second},
			want: []string{"0s 40 words > 8", "1s 50 words > 8"},
		},
		{file: "large-milliseconds.csv", want: []string{"0s 40 words > 8", "2ms 50 words > 8", "5ms 60 words > 8"}},
		{file: "decimal-comma.tsv", want: []string{"0s 40 words > 8", "125ms 50 words > 8", "750ms 60 words > 8"}},
		{file: lengths("timestamp_s", "1,000", "1,250", "2,5"), want: due("0s", "250ms", "1.5s")},
		{file: lengths("timestamp_s", "1,000", "1,250"), want: due("0s", "4m10s"), notice: "taken to mark thousands"},
		{file: lengths("Timestamps", "1700000000000", "1700000000002"), want: due("0s", "2ms")},
		{file: lengths("timestamp", "0s", "1.5s"), want: due("0s", "1.5s")},
		{
			file: "timestamp,input_length,output_length,hash_ids\n0,40,8,[]\n2,40,8,[]\n",
			want: due("0s", "2ms"), notice: "read as Mooncake's milliseconds",
		},
		{file: lengths("Arrival time (µs)", "0", "2"), want: due("0s", "2µs")},
		{file: lengths("seenAtMs", "0", "2"), options: mapped("time=seenAtMs"), want: due("0s", "2ms")},
		{
			file: "burstgpt.csv", want: []string{"0s 310 words > 25", "1s 120 words > 40", "3s 95 words > 12"},
			notice: "Log Type",
		},
		{
			file: "bailian.jsonl", want: []string{"0s 40 words > 9", "412ms 30 words > 14", "1.875s 70 words > 11"},
			notice: "chat_id",
		},
		{file: "vidur.csv", want: []string{"0s 210 words > 15", "350ms 88 words > 32", "1.2s 460 words > 9"}},
		{file: "requests-per-tick.jsonl", want: ticks, notice: "Prompt Length"},
		{file: "requests-per-tick.parquet", want: ticks, notice: "Prompt Length"},
		{file: "times.parquet", want: midnight},
		{file: "spark-times.parquet", want: midnight},
		{file: "times.xlsx", want: midnight, notice: `only the sheet "Log" was read`},
	} {
		c.check(t, trace())
	}
}

func TestRefusalsNameARemedy(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file    string
		trace   *Trace
		options FileOptions
		want    string
	}{
		{
			file: "when,in,out\n1,2,3\n2,3,4\n", trace: trace(),
			want: "(its columns: when, in, out); say which is which, as in --map time=COLUMN",
		},
		{
			file: "when,in,out\n1,2,3\n", trace: trace(),
			options: mapped("time=when,prompt-tokens=in,output-tokens=out"),
			want:    "unknown unit; give it with --time-unit",
		},
		{file: "arrival,input_length,output_length\n1,2,3\n", trace: trace(), want: "--time-unit"},
		{file: "timestamp,prompt_len,output_len\n1,2,3\n", trace: trace(), want: "--time-unit"},
		{file: `{"timestamp": 5, "request": {"prompt": "a"}}`, trace: trace(), want: "--time-unit"},
		{
			file: `{"ask": "a", "n": 1}`,
			want: "(its fields: ask, n); fill it in, or say which is which, as in --map prompt=COLUMN",
		},
		{
			file: `{"prompt": "a"}`, options: mapped("output-tokens=n"),
			want: `--map names "n" as the output-tokens, but no row has a value there`,
		},
		{file: "id,prompt,note\n1,,to do\n2,b,\n", want: ":2: the row has no prompt"},
		{file: "windows-1250.csv", want: ":2: the text is not utf-8; save it as UTF-8, or name a data file's encoding"},
		{
			file: "seconds.csv", trace: trace(),
			want: `:2: timestamp "0" is a number of unknown unit; give it with --time-unit`,
		},
		{file: `{"timestamp": 5, "prompt": "a"}`, trace: trace(), want: "--time-unit"},
		{file: `{"timestamps": 5, "prompt": "a"}`, trace: trace(), want: "--time-unit"},
		{file: `{"timestamp_s": 1700000000000, "prompt": "a"}`, trace: trace(), want: "--time-unit"},
		{
			file: `{"messages": [{"role": "user", "content": "a"}], "images": ["data"]}`,
			want: `the image "data" is not in a known format`,
		},
		{file: `{"prompt": "a", "max_tokens": 1e20}`, want: "over the limit of 10 million tokens"},
	} {
		_, err := openWith(t.Context(), sample(t, c.file), c.trace, c.options)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestRowsShareThePrefixesThatTheirBlocksSay(t *testing.T) {
	t.Parallel()
	texts := func(file string, tr *Trace) (all [][]string) {
		items, _ := itemsOf(t, file, tr, FileOptions{})
		for _, item := range items {
			all = append(all, strings.Fields(item.Turns[0].Messages()[0].Content))
		}
		return all
	}
	rows := texts("hash-ids.jsonl", nil)
	assert.Len(t, rows[0], 1024)
	assert.Equal(t, rows[0], rows[2])
	assert.Equal(t, rows[0][:512], rows[1][:512])
	assert.NotEqual(t, rows[0][512:520], rows[1][512:520])

	rows = texts("bailian.jsonl", trace())
	assert.Equal(t, rows[0][:32], rows[2][:32])
	assert.NotEqual(t, rows[0][32:40], rows[2][32:40])
	_, err := openWith(t.Context(), "testdata/bailian.jsonl", trace(), FileOptions{BlockSize: 512})
	assert.ErrorContains(t, err, "should list 1 blocks of 512 tokens")
}

func TestASecondPassOverBlocksMissesTheCache(t *testing.T) {
	t.Parallel()
	w, err := open("testdata/hash-ids.jsonl", nil)
	require.NoError(t, err)
	defer w.Close()
	var starts []string
	for source := w.Source(1); len(starts) < 5; {
		item, err := source.Next()
		require.NoError(t, err)
		starts = append(starts, item.Turns[0].Messages()[0].Content[:100])
	}
	assert.NotEqual(t, starts[0], starts[3])
	assert.Equal(t, starts[3], starts[4])
}

func TestRowModels(t *testing.T) {
	t.Parallel()
	items, info := itemsOf(t, "row-fields.jsonl", nil, FileOptions{RowModels: true})
	assert.Equal(t, []string{"small", "large"}, info.Models)
	assert.Equal(t, "large", items[1].Turns[0].Model)
	assert.Empty(t, info.Notices)

	items, info = itemsOf(t, "row-fields.jsonl", nil, FileOptions{})
	assert.Empty(t, info.Models)
	assert.Empty(t, items[1].Turns[0].Model)
}

func TestABatchPassesOnAllButSecrets(t *testing.T) {
	t.Parallel()
	fileCase{
		file:   `{"body": {"prompt": "a", "best_of": 2, "api_key": "sk-1", "metadata": {"headers": {"x": "sk-1"}}}}`,
		want:   []string{"a + {best_of:2} > 128"},
		notice: "not used: api_key, metadata.",
	}.check(t, nil)
}

func TestDigestsFollowWhatIsAsked(t *testing.T) {
	t.Parallel()
	digest := func(file string) string {
		_, info := itemsOf(t, file, nil, FileOptions{})
		return info.Digest
	}
	assert.Equal(t, "25982185122e",
		digest(`{"id": 1, "body": {"messages": [{"role": "user", "content": "a"}], "temperature": 0, `+
			`"max_tokens": 9}}`), "as saved runs have it")
	assert.Equal(t, digest("bfcl.jsonl"), digest("bfcl.parquet"))
	assert.Equal(t, digest(`{"prompt": "a", "stop": ["é"]}`), digest(`{"Stop": ["\u00e9"], "prompt": "a"}`))
	assert.NotEqual(t, digest(`{"prompt": "a", "top_p": 1}`), digest(`{"prompt": "a", "top_p": 0.5}`))
}

func TestSummaries(t *testing.T) {
	t.Parallel()
	_, info := itemsOf(t, "burstgpt.csv", trace(), FileOptions{})
	assert.Equal(t, "burstgpt.csv has 3 rows over 3s (times in seconds), 0.667 a second; prompts average 175 tokens, "+
		"and replies 25.7. Skipped as failed: 1 more row with a reply of 0 tokens.", info.Summary)
	_, info = itemsOf(t, "prompts.parquet", nil, FileOptions{})
	assert.Equal(t, "prompts.parquet has 3 rows; prompts average about 4.33 tokens, and replies 30.", info.Summary)

	w, err := open(save(t, "big.txt", strings.Repeat(strings.Repeat("x", 399)+"\n", 50_000)), nil)
	require.NoError(t, err)
	assert.Contains(t, w.Files[0].Summary, "The start of big.txt (the rest is read during the run) has 5,000 rows")
}

func TestReadingEndsOnceTheContextIsDone(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	nothingToSend := `{"prompt": "a"}` + "\n" + strings.Repeat(`{"conversations": []}`+"\n", 20_000)
	w, err := openWith(ctx, save(t, "data", nothingToSend), nil, FileOptions{})
	require.NoError(t, err)
	defer w.Close()
	source := w.Source(1)
	_, err = source.Next()
	require.NoError(t, err)

	cancel()
	_, err = source.Next()
	assert.ErrorIs(t, err, context.Canceled, "in a run")
	for _, file := range []string{"prompts.parquet", "prompts.xlsx", "history.json", "turn-column.csv"} {
		_, err := openWith(ctx, sample(t, file), nil, FileOptions{})
		assert.ErrorIs(t, err, context.Canceled, file)
	}
}
