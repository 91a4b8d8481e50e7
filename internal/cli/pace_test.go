package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// endsAfter16 has 16 words to say. Forced on by ignore_eos alone, it makes end-of-sequence tokens, which have no text.
func endsAfter16(g *generation) {
	g.say(min(g.limit, max(16, g.number("min_tokens"))))
	if g.body["ignore_eos"] == true {
		g.each(g.limit-g.made, text(""))
	} else if g.made < g.limit {
		g.silent(1)
		g.reason = "stop"
	}
}

// callsTool keeps back the tokens before and after the arguments, as vLLM's parsers do.
func callsTool(g *generation) {
	g.silent(g.limit / 4)
	g.each(max(1, g.limit/5), object{"tool_calls": []object{{"function": object{"arguments": `"a`}}}})
	g.silent(g.limit - g.made)
}

// inBlocks releases tokens so many at a time: with a chunk for each token, or one for the whole block.
func inBlocks(size int, oneChunk bool) func(*generation) {
	return func(g *generation) {
		for g.made < g.limit {
			n := min(size, g.limit-g.made)
			g.silent(n)
			if oneChunk {
				g.delta(text(strings.Repeat("word ", n)))
				continue
			}
			for range n {
				g.delta(text("word "))
			}
		}
	}
}

// spells repeats one token, so many in the first chunk and in each later one, and ends with some silent ones.
func spells(token string, first, later, silent int) func(*generation) {
	return func(g *generation) {
		for size := first; g.made < max(1, g.limit-silent); size = later {
			n := min(size, max(1, g.limit-silent)-g.made)
			g.silent(n)
			g.delta(text(strings.Repeat(token, n)))
		}
		g.silent(g.limit - g.made)
	}
}

// thinks sends the deltas once its reasoning is done, and then answers.
func thinks(usage func(*generation) object, deltas ...object) func(*generation) {
	return func(g *generation) {
		g.silent(g.reasoning())
		for _, d := range deltas {
			g.delta(d)
		}
		g.say(g.limit - g.made)
		g.usage = usage(g)
	}
}

func counted(g *generation) object {
	details := object{"reasoning_tokens": g.reasoning(), "thinking_tokens": g.reasoning()}
	return object{"completion_tokens_details": details, "output_tokens_details": details}
}

func uncounted(*generation) object { return nil }

func TestITLIsTrueOrUnknownHoweverTokensArrive(t *testing.T) {
	details := func(kind, field string) object {
		return object{"reasoning_details": []object{{"type": "reasoning." + kind, field: "In short."}}}
	}
	held := object{"reasoning_content": strings.Repeat("hm ", 80)}
	for name, c := range map[string]struct {
		owner    string
		generate func(*generation)
		flags    string
		ttft     float64
		warning  string
	}{
		"vLLM's end-of-sequence tokens":            {"vllm", endsAfter16, "", 20, ""},
		"the same from its Rust front end":         {"vllm-frontend-rs", endsAfter16, "", 20, ""},
		"the same with a min_tokens of the user's": {"vllm", endsAfter16, `--extra-body {"min_tokens":100}`, 20, ""},
		"the same on SGLang":                       {"sglang", endsAfter16, "", 20, ""},
		"the same behind a gateway":                {"", endsAfter16, "--ignore-eos", 20, ""},
		"the same on the Responses API":            {"vllm", endsAfter16, "--api responses", 20, ""},
		"a tool call with running usage":           {"vllm", callsTool, "", 270, ""},
		"a tool call without":                      {"", callsTool, "", 270, "no_itl"},
		"a tool call on a stream that opens with its first token": {"", func(g *generation) {
			time.Sleep(20 * ms)
			g.delta(object{"role": "assistant"})
			callsTool(g)
		}, "", 270, ""},
		"reasoning held back":              {"", thinks(counted, held), "", 810, ""},
		"the same without a count":         {"", thinks(uncounted, held), "", 810, "blocks"},
		"OpenRouter's summary":             {"", thinks(counted, details("summary", "summary"), details("encrypted", "data")), "", 810, ""},
		"the same summary without a count": {"", thinks(uncounted, details("summary", "summary")), "", 810, "no_itl"},
		"a summary that nothing marks":     {"", thinks(counted, object{"reasoning": "In short."}), "", 810, ""},
		"a summary on the Responses API":   {"", thinks(counted, object{"reasoning_summary_text": "In short."}), "--api responses", 810, ""},
		"Anthropic's signed summary":       {"", thinks(counted, object{"thinking": "In short."}, object{"signature": "AAAA"}), "--api anthropic", 810, ""},
		"the same signed without a count":  {"", thinks(uncounted, object{"thinking": "In short."}, object{"signature": "AAAA"}), "--api anthropic", 810, "no_itl"},
		"reasoning only in total_tokens":   {"", thinks(func(g *generation) object { return object{"completion_tokens": g.made - g.reasoning()} }), "", 820, ""},
		"reasoning that nothing shows":     {"", thinks(uncounted), "", 820, "no_itl"},
		"reasoning only in OpenRouter's details": {"", func(g *generation) {
			g.each(g.reasoning(), details("text", "text"))
			g.say(g.limit - g.made)
			g.usage = counted(g)
		}, "", 20, ""},
		"reasoning streamed but counted apart": {"", func(g *generation) {
			g.each(g.reasoning(), object{"reasoning_content": "hm "})
			g.say(g.limit - g.made)
			g.usage = counted(g)
			g.usage["completion_tokens"] = g.made - g.reasoning()
		}, "", 20, ""},
		"Azure's blocks":              {"", inBlocks(80, false), "", 810, "blocks"},
		"smaller blocks":              {"", inBlocks(25, false), "", 260, "blocks"},
		"a chunk for each block":      {"", inBlocks(20, true), "", 210, "blocks"},
		"most of the text in a chunk": {"", inBlocks(80, true), "", 810, "no_itl"},
		"one burst":                   {"", inBlocks(100, false), "", 1010, "buffered"},
		"one chunk":                   {"vllm", inBlocks(100, true), "", 1010, "buffered"},
		"speculation, with a finish that is late": {"", func(g *generation) {
			g.say(1)
			inBlocks(3, true)(g)
			time.Sleep(300 * ms)
		}, "", 20, ""},
		"blocks of Chinese": {"", spells("一座", 20, 20, 0), "", 210, "blocks"},
		"Chinese after tokens that nothing shows": {"", func(g *generation) {
			g.silent(g.limit * 7 / 10)
			g.each(g.limit-g.made, text("一座"))
		}, "", 720, "no_itl"},
		"speculation on compact JSON, and then silence": {"", spells(`"ab`, 1, 3, 39), "", 20, ""},
		"a block in two chunks": {"", func(g *generation) {
			for g.made < g.limit {
				n := min(40, g.limit-g.made)
				g.silent(n)
				g.delta(text("word "))
				g.delta(text(strings.Repeat("word ", n-1)))
			}
		}, "", 410, "blocks"},
		"speculation, with running usage": {"vllm", inBlocks(4, true), "", 50, ""},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(r *rig) {
				r.serve(&provider{owner: c.owner, generate: c.generate})
				known, code := c.warning != "no_itl" && c.warning != "buffered", 3
				if known {
					code = 1
				}
				l := r.level(code, "-c 2 -n 6 --output-tokens 100 --slo itl<5ms --out run "+c.flags)
				assert.Equal(r, []int{6, 600}, []int{l.Requests.OK, l.Tokens.Output})
				assert.Equal(r, []float64{c.ttft, 1010}, []float64{*l.TTFT.Mean, *l.E2E.Mean})
				assert.Equal(r, strings.Fields(c.warning+" few_samples"), codes(l))
				if assert.Equal(r, known, l.ITL.Mean != nil); known {
					assert.InDelta(r, 10, *l.ITL.Mean, 0.01)
				}
				assert.Equal(r, l.ITL, r.level(code, "report run --slo itl<6ms").ITL, "the records say the same")
			})
		})
	}
}

func TestANaturalEndTakesAStepOfItsOwn(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&provider{generate: endsAfter16})
		l := r.level(0, "-c 1 -n 2 --output-tokens 100")
		assert.Equal(r, []float64{17, 10, 180}, []float64{*l.Lengths.Output.Mean, *l.ITL.Mean, *l.E2E.Mean})
	})
}

func TestAStallIsNotTakenForABlock(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			w.tokens(w.MaxTokens/2, ms)
			w.sleep(2 * time.Second)
			w.tokens(w.MaxTokens/2, ms)
			w.finish(w.words(), w.MaxTokens, 0)
		}})
		assert.InDelta(r, 2099.0/99, *r.level(0, "-c 1 -n 2 --output-tokens 100").ITL.Mean, 0.01)
	})
}

func TestOnlyFreeTextIsForcedToItsLength(t *testing.T) {
	const schema = `{"response_format":{"type":"json_schema","json_schema":{"name":"a","schema":{}}}}`
	for flags, want := range map[string][]any{
		"":                                                 {true, 20.0},
		"--ignore-eos=false":                               {nil, nil},
		`--extra-body {"ignore_eos":false}`:                {false, nil},
		`--extra-body {"ignore_eos":null}`:                 {nil, nil},
		`--extra-body {"stop":["."]}`:                      {true, nil},
		`--extra-body {"max_tokens":7}`:                    {true, 7.0},
		`--extra-body {"tools":[]}`:                        {true, 20.0},
		"--extra-body " + schema:                           {nil, nil},
		"--ignore-eos --extra-body " + schema:              {true, nil},
		`--extra-body {"guided_regex":"a+"}`:               {nil, nil},
		`--extra-body {"grammar":"root::=\"a\""}`:          {nil, nil},
		"--dataset plain.jsonl":                            {true, 20.0},
		"--dataset tools.jsonl":                            {nil, nil},
		`--extra-body {"response_format":{"type":"text"}}`: {true, 20.0},
		`--api responses --extra-body {"text":{"format":{"type":"json_object"}}}`: {nil, nil},
	} {
		virtual(t, func(r *rig) {
			p := &provider{owner: "vllm"}
			r.serve(p)
			r.write("tools.jsonl", `{"messages":[{"role":"user","content":"hi"}],"tools":[{"type":"function","function":{"name":"f"}}]}`)
			r.write("plain.jsonl", `{"body":{"messages":[{"role":"user","content":"hi"}],"stop":[],"response_format":{"type":"text"}}}`)
			if !strings.Contains(flags, "max_tokens") {
				flags = "--output-tokens 20 " + flags
			}
			run := r.json(0, "-c 1 -n 1 "+flags)
			require.Equal(r, want, []any{p.last().body["ignore_eos"], p.last().body["min_tokens"]}, flags)
			if flags == "--output-tokens 20 --extra-body "+schema {
				assert.False(r, run.Method.IgnoreEOS)
			}
		})
	}
}

func TestAQueueDoesNotMakeSpeculationUnknown(t *testing.T) {
	for _, token := range []string{"word ", `"ab`, "一座", "山", " лест"} {
		virtual(t, func(r *rig) {
			r.serve(&provider{generate: func(g *generation) {
				g.began = g.began.Add(2 * time.Second)
				spells(token, 1, 3, 0)(g)
			}})
			assert.Equal(r, new(10.0), r.level(0, "-c 1 -n 2 --output-tokens 100").ITL.Mean, token)
		})
	}
}
