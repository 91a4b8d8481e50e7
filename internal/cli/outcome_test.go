package cli

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/pkg/stats"
)

// cutsShort ends any reply that is longer than a warm-up's after five tokens.
func cutsShort(reason any) func(*generation) {
	return func(g *generation) {
		if g.limit <= 16 {
			g.say(g.limit)
			return
		}
		g.say(5)
		g.reason = reason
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
		virtual(t, func(r *rig) {
			r.serve(&provider{generate: cutsShort(c.reason)})
			l := r.level(3, "-c 2 -n 8 --slo e2e<500ms --out run --api "+c.api)
			assert.Equal(r, stats.Requests{Sent: 8, Failed: 8}, l.Requests, c)
			assert.Equal(r, []any{c.kind, 0.0}, []any{l.Errors[0].Kind, *l.Goodput})
			if reason, ok := c.reason.(string); ok {
				assert.Equal(r, map[string]int{reason: 8}, l.FinishReasons)
				assert.Equal(r, reason, r.records("run")[0].FinishReason)
				assert.Contains(r, r.run("report run").stdout, "8 × "+reason)
			}
		})
	}
}

func TestOtherFinishReasonsAreSuccesses(t *testing.T) {
	for _, reason := range []string{"stop", "end_turn", "tool_calls", "eos_token", "stop_sequence", "model_context_window_exceeded", "something_new"} {
		virtual(t, func(r *rig) {
			r.serve(&provider{generate: cutsShort(reason)})
			assert.Equal(r, map[string]int{reason: 4}, r.level(0, short).FinishReasons)
		})
	}
}

func TestARefusalInPlaceOfTheAnswerIsAFailure(t *testing.T) {
	for _, api := range []string{"chat", "responses"} {
		virtual(t, func(r *rig) {
			r.serve(&provider{generate: func(g *generation) { g.each(min(g.limit, 5), object{"refusal": "No. "}) }})
			assert.Equal(r, "refused", r.level(3, short+"--api "+api).Errors[0].Kind)
		})
	}
}

// engineDies is a gateway that covers for its engine with "stop", and with a count that lacks the chat template.
func engineDies(g *generation) {
	if cutsShort("stop")(g); g.reason == "stop" {
		g.usage = object{"prompt_tokens": g.prompt - 24, "total_tokens": nil}
	}
}

func TestAForcedReplyThatStopsShortIsAFailure(t *testing.T) {
	virtual(t, func(r *rig) {
		const line = "-c 2 -n 2 --prompt-tokens 37 --output-tokens 64 "
		r.serve(&provider{generate: engineDies})
		l := r.level(3, line+"--ignore-eos")
		assert.Equal(r, []any{2, "stopped_short"}, []any{l.Requests.Failed, l.Errors[0].Kind})

		for _, excuse := range []string{"", `--ignore-eos --extra-body {"stop":"."}`, `--ignore-eos --extra-body {"guided_regex":"a"}`, "--ignore-eos --warmup 0"} {
			l = r.level(0, line+excuse)
			assert.Equal(r, 2, l.Requests.OK, excuse)
			assert.NotContains(r, codes(l), "prompt_truncated")
		}

		r.serve(&provider{generate: cutsShort("length")})
		assert.Equal(r, 2, r.level(0, line+"--ignore-eos").Requests.OK, "the server has a limit of its own")
		r.serve(&provider{generate: cutsShort("stop"), pages: map[string]func() (int, string){models: page(`[{"id":"m","context_length":42}]`)}})
		assert.Equal(r, 2, r.level(0, line+"--ignore-eos").Requests.OK, "the context is full")
		r.simulate("stop-after=20")
		assert.Equal(r, 2, r.level(0, line).Requests.OK)
	})
}

func TestAServerThatDisregardsIgnoreEOSHasNoFailures(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&provider{generate: func(g *generation) {
			// It has as much to say as the prompt was long.
			if g.say(min(g.limit, g.prompt/4+1)); g.made < g.limit {
				g.reason = "stop"
			}
		}})
		l := r.level(0, "-c 2 -n 20 --prompt-tokens 40..200 --output-tokens 32 --ignore-eos")
		assert.Equal(r, 20, l.Requests.OK)
		assert.Len(r, l.FinishReasons, 2)
	})
}

func TestAnEmptyReplyStaysOutOfTheHistory(t *testing.T) {
	virtual(t, func(r *rig) {
		p := &provider{generate: func(g *generation) { g.each(g.limit, object{"thinking": "hm "}) }}
		r.serve(p)
		r.write("turns.jsonl", `{"turns":["one","two","three"]}`)
		assert.Equal(r, 3, r.level(0, "-c 1 -n 3 --output-tokens 16 --dataset turns.jsonl --api anthropic").Requests.OK)
		assert.Equal(r, []object{{"role": "user", "content": "one\n\ntwo\n\nthree"}}, p.last().messages())
	})
}

// quota lets in so many requests every 10 s. header writes the time until it lets in more.
func quota(requests int64, header func(h http.Header, wait time.Duration)) *provider {
	var window, used atomic.Int64
	start := time.Now()
	return &provider{refuse: func(g *generation) (int, string) {
		elapsed := g.began.Sub(start)
		if now := int64(elapsed / (10 * time.Second)); window.Swap(now) != now {
			used.Store(0)
		}
		if used.Add(1) <= requests {
			return 0, ""
		}
		header(g.w.Header(), 11*time.Second-elapsed%(10*time.Second))
		return http.StatusTooManyRequests, "Rate limit reached."
	}}
}

func inSeconds(h http.Header, wait time.Duration) {
	h.Set("Retry-After", fmt.Sprint(int(wait.Seconds())))
}

func TestAUserWaitsOutARateLimit(t *testing.T) {
	for name, header := range map[string]func(http.Header, time.Duration){
		"seconds":      inSeconds,
		"milliseconds": func(h http.Header, wait time.Duration) { h.Set("Retry-After-Ms", fmt.Sprint(wait.Milliseconds())) },
		"a date, by a clock that is an hour behind": func(h http.Header, wait time.Duration) {
			now := time.Now().UTC().Add(-time.Hour)
			h.Set("Date", now.Format(http.TimeFormat))
			h.Set("Retry-After", now.Add(wait+time.Second).Format(http.TimeFormat))
		},
	} {
		virtual(t, func(r *rig) {
			r.serve(quota(20, header))
			res := r.run("-c 8 -d 25s --output-tokens 16 --out run")
			assert.Less(r, res.took, 27*time.Second, "no one waits past the end")
			assert.Contains(r, res.stderr, "--max-rate")
			l := r.level(1, "report run")
			assert.Equal(r, stats.Requests{Sent: 78, OK: 54, Failed: 24}, l.Requests, name)
			assert.Equal(r, 20.0, *l.TTFT.Max, "the wait is not latency")
		})
	}
}

func TestWithoutRetryAfterAUserBacksOffBriefly(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(quota(20, func(http.Header, time.Duration) {}))
		failed := r.level(1, "-c 8 -d 3s --output-tokens 16").Requests.Failed
		assert.True(r, failed >= 8*5 && failed <= 8*12, failed)
	})
}

func TestNoOneWaitsOnceTheLastRequestIsSent(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(quota(8, inSeconds))
		assert.Less(r, r.run("-c 4 -n 6 --output-tokens 16").took, 2*time.Second)
	})
}

func TestAnOpenLoopKeepsItsScheduleUnderARateLimit(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(quota(20, inSeconds))
		l := r.level(1, "--rate 10 --arrivals even -c 4 -d 20s --output-tokens 16")
		require.Equal(r, 200, l.Requests.Sent)
		assert.Zero(r, *l.SendLag.Max)
		assert.Contains(r, codes(l), "rate_limited")
	})
}

func TestAnOverloadInAnEventIsBackedOffFromToo(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			w.sleep(ms)
			w.send(`{"error":{"type":"overloaded_error"}}`)
		}})
		assert.LessOrEqual(r, r.level(3, "-c 4 -d 1s").Requests.Failed, 4*4)
	})
}

func TestAForcedReplyThatStopsShortWithoutACountIsAFailure(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			if w.MaxTokens <= 16 {
				w.stream(w.MaxTokens, ms)
				return
			}
			w.tokens(5, ms)
			w.send(`{"choices":[{"finish_reason":"stop"}]}`)
		}})
		assert.Equal(r, "stopped_short", r.level(3, short+"--ignore-eos").Errors[0].Kind)
	})
}

func TestAnAPIThatDropsIgnoreEOSHasNoForcedReplies(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&provider{owner: "sglang", generate: engineDies})
		for _, more := range []string{"", " --ignore-eos"} {
			assert.Equal(r, 2, r.level(0, "-c 2 -n 2 --output-tokens 64 --api responses"+more).Requests.OK)
		}
	})
}
