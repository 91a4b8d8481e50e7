package workload_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestSinglePromptsMakeConversations(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		r.Write("prompts.txt", "one\ntwo\nthree\nfour\n")
		r.JSON(0, "--dataset prompts.txt --turns 2 -c 1 -n 4 --output-tokens 2 --warmup 0")
		assert.Equal(t, []string{"one re re two", "three re re four"},
			[]string{rig.OneLine(m.Log[1].Prompt), rig.OneLine(m.Log[3].Prompt)})
	})
}

func TestNoPromptSharesAPrefix(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		for range 2 {
			r.JSON(0, "-c 1,2 -n 100 --seed 7 --prompt-tokens 32..64 --output-tokens 2..4")
		}
		starts, lengths := map[string]bool{}, []string{}
		for _, a := range m.Log {
			words := strings.Fields(a.Prompt)
			starts[strings.Join(words[:6], " ")] = true
			lengths = append(lengths, fmt.Sprint(len(words), a.MaxTokens))
		}
		require.Len(r, m.Log, 2*(3+200), "with the warm-ups")
		assert.Len(r, starts, len(m.Log))
		assert.ElementsMatch(r, lengths[:203], lengths[203:], "the seed fixes the lengths")
	})
}

func TestArrivalsDoNotDependOnLengths(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		offsets := func(name, flags string) map[int]stats.Time {
			start := r.Level(0, "--rate 5 -n 30 --out "+name+" "+flags).Start
			dues := map[int]stats.Time{}
			for _, rec := range r.Records(name) {
				dues[rec.Seq] = rec.Due - start
			}
			return dues
		}
		base := offsets("a", "")
		assert.Equal(r, base, offsets("b", "--output-tokens 20~5"))
		assert.NotEqual(r, base, offsets("c", "--seed 2"))
	})
}

func TestACachingServerIsNeverHitByAccident(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("quick")
		r.Write("two.txt", strings.Repeat("one ", 60)+"\n"+strings.Repeat("two ", 60))
		for _, flags := range []string{"", "", "--warmup 5", "--dataset two.txt", "--dataset two.txt --unique always"} {
			for _, l := range r.JSON(0, "-c 1,2 -n 6 --output-tokens 2 "+flags).Levels {
				assert.Zero(r, *l.Tokens.Cached, flags)
			}
		}
		again := r.Level(0, "-c 1 -n 2 --output-tokens 2 --dataset two.txt")
		assert.Contains(r, again.Warnings[0].Message, "Add --unique always")
		asked := r.Level(0, "-c 1 -n 20 --output-tokens 2 --dataset two.txt --unique never")
		assert.Greater(r, *asked.Lengths.CachedShare, 0.9)
		assert.NotContains(r, rig.Codes(asked), "cache_hits")
	})
}

func TestSharedPrefixesHitTheCacheOnPurpose(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate("quick")
		l := r.Level(0, "-c 2 -n 100 --output-tokens 2 --prefix-tokens 900 --prefixes 4 --prompt-tokens 50..150")
		assert.Equal(r, *l.Lengths.Prompt.Asked, *l.Lengths.Prompt.Mean)
		assert.True(r, *l.Lengths.Prompt.Min >= 950 && *l.Lengths.Prompt.Max <= 1050)
		assert.InDelta(r, 0.9, *l.Lengths.CachedShare, 0.015)
		assert.Empty(r, rig.Codes(l))
		assert.Regexp(r, `prompt 1,0\d\d \(9\d\d to 10\d\d, asked 1,0\d\d\), output 2 \(asked 2\), \d\d.\d% cached`,
			rig.OneLine(r.Run("-c 1 -n 30 --output-tokens 2 --prefix-tokens 900 --prompt-tokens 60..180 -v").Stdout))
	})
}

func TestConversationsCarryTheRealReplies(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		m := &mock.Server{Answer: func(w *mock.Reply, n int) {
			w.Send(`{"choices":[{"delta":{"reasoning":"hm"}}]}`)
			w.Sleep(100 * time.Millisecond)
			w.Send(`{"choices":[{"delta":{"content":"日本語%d"}}]}`, n)
			w.Finish(w.Words(), w.MaxTokens, 0)
		}}
		r.Serve(m)
		l := r.Level(0, "--rate 1/m --arrivals even -n 5 --turns 3 --think-time 2s --prompt-tokens 10 --warmup 0")
		var at []time.Duration
		for _, a := range m.Log {
			at = append(at, a.At.Sub(m.Log[0].At))
		}
		assert.Equal(r,
			[]time.Duration{0, 2100 * time.Millisecond, 4200 * time.Millisecond, time.Minute,
				time.Minute + 2100*time.Millisecond}, at,
			"it is conversations that arrive")
		assert.True(r, strings.HasPrefix(m.Log[2].Prompt, m.Log[1].Prompt+"日本語2 "))
		assert.Equal(r, map[string]any{"role": "assistant", "content": "日本語1"}, m.Log[2].Body["messages"].([]any)[1])
		require.Len(r, l.Turns, 3)
		for i, turn := range l.Turns {
			assert.Equal(r, []float64{float64(10 + 11*i), 0}, []float64{*turn.PromptTokens, *turn.TTFT.Max})
		}
		assert.Equal(r, 100.0, *l.TTFA.P50)
	})
}

func TestWholeMessagesPassThrough(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		r.Write("rich.jsonl", `{"messages":[{"role":"user","content":[{"type":"image_url",`+
			`"image_url":{"url":"data:x"}}]}],"tools":[{"type":"function"}]}`)
		r.JSON(0, "-c 1 -n 2 --warmup 0 --dataset rich.jsonl")
		image := map[string]any{"type": "image_url", "image_url": map[string]any{"url": "data:x"}}
		assert.Equal(r, []any{map[string]any{"role": "user", "content": []any{image}}}, m.Log[0].Body["messages"])
		assert.Equal(r, []any{map[string]any{"type": "function"}}, m.Log[1].Body["tools"])
		assert.Equal(r, image, m.Log[1].Body["messages"].([]any)[0].(map[string]any)["content"].([]any)[1],
			"after the mark of a repeat")

		r.Simulate("quick")
		res := r.Run("-c 1 --dataset rich.jsonl --api ollama")
		assert.Equal(r, 2, res.Code)
		assert.Contains(r, res.Stderr, "use --api chat")
	})
}

func TestABrokenRowEarlyOrLate(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("early.jsonl", `{"prompt":"a"}`+"\n{")
		assert.Equal(r, 2, r.Run("-c 1 --dataset early.jsonl").Code)

		m := &mock.Server{}
		r.Serve(m)
		r.Write("late.jsonl", strings.Repeat(`{"prompt":"a","padding":"`+strings.Repeat("x", 1<<20)+"\"}\n", 20)+"{")
		assert.Equal(r, 10, r.Level(0, "-c 1 -n 10 --dataset late.jsonl").Requests.OK, "the end is never read")
		for _, load := range []string{"-c 2", "--rate 10"} {
			run := r.JSON(3, load+" -n 50 --output-tokens 2 --dataset late.jsonl")
			assert.Contains(r, run.Error, "late.jsonl:21: the row ends before its JSON does")
			assert.Equal(r, 20, run.Levels[0].Requests.OK)
		}
	})
}

func TestATraceKeepsItsTimesSizesAndPrefixes(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("context=2000")
		var text string
		for _, row := range [][4]any{
			{0, 1100, 5, "1,2,3"}, {60_000, 1200, 6, "1,2,4"}, {60_000, 600, 7, "5,6"},
			{1_200_000, 2500, 8, "1,7,8,9,10"},
		} {
			text += fmt.Sprintf(`{"timestamp":%d,"input_length":%d,"output_length":%d,"hash_ids":[%s],`+
				`"session_id":"one"}`+"\n", row[:]...)
		}
		r.Write("trace.jsonl", text)
		play := func(name, flags string) (l *results.Level, rows []string) {
			l = r.Level(0, "--out "+name+" "+flags)
			for _, rec := range r.Records(name) {
				rows = append(rows, fmt.Sprint((rec.Due-l.Start).Seconds(), *rec.PromptTokens, rec.OutputTokens,
					*rec.CachedTokens))
			}
			return l, rows
		}
		l, rows := play("a", "--trace trace.jsonl --speed 2")
		assert.ElementsMatch(r, []string{"0 1100 5 0", "30 1200 6 1024", "30 600 7 0", "600 1984 8 512"}, rows,
			"a row is the whole prompt")
		assert.Equal(r, []any{"trace_end", 1}, []any{l.Stopped, l.Lengths.Clipped})
		assert.Contains(r, rig.Codes(l), "rows_changed")

		_, rows = play("b", "--trace a/requests.jsonl -d 1m")
		assert.ElementsMatch(r, []string{"0 1100 5 0", "30 1200 6 0", "30 600 7 0"}, rows)

		l, rows = play("c", "--trace trace.jsonl --window 1m.. --too-long skip --warmup 2")
		assert.ElementsMatch(r, []string{"0 1200 6 0", "0 600 7 0"}, rows)
		assert.Equal(r, 1, l.Skipped)
	})
}

func TestARecordedCallTakesThePlaceOfTheReply(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		var last []byte
		simulator := r.Simulator("context=2000")
		r.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			if bytes.Contains(body, []byte("a.txt")) {
				last = body
			}
			req.Body = io.NopCloser(bytes.NewReader(body))
			simulator.ServeHTTP(w, req)
		}))
		r.Write("rows.jsonl", `{"conversation_id": "a", "turn": 1, "role": "user", "content": "List."}
			{"conversation_id": "a", "turn": 2, "role": "assistant",
				"tool_calls": [{"id": "c", "function": {"name": "ls"}}]}
			{"conversation_id": "a", "turn": 3, "role": "tool",
				"tool_results": [{"tool_call_id": "c", "content": "a.txt"}]}`)
		r.Level(0, "--dataset rows.jsonl -c 1 -n 2")
		assert.Equal(r, `["user","assistant","tool"]`, gjson.GetBytes(last, "messages.#.role").Raw)
		assert.Equal(r, "c", gjson.GetBytes(last, "messages.1.tool_calls.0.id").Str)
	})
}
