package cli

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withMetrics replaces a server's /metrics.
func withMetrics(server http.Handler, metrics http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", server)
	mux.Handle("/metrics", metrics)
	return mux
}

const scraped = "-c 6 -d 20s --output-tokens 4 --prefix-tokens 128"

func TestTheServersCountsAreSavedAndHeldAgainstOurs(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("slots=2,step=100ms")
		l := r.level(0, scraped)
		require.NotNil(r, l.Server)
		assert.GreaterOrEqual(r, len(l.Samples), 20)
		assert.InDelta(r, 2, l.Server.Running, 0.1)
		assert.InDelta(r, 6, *l.Little.ServerInSystem, 0.2)
		assert.InDelta(r, *l.Lengths.CachedShare, *l.Server.PrefixHits, 0.02)
		assert.Contains(r, l.Diagnosis.Evidence, "the server counted")
		assert.NotContains(r, codes(l), "server_mismatch")
		assert.Empty(r, r.level(0, scraped+" --metrics-url off").Samples)

		r.serve(withMetrics(r.simulator("slots=2,step=100ms"), func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "tgi_batch_current_size 2\ntgi_queue_size 30\n")
		}))
		assert.Contains(r, oneLine(r.run(scraped).stderr), "the server counted 32: something else is using it")
	})
}

func TestASlowOrMissingEndpointChangesNothing(t *testing.T) {
	virtual(t, func(r *rig) {
		const spec = "slots=2,step=100ms,jitter=0"
		r.simulate(spec)
		want := r.level(0, scraped)
		for name, metrics := range map[string]http.HandlerFunc{
			"missing": http.NotFound,
			"silent":  func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() },
			"reset":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		} {
			r.serve(withMetrics(r.simulator(spec), metrics))
			got := r.level(0, scraped)
			assert.Equal(r, []any{want.TTFT, want.Duration, codes(want)}, []any{got.TTFT, got.Duration, codes(got)}, name)
			assert.Nil(r, got.Server, name)
		}
		res := r.run(scraped + " --metrics-url server.invalid/wrong?key=SECRET")
		assert.Contains(r, res.stderr, "no_metrics")
		assert.NotContains(r, r.everything(res), "SECRET")
	})
}

func TestEachEnginesMetricsAreFound(t *testing.T) {
	sglang := func(running, waiting int, labels string) string {
		return fmt.Sprintf("sglang:num_running_reqs{%[3]s} %[1]d\nsglang:num_queue_reqs{%[3]s} %[2]d\n", running, waiting, labels)
	}
	var asked atomic.Int64
	for name, c := range map[string]struct {
		path string
		page func() (int, string)
	}{
		"SGLang's data-parallel groups": {"/metrics", page("%s%s", sglang(5, 1, `dp_rank="0",tp_rank="0"`), sglang(3, 3, `dp_rank="1",tp_rank="2"`))},
		"SGLang's priorities":           {"/metrics", page("%s%s%s", sglang(8, 4, `priority=""`), sglang(6, 3, `priority="0"`), sglang(2, 1, `priority="1"`))},
		"TensorRT-LLM":                  {"/prometheus/metrics", page("trtllm_num_requests_running 8\ntrtllm_num_requests_waiting 4\ntrtllm_kv_cache_utilization 0.5\n")},
		"NIM":                           {"/v1/metrics", page("num_requests_running 8\nnum_requests_waiting 4\ngpu_cache_usage_perc 0.5\n")},
		"Dynamo":                        {"/metrics", page("dynamo_frontend_inflight_requests 12\ndynamo_frontend_queued_requests 4\n")},
		"bad answers among the good": {"/metrics", func() (int, string) {
			if status := map[int64]int{1: 500, 3: 500, 4: 404}[asked.Add(1)]; status != 0 {
				return status, "not now"
			}
			return page("vllm:num_requests_running 8\nvllm:num_requests_waiting 4\n")()
		}},
	} {
		virtual(t, func(r *rig) {
			r.serve(&provider{pages: map[string]func() (int, string){c.path: c.page}})
			l := r.level(0, "-c 12 -d 6s --output-tokens 20")
			require.NotNil(r, l.Server, name)
			assert.Equal(r, []float64{8, 4}, []float64{l.Server.Running, l.Server.Waiting}, name)
			assert.GreaterOrEqual(r, len(l.Samples), 5, name)
			if c.path != "/metrics" {
				assert.Equal(r, 0.5, *l.Server.PeakKV, name)
				assert.NotNil(r, r.level(0, "-c 12 -d 6s --output-tokens 20 --metrics-url server.invalid").Server, name)
			}
		})
	}
}

func TestSGLangsCacheHitsAreReadFromItsCounters(t *testing.T) {
	virtual(t, func(r *rig) {
		// Its counters rise when a request ends, its usage has no cached tokens, and its gauges lag.
		var prompts atomic.Int64
		r.serve(&provider{owner: "sglang", generate: func(g *generation) {
			g.say(g.limit)
			prompts.Add(int64(g.prompt))
		}, pages: map[string]func() (int, string){"/metrics": func() (int, string) {
			n := float64(prompts.Load())
			return page("sglang:num_running_reqs 1\nsglang:cache_hit_rate 0.9\nsglang:prompt_tokens_total %v\n"+
				`sglang:cached_tokens_total{cache_source="device"} %v`+"\n"+`sglang:cached_tokens_total{cache_source="host"} %v`, n, 0.2*n, 0.1*n)()
		}}})
		l := r.level(0, "-c 12 -d 20s --output-tokens 20")
		assert.InDelta(r, 0.3, *l.Server.PrefixHits, 1e-6)
		assert.Equal(r, []string{"cache_hits"}, codes(l))
		assert.Contains(r, codes(r.level(0, "-c 4 -n 4 --output-tokens 20")), "cache_hits", "in a level that is over before the second sample")
		assert.NotContains(r, codes(r.level(0, "-c 4 -n 4 --output-tokens 20 --prefix-tokens 100")), "cache_hits", "they were meant")
	})
}
