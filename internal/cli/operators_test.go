package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

// dcgm is an exporter of two GPUs, one of them listed for two pods, that takes a reading so often. They are idle until its first.
func dcgm(every time.Duration) http.Handler {
	began := time.Now()
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		at := time.Since(began).Truncate(every)
		busy := min(int(at), 1)
		for _, labels := range []string{`gpu="0",UUID="GPU-a",pod="x"`, `gpu="0",UUID="GPU-a",pod="y"`, `gpu="1",UUID="GPU-b"`} {
			_, _ = fmt.Fprintf(w, "DCGM_FI_DEV_GPU_UTIL{%[1]s} %[2]d\nDCGM_FI_DEV_FB_USED{%[1]s} 1024\nDCGM_FI_DEV_POWER_USAGE{%[1]s} %[3]d\nDCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{%[1]s} %[4]d\n",
				labels, 80*busy, 50+250*busy, 300*at.Milliseconds())
		}
	})
}

func TestGPUsAreReadBesideTheEngine(t *testing.T) {
	const line = "-c 1 -d 40s --output-tokens 50 --url " + testnet.URL + "/llm --metrics-url " + testnet.URL + "/gpu/metrics"
	for _, more := range []string{"", " --metrics-url " + testnet.URL + "/llm/metrics"} {
		virtual(t, func(r *rig) {
			r.serveUnder(map[string]http.Handler{"llm": r.simulator(tenMs), "gpu": dcgm(5 * time.Second)})
			l := r.level(0, line+more+" --out run")
			require.NotNil(r, l.GPU)
			assert.Equal(r, []any{2, 2048.0 * (1 << 20)}, []any{l.GPU.GPUs, *l.GPU.MemoryBytes})
			assert.InDeltaSlice(r, []float64{0.8, 600, 600 / *l.Throughput.OutputTokens}, []float64{*l.GPU.Utilization, *l.GPU.Power, *l.GPU.JoulesPerToken}, 1e-6)
			assert.NotNil(r, l.Server)
			assert.Equal(r, l.GPU, r.level(0, "report run --slo e2e<1m").GPU)
			assert.Contains(r, oneLine(r.run("report run").stdout), "2 GPUs, 80% busy, up to 2 GiB of memory, 600 W")
		})
	}
	virtual(t, func(r *rig) {
		r.serveUnder(map[string]http.Handler{"llm": r.simulator(tenMs), "gpu": dcgm(time.Hour)})
		assert.Subset(r, codes(r.level(0, line+" --metrics-url "+testnet.URL+"/llm/nonesuch")), []string{"gpu_stale", "no_metrics"})
	})
}

func TestTheServersProfilerRunsUnderSteadyLoadAndIsAlwaysStopped(t *testing.T) {
	virtual(t, func(r *rig) {
		var calls []string
		routes := http.NewServeMux()
		routes.Handle("/", &mock{answer: func(w *reply, _ int) { w.stream(w.MaxTokens, 100*ms) }})
		for _, route := range []string{"/start_profile", "/stop_profile"} {
			routes.HandleFunc("POST "+route, func(http.ResponseWriter, *http.Request) { calls = append(calls, route) })
		}
		r.serve(routes)
		levels := r.json(0, "-c 1,4 -d 10s --output-tokens 10 --server-profile").Levels
		assert.Equal(r, []bool{false, true}, []bool{levels[0].Disturbed, levels[1].Disturbed})
		assert.Contains(r, codes(levels[1]), "disturbed")
		p := levels[1].ServerProfile
		assert.InDeltaSlice(r, []float64{1, 3}, []float64{(*p.Start - levels[1].Start).Seconds(), (*p.End - *p.Start).Seconds()}, 0.01)

		r.interruptAfter(2 * time.Second)
		r.run("-c 1 -d 10s --output-tokens 10 --warmup 0 --server-profile=5s")
		assert.Equal(r, []string{"/start_profile", "/stop_profile", "/start_profile", "/stop_profile"}, calls)
		time.Sleep(time.Minute) // for the timer that bounds the stop

		r.serve(&mock{})
		assert.Contains(r, codes(r.level(0, "-c 1 -d 2s --server-profile")), "no_server_profile")
		r.simulate(tenMs)
		assert.Equal(r, 2, r.run("-c 1 --server-profile").code)
	})
}

func TestPrometheusSeesTheRunAndTheDashboardItsMetrics(t *testing.T) {
	dashboard, err := os.ReadFile("../../deploy/grafana/loadtest.json")
	require.NoError(t, err)
	r := actual(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	flags := " --rate 100 -c 1 -n 4 --warmup 0 --output-tokens 3 --slo e2e<1m --no-fail --no-save --prometheus-listen " + free.Addr().String()
	assert.Contains(t, r.run("--sim"+flags).stderr, "cannot listen")
	require.NoError(t, free.Close())

	// The last request is held until a scrape has shown the others.
	var page atomic.Value
	scraper := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	server := httptest.NewServer(&mock{answer: func(w *reply, n int) {
		if n == 1 {
			http.Error(w, "no", http.StatusInternalServerError)
			return
		}
		assert.Eventually(t, func() bool {
			resp, err := scraper.Get("http://" + free.Addr().String() + "/metrics")
			if !assert.NoError(t, err) {
				return true
			}
			defer func() { _ = resp.Body.Close() }()
			text, _ := io.ReadAll(resp.Body)
			page.Store(string(text))
			return n < 4 || regexp.MustCompile(`(?s)in_flight.*outcome="ok",run="run"} 2.*attainment`).Match(text)
		}, time.Minute, 10*ms)
		w.stream(3, ms)
	}})
	defer server.Close()
	require.Equal(t, 0, r.run("--url "+server.URL+flags).code)
	assert.Contains(t, page.Load(), `loadtest_output_tokens_total{class="",run="run"} 6`)
	for _, name := range regexp.MustCompile(`loadtest_[a-z0-9_]+`).FindAllString(string(dashboard), -1) {
		assert.Contains(t, page.Load(), "\n"+name+"{")
	}
}
