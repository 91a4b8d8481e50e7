package analysis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// endsAfter16 has 16 words to say. Forced on by ignore_eos alone, it makes end-of-sequence tokens, which have no text.
func endsAfter16(g *mock.Generation) {
	g.Say(min(g.Limit, max(16, g.Number("min_tokens"))))
	if g.Body["ignore_eos"] == true {
		g.Each(g.Limit-g.Made, mock.Text(""))
	} else if g.Made < g.Limit {
		g.Silent(1)
		g.Reason = "stop"
	}
}

// callsTool keeps back the tokens before and after the arguments, as vLLM's parsers do.
func callsTool(g *mock.Generation) {
	g.Silent(g.Limit / 4)
	g.Each(max(1, g.Limit/5), mock.Object{"tool_calls": []mock.Object{{"function": mock.Object{"arguments": `"a`}}}})
	g.Silent(g.Limit - g.Made)
}

// inBlocks releases tokens so many at a time: with a chunk for each token, or one for the whole block.
func inBlocks(size int, oneChunk bool) func(*mock.Generation) {
	return func(g *mock.Generation) {
		for g.Made < g.Limit {
			n := min(size, g.Limit-g.Made)
			g.Silent(n)
			if oneChunk {
				g.Delta(mock.Text(strings.Repeat("word ", n)))
				continue
			}
			for range n {
				g.Delta(mock.Text("word "))
			}
		}
	}
}

// spells repeats one token, so many in the first chunk and in each later one, and ends with some silent ones.
func spells(token string, first, later, silent int) func(*mock.Generation) {
	return func(g *mock.Generation) {
		for size := first; g.Made < max(1, g.Limit-silent); size = later {
			n := min(size, max(1, g.Limit-silent)-g.Made)
			g.Silent(n)
			g.Delta(mock.Text(strings.Repeat(token, n)))
		}
		g.Silent(g.Limit - g.Made)
	}
}

// thinks sends the deltas once its reasoning is done, and then answers.
func thinks(usage func(*mock.Generation) mock.Object, deltas ...mock.Object) func(*mock.Generation) {
	return func(g *mock.Generation) {
		g.Silent(g.Reasoning())
		for _, d := range deltas {
			g.Delta(d)
		}
		g.Say(g.Limit - g.Made)
		g.Usage = usage(g)
	}
}

func counted(g *mock.Generation) mock.Object {
	details := mock.Object{"reasoning_tokens": g.Reasoning(), "thinking_tokens": g.Reasoning()}
	return mock.Object{"completion_tokens_details": details, "output_tokens_details": details}
}

func uncounted(*mock.Generation) mock.Object { return nil }

func TestITLIsTrueOrUnknownHoweverTokensArrive(t *testing.T) {
	details := func(kind, field string) mock.Object {
		return mock.Object{"reasoning_details": []mock.Object{{"type": "reasoning." + kind, field: "In short."}}}
	}
	held := mock.Object{"reasoning_content": strings.Repeat("hm ", 80)}
	for name, c := range map[string]struct {
		owner    string
		generate func(*mock.Generation)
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
		"a tool call on a stream that opens with its first token": {"", func(g *mock.Generation) {
			time.Sleep(20 * ms)
			g.Delta(mock.Object{"role": "assistant"})
			callsTool(g)
		}, "", 270, ""},
		"reasoning held back":      {"", thinks(counted, held), "", 810, ""},
		"the same without a count": {"", thinks(uncounted, held), "", 810, "blocks"},
		"OpenRouter's summary": {"",
			thinks(counted, details("summary", "summary"), details("encrypted", "data")), "", 810, ""},
		"the same summary without a count": {"", thinks(uncounted, details("summary", "summary")), "", 810, "no_itl"},
		"a summary that nothing marks":     {"", thinks(counted, mock.Object{"reasoning": "In short."}), "", 810, ""},
		"a summary on the Responses API": {"", thinks(counted, mock.Object{"reasoning_summary_text": "In short."}),
			"--api responses", 810, ""},
		"Anthropic's signed summary": {"", thinks(counted, mock.Object{"thinking": "In short."},
			mock.Object{"signature": "AAAA"}), "--api anthropic", 810, ""},
		"the same signed without a count": {"", thinks(uncounted, mock.Object{"thinking": "In short."},
			mock.Object{"signature": "AAAA"}), "--api anthropic", 810, "no_itl"},
		"reasoning only in total_tokens": {"", thinks(func(g *mock.Generation) mock.Object {
			return mock.Object{"completion_tokens": g.Made - g.Reasoning()}
		}), "", 820, ""},
		"reasoning that nothing shows": {"", thinks(uncounted), "", 820, "no_itl"},
		"reasoning only in OpenRouter's details": {"", func(g *mock.Generation) {
			g.Each(g.Reasoning(), details("text", "text"))
			g.Say(g.Limit - g.Made)
			g.Usage = counted(g)
		}, "", 20, ""},
		"reasoning streamed but counted apart": {"", func(g *mock.Generation) {
			g.Each(g.Reasoning(), mock.Object{"reasoning_content": "hm "})
			g.Say(g.Limit - g.Made)
			g.Usage = counted(g)
			g.Usage["completion_tokens"] = g.Made - g.Reasoning()
		}, "", 20, ""},
		"Azure's blocks":              {"", inBlocks(80, false), "", 810, "blocks"},
		"smaller blocks":              {"", inBlocks(25, false), "", 260, "blocks"},
		"a chunk for each block":      {"", inBlocks(20, true), "", 210, "blocks"},
		"most of the text in a chunk": {"", inBlocks(80, true), "", 810, "no_itl"},
		"one burst":                   {"", inBlocks(100, false), "", 1010, "buffered"},
		"one chunk":                   {"vllm", inBlocks(100, true), "", 1010, "buffered"},
		"speculation, with a finish that is late": {"", func(g *mock.Generation) {
			g.Say(1)
			inBlocks(3, true)(g)
			time.Sleep(300 * ms)
		}, "", 20, ""},
		"blocks of Chinese": {"", spells("一座", 20, 20, 0), "", 210, "blocks"},
		"Chinese after tokens that nothing shows": {"", func(g *mock.Generation) {
			g.Silent(g.Limit * 7 / 10)
			g.Each(g.Limit-g.Made, mock.Text("一座"))
		}, "", 720, "no_itl"},
		"speculation on compact JSON, and then silence": {"", spells(`"ab`, 1, 3, 39), "", 20, ""},
		"a block in two chunks": {"", func(g *mock.Generation) {
			for g.Made < g.Limit {
				n := min(40, g.Limit-g.Made)
				g.Silent(n)
				g.Delta(mock.Text("word "))
				g.Delta(mock.Text(strings.Repeat("word ", n-1)))
			}
		}, "", 410, "blocks"},
		"speculation, with running usage": {"vllm", inBlocks(4, true), "", 50, ""},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Virtual(t, func(r *rig.Rig) {
				r.Serve(&mock.Provider{Owner: c.owner, Generate: c.generate})
				known, code := c.warning != "no_itl" && c.warning != "buffered", 3
				if known {
					code = 1
				}
				l := r.Level(code, "-c 2 -n 6 --output-tokens 100 --slo itl<5ms --out run "+c.flags)
				assert.Equal(r, []int{6, 600}, []int{l.Requests.OK, l.Tokens.Output})
				assert.Equal(r, []float64{c.ttft, 1010}, []float64{*l.TTFT.Mean, *l.E2E.Mean})
				assert.Equal(r, strings.Fields(c.warning+" few_samples"), rig.Codes(l))
				assert.Equal(r, known, l.ITL.Mean != nil)
				if known {
					assert.InDelta(r, 10, *l.ITL.Mean, 0.01)
				}
				assert.Equal(r, l.ITL, r.Level(code, "report run --slo itl<6ms").ITL, "the records say the same")
			})
		})
	}
}

func TestANaturalEndTakesAStepOfItsOwn(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Provider{Generate: endsAfter16})
		l := r.Level(0, "-c 1 -n 2 --output-tokens 100")
		assert.Equal(r, []float64{17, 10, 180}, []float64{*l.Lengths.Output.Mean, *l.ITL.Mean, *l.E2E.Mean})
	})
}

func TestAStallIsNotTakenForABlock(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			w.Tokens(w.MaxTokens/2, ms)
			w.Sleep(2 * time.Second)
			w.Tokens(w.MaxTokens/2, ms)
			w.Finish(w.Words(), w.MaxTokens, 0)
		}})
		assert.InDelta(r, 2099.0/99, *r.Level(0, "-c 1 -n 2 --output-tokens 100").ITL.Mean, 0.01)
	})
}

func TestAQueueDoesNotMakeSpeculationUnknown(t *testing.T) {
	t.Parallel()
	for _, token := range []string{"word ", `"ab`, "一座", "山", " лест"} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Provider{Generate: func(g *mock.Generation) {
				g.Began = g.Began.Add(2 * time.Second)
				spells(token, 1, 3, 0)(g)
			}})
			assert.Equal(r, new(10.0), r.Level(0, "-c 1 -n 2 --output-tokens 100").ITL.Mean, token)
		})
	}
}
