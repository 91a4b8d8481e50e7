package analysis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestABufferingGatewayIsNamed(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			w.Sleep(time.Second)
			w.Stream(w.MaxTokens, 0)
		}})
		l := r.Level(0, "-c 1 -n 10 --output-tokens 8")
		assert.Contains(t, rig.Codes(l), "buffered")
		assert.Equal(t, results.CauseUnknown, l.Diagnosis.Cause)
	})
}

func TestAStallAtTheEndOfAClosedLoopIsNotHidden(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		const line = "-c 4 -d 12s --output-tokens 10 --out "
		r.Simulate("step=10ms")
		assert.NotContains(t, rig.Codes(r.Level(0, line+"healthy")), "final_stall")
		r.Simulate("step=10ms,freeze-every=13s,freeze-for=7s")
		assert.Contains(t, rig.Codes(r.Level(0, line+"frozen")), "final_stall")
		for _, c := range rig.Decode[results.Comparison](r, 0, "compare healthy frozen --no-fail").Changes {
			if c.Metric == "throughput.output_tokens_per_s" {
				assert.Less(t, *c.Ratio, 0.6)
			}
		}
	})
}

func TestWarnings(t *testing.T) {
	t.Parallel()
	for code, answer := range map[string]func(*mock.Reply, int){
		"short_output": func(w *mock.Reply, _ int) { w.Stream(10, ms) },
		"no_usage": func(w *mock.Reply, _ int) {
			w.Tokens(w.MaxTokens, ms)
			w.Send(`{"choices":[{"finish_reason":"length"}]}`)
		},
		"cache_hits": func(w *mock.Reply, _ int) {
			w.Tokens(w.MaxTokens, ms)
			w.Finish(w.Words(), w.MaxTokens, 100)
		},
		"prompt_truncated": func(w *mock.Reply, _ int) { w.Tokens(w.MaxTokens, ms); w.Finish(64, w.MaxTokens, 0) },
		"prompt_length":    func(w *mock.Reply, _ int) { w.Tokens(w.MaxTokens, ms); w.Finish(150, w.MaxTokens, 0) },
		"empty_replies": func(w *mock.Reply, n int) {
			w.Tokens(min(n-1, 1)*w.MaxTokens, ms)
			w.Finish(w.Words(), w.MaxTokens, 0)
		},
		"opening_burst": func(w *mock.Reply, n int) {
			w.Sleep(time.Duration(max(0, 3-n)) * time.Second)
			w.Stream(w.MaxTokens, ms)
		},
		"censored": func(w *mock.Reply, n int) {
			if n%40 != 0 {
				w.Stream(w.MaxTokens, ms)
			}
		},
		"": nil,
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Server{Answer: answer})
			l := r.Level(0, "-c 2 -n 110 --output-tokens 20 --warmup 0")
			assert.ElementsMatch(r, strings.Fields(code), rig.Codes(l))
			switch code {
			case "short_output":
				assert.Equal(r, results.Length{Asked: new(20.0), Mean: new(10.0), Min: new(10), Max: new(10)},
					l.Lengths.Output)
			case "no_usage":
				assert.Equal(r, stats.Tokens{Output: 2200, Source: "chunks"}, l.Tokens)
			case "cache_hits":
				assert.InDelta(r, 100.0/128, *l.Lengths.CachedShare, 1e-9)
			case "empty_replies":
				assert.Equal(r, []int{1, 109}, []int{l.Requests.Empty, l.TTFT.Count})
			}
		})
	}
}
