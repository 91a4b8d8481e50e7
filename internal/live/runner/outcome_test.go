package runner_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

// cutsShort ends any reply that is longer than a warm-up's after five tokens.
func cutsShort(reason any) func(*mock.Generation) {
	return func(g *mock.Generation) {
		if g.Limit <= 16 {
			g.Say(g.Limit)
			return
		}
		g.Say(5)
		g.Reason = reason
	}
}

func TestAFailureDressedAsAFinishIsAFailure(t *testing.T) {
	for _, c := range []struct {
		api    string
		reason any
		kind   string
	}{
		{"chat", "content_filter", "filtered"},
		{"chat", "SAFETY", "filtered"},
		{"chat", "insufficient_system_resource", "error_event"},
		{"chat", "aborted", "error_event"},
		{"completions", "abort", "error_event"},
		{"responses", "cancelled", "error_event"},
		{"anthropic", "refusal", "refused"},
		{"anthropic", nil, "truncated"},
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Serve(&mock.Provider{Generate: cutsShort(c.reason)})
			l := r.Level(3, "-c 2 -n 8 --slo e2e<500ms --out run --api "+c.api)
			assert.Equal(r, stats.Requests{Sent: 8, Failed: 8}, l.Requests, c)
			assert.Equal(r, []any{c.kind, 0.0}, []any{l.Errors[0].Kind, *l.Goodput})
			if reason, ok := c.reason.(string); ok {
				assert.Equal(r, map[string]int{reason: 8}, l.FinishReasons)
				assert.Equal(r, reason, r.Records("run")[0].FinishReason)
				assert.Contains(r, r.Run("report run").Stdout, "8 × "+reason)
			}
		})
	}
}

func TestOtherFinishReasonsAreSuccesses(t *testing.T) {
	t.Parallel()
	for _, reason := range []string{
		"stop", "end_turn", "tool_calls", "eos_token", "stop_sequence", "model_context_window_exceeded",
		"something_new",
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Provider{Generate: cutsShort(reason)})
			assert.Equal(r, map[string]int{reason: 4}, r.Level(0, rig.Short).FinishReasons)
		})
	}
}

func TestARefusalInPlaceOfTheAnswerIsAFailure(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"chat", "responses"} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Provider{Generate: func(g *mock.Generation) {
				g.Each(min(g.Limit, 5), mock.Object{"refusal": "No. "})
			}})
			assert.Equal(r, "refused", r.Level(3, rig.Short+"--api "+api).Errors[0].Kind)
		})
	}
}

// engineDies is a gateway that covers for its engine with "stop", and with a count that lacks the chat template.
func engineDies(g *mock.Generation) {
	if cutsShort("stop")(g); g.Reason == "stop" {
		g.Usage = mock.Object{"prompt_tokens": g.Prompt - 24, "total_tokens": nil}
	}
}

func TestAForcedReplyThatStopsShortIsAFailure(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		const line = "-c 2 -n 2 --prompt-tokens 37 --output-tokens 64 "
		r.Serve(&mock.Provider{Generate: engineDies})
		l := r.Level(3, line+"--ignore-eos")
		assert.Equal(r, []any{2, "stopped_short"}, []any{l.Requests.Failed, l.Errors[0].Kind})

		for _, excuse := range []string{
			"", `--ignore-eos --extra-body {"stop":"."}`, `--ignore-eos --extra-body {"guided_regex":"a"}`,
			"--ignore-eos --warmup 0",
		} {
			l = r.Level(0, line+excuse)
			assert.Equal(r, 2, l.Requests.OK, excuse)
			assert.NotContains(r, rig.Codes(l), "prompt_truncated")
		}

		r.Serve(&mock.Provider{Generate: cutsShort("length")})
		assert.Equal(r, 2, r.Level(0, line+"--ignore-eos").Requests.OK, "the server has a limit of its own")
		r.Serve(&mock.Provider{
			Generate: cutsShort("stop"),
			Pages:    map[string]func() (int, string){mock.ModelsPath: mock.Page(`[{"id":"m","context_length":42}]`)},
		})
		assert.Equal(r, 2, r.Level(0, line+"--ignore-eos").Requests.OK, "the context is full")
		r.Simulate("stop-after=20")
		assert.Equal(r, 2, r.Level(0, line).Requests.OK)
	})
}

func TestAServerThatDisregardsIgnoreEOSHasNoFailures(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Provider{Generate: func(g *mock.Generation) {
			// It has as much to say as the prompt was long.
			if g.Say(min(g.Limit, g.Prompt/4+1)); g.Made < g.Limit {
				g.Reason = "stop"
			}
		}})
		l := r.Level(0, "-c 2 -n 20 --prompt-tokens 40..200 --output-tokens 32 --ignore-eos")
		assert.Equal(r, 20, l.Requests.OK)
		assert.Len(r, l.FinishReasons, 2)
	})
}

func TestAnEmptyReplyStaysOutOfTheHistory(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		p := &mock.Provider{Generate: func(g *mock.Generation) { g.Each(g.Limit, mock.Object{"thinking": "hm "}) }}
		r.Serve(p)
		r.Write("turns.jsonl", `{"turns":["one","two","three"]}`)
		assert.Equal(r, 3, r.Level(0, "-c 1 -n 3 --output-tokens 16 --dataset turns.jsonl --api anthropic").Requests.OK)
		assert.Equal(r, []mock.Object{{"role": "user", "content": "one\n\ntwo\n\nthree"}}, p.Last().Messages())
	})
}

func TestAForcedReplyThatStopsShortWithoutACountIsAFailure(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			if w.MaxTokens <= 16 {
				w.Stream(w.MaxTokens, ms)
				return
			}
			w.Tokens(5, ms)
			w.Send(`{"choices":[{"finish_reason":"stop"}]}`)
		}})
		assert.Equal(r, "stopped_short", r.Level(3, rig.Short+"--ignore-eos").Errors[0].Kind)
	})
}

func TestAnAPIThatDropsIgnoreEOSHasNoForcedReplies(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Provider{Owner: "sglang", Generate: engineDies})
		for _, more := range []string{"", " --ignore-eos"} {
			assert.Equal(r, 2, r.Level(0, "-c 2 -n 2 --output-tokens 64 --api responses"+more).Requests.OK)
		}
	})
}
