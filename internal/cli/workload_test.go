package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/scenarios"
)

func TestACachingServerIsNeverHitByAccident(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("quick")
		r.write("two.txt", strings.Repeat("one ", 60)+"\n"+strings.Repeat("two ", 60))
		for _, flags := range []string{"", "", "--warmup 5", "--dataset two.txt", "--dataset two.txt --unique always"} {
			for _, l := range r.json(0, "-c 1,2 -n 6 --output-tokens 2 "+flags).Levels {
				assert.Zero(r, *l.Tokens.Cached, flags)
			}
		}
		again := r.level(0, "-c 1 -n 2 --output-tokens 2 --dataset two.txt")
		assert.Contains(r, again.Warnings[0].Message, "add --unique always")
		asked := r.level(0, "-c 1 -n 20 --output-tokens 2 --dataset two.txt --unique never")
		assert.Greater(r, *asked.Lengths.CachedShare, 0.9)
		assert.NotContains(r, codes(asked), "cache_hits")
	})
}

func TestSharedPrefixesHitTheCacheOnPurpose(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("quick")
		l := r.level(0, "-c 2 -n 100 --output-tokens 2 --prefix-tokens 900 --prefixes 4 --prompt-tokens 50..150")
		assert.Equal(r, *l.Lengths.Prompt.Asked, *l.Lengths.Prompt.Mean)
		assert.True(r, *l.Lengths.Prompt.Min >= 950 && *l.Lengths.Prompt.Max <= 1050)
		assert.InDelta(r, 0.9, *l.Lengths.CachedShare, 0.015)
		assert.Empty(r, codes(l))
		assert.Regexp(r, `prompt 1,0\d\d \(9\d\d to 10\d\d, asked 1,0\d\d\), output 2 \(asked 2\), \d\d.\d% cached`,
			oneLine(r.run("-c 1 -n 30 --output-tokens 2 --prefix-tokens 900 --prompt-tokens 60..180").stdout))
	})
}

func TestConversationsCarryTheRealReplies(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{answer: func(w *reply, n int) {
			w.send(`{"choices":[{"delta":{"reasoning":"hm"}}]}`)
			w.sleep(100 * ms)
			w.send(`{"choices":[{"delta":{"content":"日本語%d"}}]}`, n)
			w.finish(w.words(), w.MaxTokens, 0)
		}}
		r.serve(m)
		l := r.level(0, "--rate 1/m --arrivals even -n 5 --turns 3 --think-time 2s --prompt-tokens 10 --warmup 0")
		var at []time.Duration
		for _, a := range m.log {
			at = append(at, a.At.Sub(m.log[0].At))
		}
		assert.Equal(r, []time.Duration{0, 2100 * ms, 4200 * ms, time.Minute, time.Minute + 2100*ms}, at, "it is conversations that arrive")
		assert.True(r, strings.HasPrefix(m.log[2].Prompt, m.log[1].Prompt+"日本語2 "))
		assert.Equal(r, map[string]any{"role": "assistant", "content": "日本語1"}, m.log[2].Body["messages"].([]any)[1])
		require.Len(r, l.Turns, 3)
		for i, turn := range l.Turns {
			assert.Equal(r, []float64{float64(10 + 11*i), 0}, []float64{*turn.PromptTokens, *turn.TTFT.Max})
		}
		assert.Equal(r, 100.0, *l.TTFA.P50)
	})
}

func TestConversationsThatFailOrStallDoNotHoldUpTheRun(t *testing.T) {
	for _, load := range []string{"-c 3", "--rate 2"} {
		virtual(t, func(r *rig) {
			r.simulate("error-rate=0.1,stall-rate=0.08")
			res := r.run(load + " -d 10s --grace 2s --turns 4 --think-time 100ms --output-tokens 10 --warmup 0 --no-fail")
			assert.Equal(r, 0, res.code)
			assert.Contains(r, res.stdout, "× stalled")
			assert.Less(r, res.took, 12100*ms)
		})
	}
}

func TestWholeMessagesPassThrough(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		r.write("rich.jsonl", `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:x"}}]}],"tools":[{"type":"function"}]}`)
		r.json(0, "-c 1 -n 2 --warmup 0 --dataset rich.jsonl")
		image := map[string]any{"type": "image_url", "image_url": map[string]any{"url": "data:x"}}
		assert.Equal(r, []any{map[string]any{"role": "user", "content": []any{image}}}, m.log[0].Body["messages"])
		assert.Equal(r, []any{map[string]any{"type": "function"}}, m.log[1].Body["tools"])
		assert.Equal(r, image, m.log[1].Body["messages"].([]any)[0].(map[string]any)["content"].([]any)[1], "after the mark of a repeat")

		r.simulate("quick")
		res := r.run("-c 1 --dataset rich.jsonl --api ollama")
		assert.Equal(r, 2, res.code)
		assert.Contains(r, res.stderr, "use --api chat")
	})
}

func TestABrokenRowEarlyOrLate(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.write("early.jsonl", `{"prompt":"a"}`+"\n{")
		assert.Equal(r, 2, r.run("-c 1 --dataset early.jsonl").code)

		m := &mock{}
		r.serve(m)
		r.write("late.jsonl", strings.Repeat(`{"prompt":"a","padding":"`+strings.Repeat("x", 1<<20)+"\"}\n", 20)+"{")
		assert.Equal(r, 10, r.level(0, "-c 1 -n 10 --dataset late.jsonl").Requests.OK, "the end is never read")
		for _, load := range []string{"-c 2", "--rate 10"} {
			run := r.json(3, load+" -n 50 --output-tokens 2 --dataset late.jsonl")
			assert.Contains(r, run.Error, "late.jsonl:21: the row ends before its JSON does")
			assert.Equal(r, 20, run.Levels[0].Requests.OK)
		}
	})
}

func TestATraceKeepsItsTimesSizesAndPrefixes(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("context=2000")
		var text string
		for _, row := range [][4]any{{0, 1100, 5, "1,2,3"}, {60_000, 1200, 6, "1,2,4"}, {60_000, 600, 7, "5,6"}, {1_200_000, 2500, 8, "1,7,8,9,10"}} {
			text += fmt.Sprintf(`{"timestamp":%d,"input_length":%d,"output_length":%d,"hash_ids":[%s],"session_id":"one"}`+"\n", row[:]...)
		}
		r.write("trace.jsonl", text)
		play := func(name, flags string) (l *results.Level, rows []string) {
			l = r.level(0, "--out "+name+" "+flags)
			for _, rec := range r.records(name) {
				rows = append(rows, fmt.Sprint((rec.Due-l.Start).Seconds(), *rec.PromptTokens, rec.OutputTokens, *rec.CachedTokens))
			}
			return l, rows
		}
		l, rows := play("a", "--trace trace.jsonl --speed 2")
		assert.ElementsMatch(r, []string{"0 1100 5 0", "30 1200 6 1024", "30 600 7 0", "600 1984 8 512"}, rows, "a row is the whole prompt")
		assert.Equal(r, []any{"trace_end", 1}, []any{l.Stopped, l.Lengths.Clipped})
		assert.Contains(r, codes(l), "rows_changed")

		_, rows = play("b", "--trace a/requests.jsonl -d 1m")
		assert.ElementsMatch(r, []string{"0 1100 5 0", "30 1200 6 0", "30 600 7 0"}, rows)

		l, rows = play("c", "--trace trace.jsonl --window 1m.. --too-long skip --warmup 2")
		assert.ElementsMatch(r, []string{"0 1200 6 0", "0 600 7 0"}, rows)
		assert.Equal(r, 1, l.Skipped)
	})
}

func TestEveryBuiltInScenarioRuns(t *testing.T) {
	skipIfShort(t)
	require.Equal(t, []string{"agent", "agent-tools", "chat", "offline-batch", "rag", "slots-lab", "spike"}, scenarios.Names())
	for _, name := range scenarios.Names() {
		virtual(t, func(r *rig) {
			r.simulate("stop-after=20")
			run := r.json(0, "run "+name)
			assert.Equal(r, name, run.Label)
			for _, l := range run.Levels {
				assert.Greater(r, l.Requests.OK, 20, name)
			}
			if l := run.Levels[0]; name == "offline-batch" {
				assert.InEpsilon(r, 1e6/3600 / *l.Throughput.OutputTokens, l.Cost.Output, 1e-9)
			}
		})
	}
}

func TestStagesAndClasses(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(w.MaxTokens, 10*ms) }})
		r.write("sub/prompts.txt", "from a file")
		r.write("sub/mix.yaml", "\ufeff"+strings.ReplaceAll(`Arrivals: even
extra_body: {temperature: 0}
note: {gpu: none}
slo: errors<1%
stages:
  - {name: ramp, rate: 0, ramp-to: 10, duration: 20s}
  - {name: pause, rate: 0, duration: 5s}
  - {name: spike, rate: 100, duration: 3s}
classes:
  - {name: short, weight: 3, output-tokens: 2, slo: e2e<50ms}
  - {name: long, dataset: prompts.txt, output-tokens: 10, slo: e2e<50ms}
`, "\n", "\r\n"))
		run := r.json(1, "run sub/mix.yaml --out run --note os=any")
		l := run.Levels[0]
		assert.Equal(r, map[string]string{"gpu": "none", "os": "any"}, run.Method.Notes)
		assert.Equal(r, []int{100, 0, 300}, []int{l.Stages[0].Requests.OK, l.Stages[1].Requests.OK, l.Stages[2].Requests.OK})
		for _, rec := range r.records("run") {
			if rec.Seq == 25 {
				assert.InDelta(r, 10, (rec.Due - l.Start).Seconds(), 1e-6, "a quarter of a ramp's requests come in its first half")
			}
		}
		short, long := l.Classes[0], l.Classes[1]
		assert.InDelta(r, 300, short.Requests.OK, 25)
		assert.Equal(r, []any{20.0, true, 100.0, false}, []any{*short.E2E.P50, *short.SLOs[0].Met, *long.E2E.P50, *long.SLOs[0].Met})
		assert.InDelta(r, float64(short.Requests.OK), *l.Goodput*l.Duration, 1e-6)
		assert.Contains(r, oneLine(r.run("report run").stdout), "FAIL long: e2e<50ms@p95 was missed")
		assert.Len(r, r.level(0, "report run --slo e2e<1s").Verdicts(), 1)

		l = r.level(0, "run sub/mix.yaml -n 10 --output-tokens 3")
		assert.Equal(r, 30, l.Tokens.Output, "flags override the file")
	})
}

func TestABadScenarioNamesItsLine(t *testing.T) {
	virtual(t, func(r *rig) {
		for want, text := range map[string]string{
			`bad.yaml:2: unknown key "concurency"; did you mean "concurrency"?`: "seed: 1\nconcurency: 2",
			`bad.yaml:3: unknown key "wieght"; did you mean "weight"?`:          "classes:\n- name: a\n  wieght: 2",
			`bad.yaml:1: rate: "fast" is not a rate`:                            "rate: fast",
			`bad.yaml:2: "rate" is already set on line 1`:                       "rate: 1\nRATE: 2",
			"bad.yaml:1: duration: expected one value":                          "duration: [1s, 2s]",
			"bad.yaml:1: rate: expected a plain list":                           "rate: &a [*a]",
			"bad.yaml:2: a stage needs a rate and a duration":                   "stages:\n- rate: 1",
			"bad.yaml:1: a class needs a name of its own":                       "classes: [{weight: 1}]",
			"bad.yaml:1: expected keys and values":                              "- 1",
			"is not valid YAML (line 2":                                         "slo:\n\t- a",
			"more than one YAML document":                                       "seed: 1\n---\nseed: 2",
			"is empty":                                                          "# nothing",
		} {
			r.write("bad.yaml", text)
			res := r.run("run bad.yaml")
			assert.Equal(r, 2, res.code, want)
			assert.Contains(r, res.stderr, want)
		}
		assert.Contains(r, r.run("run chta").stderr, "try one of: agent, agent-tools, chat")
	})
}

// The figures were measured with Llama 3.2 3B on Ollama, on an M1 Pro.
func TestTheProbeReproducesThePublishedSingleRequests(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("m1-pro")
		assert.Len(r, decode[results.Probe](r, 0, "probe").Conditions, 3, "nothing is unloaded unasked")
		c := decode[results.Probe](r, 0, "probe --cold --api ollama").Conditions
		warm, long, cached, cold := c[0], c[1], c[2], c[3]
		got := []float64{*warm.TTFT.P50, *warm.ITL.P50, *long.TTFT.P50, *long.ITL.P50, *cold.TTFT.P50, *cold.Server.Load, *cold.Server.Prefill}
		r.Logf("%.1f, cached %.1f", got, *cached.TTFT.P50)
		assert.InEpsilonSlice(r, []float64{145, 18.5, 2620, 22.9, 2570, 2019, 531}, got, 0.15)
		assert.True(r, *cached.TTFT.P50 >= 36*0.85 && *cached.TTFT.P50 <= 49*1.15)
		assert.InDelta(r, 16, *cold.Overhead, 0.01, "the preset's overhead, which its own timings leave out")
		assert.InEpsilon(r, 1420 / *long.Server.Prefill * 1000, *long.PrefillTPS, 1e-9)

		r.serve(&mock{})
		assert.Equal(r, 2, r.run("probe --cold").code)
	})
}
