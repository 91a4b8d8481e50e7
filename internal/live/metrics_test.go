package live_test

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

func TestAcceptanceOfSpeculationComesFromTheLevelsOwnCounts(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		began := time.Now()
		r.Serve(&mock.Provider{Owner: "vllm", Pages: map[string]func() (int, string){"/metrics": func() (int, string) {
			drafted := 100 * time.Since(began).Seconds()
			return mock.Page("vllm:num_requests_running 1\nvllm:spec_decode_num_draft_tokens_total %v\n"+
				"vllm:spec_decode_num_accepted_tokens_total %v\n", 900+drafted, 0.6*drafted)()
		}}})
		assert.InDelta(r, 0.6, *r.Level(0, "-c 1 -d 3s"+rig.Small).Server.Acceptance, 1e-9)
	})
}

// withMetrics replaces a server's /metrics.
func withMetrics(server http.Handler, metrics http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", server)
	mux.Handle("/metrics", metrics)
	return mux
}

const scraped = "-c 6 -d 20s --output-tokens 4 --prefix-tokens 128"

func TestTheServersCountsAreSavedAndHeldAgainstOurs(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate("slots=2,step=100ms")
		l := r.Level(0, scraped)
		require.NotNil(r, l.Server)
		assert.GreaterOrEqual(r, len(l.Samples), 20)
		assert.InDelta(r, 2, l.Server.Running, 0.1)
		assert.InDelta(r, 6, *l.Little.ServerInSystem, 0.2)
		assert.InDelta(r, *l.Lengths.CachedShare, *l.Server.PrefixHits, 0.02)
		assert.Contains(r, l.Diagnosis.Evidence, "the server counted")
		assert.NotContains(r, rig.Codes(l), "server_mismatch")
		assert.Empty(r, r.Level(0, scraped+" --metrics-url off").Samples)

		r.Serve(withMetrics(r.Simulator("slots=2,step=100ms"), func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "tgi_batch_current_size 2\ntgi_queue_size 30\n")
		}))
		assert.Contains(r, r.Run(scraped, "--verbose").Stderr, "the server counted 32: something else is using it")
	})
}

func TestASlowOrMissingEndpointChangesNothing(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		const spec = "slots=2,step=100ms,jitter=0"
		r.Simulate(spec)
		want := r.Level(0, scraped)
		for name, metrics := range map[string]http.HandlerFunc{
			"missing": http.NotFound,
			"silent":  func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() },
			"reset":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		} {
			r.Serve(withMetrics(r.Simulator(spec), metrics))
			got := r.Level(0, scraped)
			assert.Equal(r, []any{want.TTFT, want.Duration, rig.Codes(want)},
				[]any{got.TTFT, got.Duration, rig.Codes(got)}, name)
			assert.Nil(r, got.Server, name)
		}
		res := r.Run(scraped + " --metrics-url server.invalid/wrong?key=SECRET")
		assert.Contains(r, res.Stderr, "no_metrics")
		assert.NotContains(r, r.Everything(res), "SECRET")
	})
}

func TestEachEnginesMetricsAreFound(t *testing.T) {
	t.Parallel()
	sglang := func(running, waiting int, labels string) string {
		return fmt.Sprintf("sglang:num_running_reqs{%[3]s} %[1]d\nsglang:num_queue_reqs{%[3]s} %[2]d\n", running,
			waiting, labels)
	}
	var asked atomic.Int64
	for name, c := range map[string]struct {
		path string
		page func() (int, string)
	}{
		"SGLang's data-parallel groups": {"/metrics",
			mock.Page("%s%s", sglang(5, 1, `dp_rank="0",tp_rank="0"`), sglang(3, 3, `dp_rank="1",tp_rank="2"`))},
		"SGLang's priorities": {"/metrics", mock.Page("%s%s%s", sglang(8, 4, `priority=""`),
			sglang(6, 3, `priority="0"`), sglang(2, 1, `priority="1"`))},
		"TensorRT-LLM": {"/prometheus/metrics",
			mock.Page("trtllm_num_requests_running 8\ntrtllm_num_requests_waiting 4\n" +
				"trtllm_kv_cache_utilization 0.5\n")},
		"NIM": {"/v1/metrics",
			mock.Page("num_requests_running 8\nnum_requests_waiting 4\ngpu_cache_usage_perc 0.5\n")},
		"Dynamo": {"/metrics", mock.Page("dynamo_frontend_inflight_requests 12\ndynamo_frontend_queued_requests 4\n")},
		"bad answers among the good": {"/metrics", func() (int, string) {
			status := map[int64]int{1: 500, 3: 500, 4: 404}[asked.Add(1)]
			if status != 0 {
				return status, "not now"
			}
			return mock.Page("vllm:num_requests_running 8\nvllm:num_requests_waiting 4\n")()
		}},
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(&mock.Provider{Pages: map[string]func() (int, string){c.path: c.page}})
			l := r.Level(0, "-c 12 -d 6s --output-tokens 20")
			require.NotNil(r, l.Server, name)
			assert.Equal(r, []float64{8, 4}, []float64{l.Server.Running, l.Server.Waiting}, name)
			assert.GreaterOrEqual(r, len(l.Samples), 5, name)
			if c.path != "/metrics" {
				assert.Equal(r, 0.5, *l.Server.PeakKV, name)
				assert.NotNil(r, r.Level(0, "-c 12 -d 6s --output-tokens 20 --metrics-url server.invalid").Server, name)
			}
		})
	}
}

func TestSGLangsCacheHitsAreReadFromItsCounters(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		// Its counters rise when a request ends, its usage has no cached tokens, and its gauges lag.
		var prompts atomic.Int64
		r.Serve(&mock.Provider{Owner: "sglang", Generate: func(g *mock.Generation) {
			g.Say(g.Limit)
			prompts.Add(int64(g.Prompt))
		}, Pages: map[string]func() (int, string){"/metrics": func() (int, string) {
			n := float64(prompts.Load())
			return mock.Page("sglang:num_running_reqs 1\nsglang:cache_hit_rate 0.9\nsglang:prompt_tokens_total %v\n"+
				`sglang:cached_tokens_total{cache_source="device"} %v`+"\n"+
				`sglang:cached_tokens_total{cache_source="host"} %v`, n, 0.2*n, 0.1*n)()
		}}})
		l := r.Level(0, "-c 12 -d 20s --output-tokens 20")
		assert.InDelta(r, 0.3, *l.Server.PrefixHits, 1e-6)
		assert.Equal(r, []string{"cache_hits"}, rig.Codes(l))
		assert.Contains(r, rig.Codes(r.Level(0, "-c 4 -n 4 --output-tokens 20")), "cache_hits",
			"in a level that is over before the second sample")
		assert.NotContains(r, rig.Codes(r.Level(0, "-c 4 -n 4 --output-tokens 20 --prefix-tokens 100")),
			"cache_hits", "they were meant")
	})
}

// dcgm is an exporter of two GPUs, one of them listed for two pods, that takes a reading so often.
// They are idle until its first.
func dcgm(every time.Duration) http.Handler {
	began := time.Now()
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		at := time.Since(began).Truncate(every)
		busy := min(int(at), 1)
		for _, labels := range []string{
			`gpu="0",UUID="GPU-a",pod="x"`, `gpu="0",UUID="GPU-a",pod="y"`, `gpu="1",UUID="GPU-b"`,
		} {
			_, _ = fmt.Fprintf(w, "DCGM_FI_DEV_GPU_UTIL{%[1]s} %[2]d\nDCGM_FI_DEV_FB_USED{%[1]s} 1024\n"+
				"DCGM_FI_DEV_POWER_USAGE{%[1]s} %[3]d\nDCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{%[1]s} %[4]d\n",
				labels, 80*busy, 50+250*busy, 300*at.Milliseconds())
		}
	})
}

func TestGPUsAreReadBesideTheEngine(t *testing.T) {
	const line = "-c 1 -d 40s --output-tokens 50 --url " + testnet.URL + "/llm --metrics-url " + testnet.URL +
		"/gpu/metrics"
	for _, more := range []string{"", " --metrics-url " + testnet.URL + "/llm/metrics"} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.ServeUnder(map[string]http.Handler{"llm": r.Simulator(mock.TenMs), "gpu": dcgm(5 * time.Second)})
			l := r.Level(0, line+more+" --out run")
			require.NotNil(r, l.GPU)
			assert.Equal(r, []any{2, 2048.0 * (1 << 20)}, []any{l.GPU.GPUs, *l.GPU.MemoryBytes})
			assert.InDeltaSlice(r, []float64{0.8, 600, 600 / *l.Throughput.OutputTokens},
				[]float64{*l.GPU.Utilization, *l.GPU.Power, *l.GPU.JoulesPerToken}, 1e-6)
			assert.NotNil(r, l.Server)
			assert.Equal(r, l.GPU, r.Level(0, "report run --slo e2e<1m").GPU)
			assert.Contains(r, rig.OneLine(r.Run("report run").Stdout),
				"2 GPUs, 80% busy, up to 2 GiB of memory, 600 W")
		})
	}
	rig.Virtual(t, func(r *rig.Rig) {
		r.ServeUnder(map[string]http.Handler{"llm": r.Simulator(mock.TenMs), "gpu": dcgm(time.Hour)})
		assert.Subset(r, rig.Codes(r.Level(0, line+" --metrics-url "+testnet.URL+"/llm/nonesuch")),
			[]string{"gpu_stale", "no_metrics"})
	})
}

func TestTheServersProfilerRunsUnderSteadyLoadAndIsAlwaysStopped(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		var calls []string
		routes := http.NewServeMux()
		routes.Handle("/", &mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(w.MaxTokens, 100*ms) }})
		for _, route := range []string{"/start_profile", "/stop_profile"} {
			routes.HandleFunc("POST "+route, func(http.ResponseWriter, *http.Request) { calls = append(calls, route) })
		}
		r.Serve(routes)
		levels := r.JSON(0, "-c 1,4 -d 10s --output-tokens 10 --server-profile").Levels
		assert.Equal(r, []bool{false, true}, []bool{levels[0].Disturbed, levels[1].Disturbed})
		assert.Contains(r, rig.Codes(levels[1]), "disturbed")
		p := levels[1].ServerProfile
		assert.InDeltaSlice(r, []float64{1, 3},
			[]float64{(*p.Start - levels[1].Start).Seconds(), (*p.End - *p.Start).Seconds()}, 0.01)

		r.InterruptAfter(2 * time.Second)
		r.Run("-c 1 -d 10s --output-tokens 10 --warmup 0 --server-profile=5s")
		assert.Equal(r, []string{"/start_profile", "/stop_profile", "/start_profile", "/stop_profile"}, calls)
		time.Sleep(time.Minute) // for the timer that bounds the stop

		r.Serve(&mock.Server{})
		assert.Contains(r, rig.Codes(r.Level(0, "-c 1 -d 2s --server-profile")), "no_server_profile")
		r.Simulate(mock.TenMs)
		assert.Equal(r, 2, r.Run("-c 1 --server-profile").Code)
	})
}
