package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestEveryAPIGivesTheSameFiguresAndTheServersTotals(t *testing.T) {
	for _, api := range []string{"chat", "completions", "ollama", "anthropic", "responses"} {
		virtual(t, func(r *rig) {
			server := r.simulator("overhead=5ms,step=10ms,prefill=1ms,jitter=0")
			r.serve(server)
			l := r.level(0, "-c 1 -n 5 --prompt-tokens 50 --output-tokens 11 --warmup 0 --api "+api)
			assert.Equal(r, stats.Tokens{Prompt: new(250), Output: 55, Cached: new(0), Source: "usage"}, l.Tokens, api)
			assert.Equal(r, []float64{65, 10, 165, 10}, []float64{*l.TTFT.P50, *l.ITL.P50, *l.E2E.P50, *l.Gap.Max}, api)
			assert.Equal(r, []string{"few_samples"}, codes(l))

			metrics := httptest.NewRecorder()
			server.ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			assert.Contains(r, metrics.Body.String(), `vllm:generation_tokens_total{model_name="sim"} 58`, "with the preflight's three")
		})
	}
}

func TestTheReadmesFirstCommandOnRealSockets(t *testing.T) {
	res := actual(t).run("--sim --concurrency 8 -n 16 --output-tokens 8 --slo ttft<1m@p95")
	require.Equal(t, 0, res.code, res.stderr)
	for _, want := range []string{"SIMULATED", "16 of 16 requests ok", "p50", "p95", "p99", "ttft<1m@p95 met", "PASS"} {
		assert.Contains(t, res.stdout, want)
	}
}

func TestLimits(t *testing.T) {
	for line, want := range map[string]struct {
		sent    int
		stopped string
	}{
		"-c 1 --output-tokens 1":                  {300, "duration"}, // 30 s
		"-c 1 --output-tokens 10":                 {100, "duration"}, // 100 requests
		"-c 1 --output-tokens 100":                {30, "duration"},  // 5 minutes
		"-c 1 --output-tokens 100 -n 40":          {40, "requests"},
		"-c 1 --output-tokens 1 -n 40 -d 1050ms":  {11, "duration"},
		"-c 1 --output-tokens 1 -n 4 -d 1s":       {4, "requests"},
		"--rate 5 --arrivals even -d 2s":          {10, "duration"},
		"--rate 1 --arrivals even":                {100, "duration"},
		"-c 4 --max-rate 2 -d 4900ms --warmup 3s": {10, "duration"},
	} {
		virtual(t, func(r *rig) {
			r.simulate(strings.Replace(exact, "100ms", "100001us", 1))
			if !strings.Contains(line, "--output-tokens") {
				line += " --output-tokens 1"
			}
			l := r.level(0, line)
			assert.Equal(r, want.sent, l.Requests.Sent, line)
			assert.Equal(r, want.stopped, l.Stopped, line)
		})
	}
}

func TestNoLoadNamedIsASweep(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("quick")
		var peaks []int
		for _, l := range r.json(0, "-n 16 --output-tokens 20").Levels {
			peaks = append(peaks, l.PeakInFlight)
		}
		assert.Equal(r, []int{1, 2, 4, 8}, peaks)
		assert.Contains(r, r.run("").stdout, "Usage:")
	})
}

func TestExitCodes(t *testing.T) {
	for _, c := range []struct {
		server, line string
		want         int
	}{
		{"quick", "--slo ttft<1s,itl<1s", 0},
		{"quick", "--slo ttft<1s --slo itl<1us", 1},
		{"quick", "--slo itl<1us --no-fail", 0},
		{"error-rate=0.2", "", 1},
		{"error-rate=0.2", "--slo errors<50%", 0},
		{"error-rate=1", "--no-fail", 3},
		{"quick", "--output-tokens 1 --slo itl<1s,ttft<1us", 3},
	} {
		virtual(t, func(r *rig) {
			r.simulate(c.server)
			if !strings.Contains(c.line, "--output-tokens") {
				c.line += " --output-tokens 4"
			}
			assert.Equal(r, c.want, r.run("-c 2 -n 40 "+c.line).code, "%+v", c)
		})
	}
}

func TestTheWaitForACapIsLatency(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(strings.Replace(exact, "100ms", "500ms", 1))
		l := r.level(0, "--rate 10/s --arrivals even -c 1 -n 8 --output-tokens 1")
		assert.Equal(r, 3300.0, *l.TTFT.Max)
		assert.Equal(r, 2800.0, *l.SendLag.Max)
		assert.Contains(r, codes(l), "cap_binding")
		assert.NotContains(r, codes(l), "client_limited")

		l = r.level(1, "--rate 10/s --arrivals even -c 1 -d 1950ms --output-tokens 1")
		assert.Equal(r, stats.Requests{Sent: 4, OK: 4, Unsent: 16}, l.Requests)
	})
}

func TestPeaksAreNotInflatedOrDeflatedByChunking(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) {
			w.tokens(25, 40*ms)
			w.finish(w.words(), 100, 0)
		}})
		l := r.level(0, "-c 8 -d 20s --output-tokens 100")
		assert.InDelta(r, 10, *l.ITL.P50, 0.4)
		assert.InDelta(r, 40, *l.Gap.P50, 0.05)
		assert.Equal(r, 8, l.PeakInFlight)
		assert.InEpsilon(r, 800, *l.Steady.OutputTokens, 0.01)
		assert.GreaterOrEqual(r, *l.Steady.OutputTokens, *l.Throughput.OutputTokens*0.99)
	})
}

func TestWarnings(t *testing.T) {
	for code, answer := range map[string]func(*reply, int){
		"short_output": func(w *reply, _ int) { w.stream(10, ms) },
		"no_usage": func(w *reply, _ int) {
			w.tokens(w.MaxTokens, ms)
			w.send(`{"choices":[{"finish_reason":"length"}]}`)
		},
		"cache_hits":       func(w *reply, _ int) { w.tokens(w.MaxTokens, ms); w.finish(w.words(), w.MaxTokens, 100) },
		"prompt_truncated": func(w *reply, _ int) { w.tokens(w.MaxTokens, ms); w.finish(64, w.MaxTokens, 0) },
		"prompt_length":    func(w *reply, _ int) { w.tokens(w.MaxTokens, ms); w.finish(150, w.MaxTokens, 0) },
		"empty_replies": func(w *reply, n int) {
			w.tokens(min(n-1, 1)*w.MaxTokens, ms)
			w.finish(w.words(), w.MaxTokens, 0)
		},
		"opening_burst": func(w *reply, n int) {
			w.sleep(time.Duration(max(0, 3-n)) * time.Second)
			w.stream(w.MaxTokens, ms)
		},
		"censored": func(w *reply, n int) {
			if n%40 != 0 {
				w.stream(w.MaxTokens, ms)
			}
		},
		"": nil,
	} {
		virtual(t, func(r *rig) {
			r.serve(&mock{answer: answer})
			l := r.level(0, "-c 2 -n 110 --output-tokens 20 --warmup 0")
			assert.ElementsMatch(r, strings.Fields(code), codes(l))
			switch code {
			case "short_output":
				assert.Equal(r, results.Length{Asked: new(20.0), Mean: new(10.0), Min: new(10), Max: new(10)}, l.Lengths.Output)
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

func TestTooFewSamplesAreMarked(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		res := r.run("-c 1 -n 71 --output-tokens 2")
		assert.Regexp(r, `TTFT +1.00 ms +1.00 ms +1.00 ms\*`, res.stdout)
		assert.Contains(r, oneLine(res.stderr), "With 71 samples, p99 is only the slowest one. A p99 needs 100")
	})
}

func TestAWarningAmongSeveralRunsNamesItsOwn(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		r.json(0, "-c 1 -n 71 --output-tokens 2 --label brief --out a")
		r.json(0, "-c 1 -n 110 --output-tokens 2 --label long --out b")
		assert.Regexp(r, `^warning: few_samples: With 71 samples.* \(in brief\)$`, oneLine(r.run("report b a").stderr))
		assert.NotContains(r, r.run("report a").stderr, "brief")
	})
}

func TestNoPromptSharesAPrefix(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		for range 2 {
			r.json(0, "-c 1,2 -n 100 --seed 7 --prompt-tokens 32..64 --output-tokens 2..4")
		}
		starts, lengths := map[string]bool{}, []string{}
		for _, a := range m.log {
			words := strings.Fields(a.Prompt)
			starts[strings.Join(words[:6], " ")] = true
			lengths = append(lengths, fmt.Sprint(len(words), a.MaxTokens))
		}
		require.Len(r, m.log, 2*(3+200), "with the warm-ups")
		assert.Len(r, starts, len(m.log))
		assert.ElementsMatch(r, lengths[:203], lengths[203:], "the seed fixes the lengths")
	})
}

func TestArrivalsDoNotDependOnLengths(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		offsets := func(name, flags string) map[int]stats.Time {
			start := r.level(0, "--rate 5 -n 30 --out "+name+" "+flags).Start
			dues := map[int]stats.Time{}
			for _, rec := range r.records(name) {
				dues[rec.Seq] = rec.Due - start
			}
			return dues
		}
		base := offsets("a", "")
		assert.Equal(r, base, offsets("b", "--output-tokens 20~5"))
		assert.NotEqual(r, base, offsets("c", "--seed 2"))
	})
}

func TestExtraBodyKeepsItsTypes(t *testing.T) {
	virtual(t, func(r *rig) {
		m := &mock{}
		r.serve(m)
		r.json(0, "-c 1 -n 1 --warmup 0 --header X-Team=search --extra-body", `{"temperature":0.5,"logprobs":true,"stop":["a"],"user":"7"}`)
		assert.Subset(r, m.log[0].Body, map[string]any{"temperature": 0.5, "logprobs": true, "stop": []any{"a"}, "user": "7"})
		assert.NotContains(r, m.log[0].Body, "ignore_eos", "this server is not known to take it")
		assert.Equal(r, "search", m.log[0].Headers.Get("X-Team"))
	})
}

func TestReportsFitEightyColumns(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("m1-pro,error-rate=0.1,reset-rate=0.1,reasoning=4")
		for _, load := range []string{"-c 8", "-c 1,16,1000", "--rate 0.125,12.5 -c 1000"} {
			res := r.run(load + " -n 60 --prompt-tokens 100..2000 --output-tokens 20 --slo ttft<200ms@p95,errors<1% --note gpu=H100 -q")
			assert.Contains(r, res.stdout, "× http_500: injected fault")
			for line := range strings.Lines(res.stdout + res.stderr) {
				assert.LessOrEqual(r, len([]rune(line)), 81, line)
			}
		}
	})
}

func TestRepliesThatEndAtTheDeadlineStartNothingHalfBuilt(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, 5*ms) }})
		for range 10 {
			for _, l := range r.json(0, "-c 16,16,16 --stagger 1ns -d 10ms --output-tokens 2 --warmup 0 --no-save -q").Levels {
				assert.Equal(r, l.Requests.Sent, l.Requests.OK)
			}
		}
	})
}

func TestAnOpenLoopWithNoWarmUpStillConnectsAhead(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(64, 20*time.Millisecond) }})
		l := r.level(0, "--rate 50/s --arrivals even -n 200 --output-tokens 64 --warmup 0")
		require.Greater(r, l.PeakInFlight, 20)
		assert.Zero(r, l.Connect.Count)
	})
}
