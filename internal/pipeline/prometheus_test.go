package pipeline_test

import (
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

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestPrometheusSeesTheRunAndTheDashboardItsMetrics(t *testing.T) {
	dashboard, err := os.ReadFile("../../deploy/grafana/loadtest.json")
	require.NoError(t, err)
	r := rig.Actual(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	flags := " --rate 100 -c 1 -n 4 --warmup 0 --output-tokens 3 --slo e2e<1m --no-fail --no-save" +
		" --prometheus-listen " + free.Addr().String()
	assert.Contains(t, r.Run("--sim"+flags).Stderr, "cannot listen")
	require.NoError(t, free.Close())

	// The last request is held until a scrape has shown the others.
	var page atomic.Value
	scraper := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	server := httptest.NewServer(&mock.Server{Answer: func(w *mock.Reply, n int) {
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
		w.Stream(3, ms)
	}})
	defer server.Close()
	require.Equal(t, 0, r.Run("--url "+server.URL+flags).Code)
	assert.Contains(t, page.Load(), `loadtest_output_tokens_total{class="",run="run"} 6`)
	for _, name := range regexp.MustCompile(`loadtest_[a-z0-9_]+`).FindAllString(string(dashboard), -1) {
		assert.Contains(t, page.Load(), "\n"+name+"{")
	}
}
