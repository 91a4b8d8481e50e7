package pages_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

func TestTheChartBesideTheAnswerIsOfWhatWasMissed(t *testing.T) {
	for flags, title := range map[string]string{
		"-c 2":                                   "TTFT over time",
		"-c 2 --no-stream":                       "E2E over time",
		"-c 2 --slo ttft<10s,itl<1ms":            "ITL over time",
		"-c 2 --slo ttft<10s,gap<1ms":            "Gap by percentile",
		"-c 1,2 --slo ttft<10s,e2e<1ms@p90":      "E2E p90 against throughput",
		"-c 1,2 --slo ttft<10s@p99,tps>1000@p50": "ITL p50 against throughput",
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Simulate(mock.TenMs)
			r.Run(flags + " -n 20 --out run" + rig.Small)
			assert.Contains(r, r.Read("run/report.html"), `{"lead":"`+title+`"`, flags)
		})
	}
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("error-rate=0.3")
		r.Run("-c 2 -n 40 --out run" + rig.Small)
		assert.Contains(r, r.Read("run/report.html"), `{"lead":"Errors"`)
	})
}

func TestACapacitysFiguresAreAtThePercentileOfItsSLO(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.TenMs + ",slots=1")
		run := r.JSON(0, "capacity --by concurrency --slo ttft<200ms@p90 --min-time 3s --out run"+rig.Small)
		met, _ := run.Bracket()
		page := r.Read("run/report.html")
		assert.Contains(r, page, "TTFT p90</span><b>"+human.MaybeMs(met.TTFT.P90)+"</b>")
		assert.Contains(r, page, "<th>TTFT p90</th><th>ITL p95</th>")
	})
}

func TestASweepSaysWhatARankedVariantMissed(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach(mock.TenMs+",slots=1", mock.TenMs+",slots=8")
		res := r.Run("sweep -c 1,8 -n 40 --slo ttft<100ms --out s" + rig.Small + rig.VaryURL(urls))
		require.Equal(r, 0, res.Code, res.Stderr)
		assert.Regexp(r, `(?m) 1 user .* met here$`, res.Stdout)
		page := r.Read("s/report.html")
		assert.Contains(r, page, "It has rank 2 by what it did at concurrency 1.")
		assert.Contains(r, page, `"name":"misses ttft\u003c100ms@p95"`)
		assert.Contains(r, page, `"name":"Pareto front of those that pass"`)
		assert.NotContains(r, page, "within the SLOs")
	})
}

func TestLongNamesStayApartInTheTerminalAndInHeatMaps(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		long := strings.Repeat("m", 30)
		r.ServeUnder(map[string]http.Handler{long + "1": r.Simulator(mock.TenMs), long + "2": r.Simulator(mock.TenMs)})
		urls := []string{testnet.URL + "/" + long + "1", testnet.URL + "/" + long + "2"}
		res := r.Run("sweep -c 1 -n 4 --output-tokens 4 --vary prompt-tokens=8,16 --out s" + rig.VaryURL(urls))
		require.Equal(r, 0, res.Code, res.Stderr)
		for _, url := range urls {
			assert.Regexp(r, `(?m)^prompt-tokens=16 url=`+url+`\n +\d`, res.Stdout)
			assert.Contains(r, r.Read("s/report.html"), `"url=`+url+`, 1 user"`)
		}
	})
}

func TestAMissedTTFTIsNotExplainedByITLAlone(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("slots=16")
		run := r.JSON(1, "-c 1,16 -n 64 --output-tokens 64 --slo ttft<100ms")
		var streams int
		var itl, loneITL, ttft, loneTTFT float64
		_, err := fmt.Sscanf(rig.Said(run.Answer, "Why"), "batching: about %d streams decoded at once, "+
			"so ITL was %f ms against %f ms alone, and the mean TTFT %f ms against about %f ms",
			&streams, &itl, &loneITL, &ttft, &loneTTFT)
		require.NoError(r, err)
		assert.InEpsilon(r, *run.Levels[1].TTFT.Mean, ttft, 0.01)
		assert.InEpsilon(r, *run.Levels[0].TTFT.Mean, loneTTFT, 0.05)
	})
}

func TestOverlaidRunsKeepTheirFoldersNamesUnderAnotherSLO(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=10ms")
		r.Run("-c 1 -n 4 --output-tokens 4 --out old")
		r.Run("-c 1 -n 4 --output-tokens 4 --out new")
		for _, flags := range []string{"", " --slo ttft<1s"} {
			r.Run("report old new --html both.html" + flags)
			assert.True(r, strings.Contains(r.Read("both.html"), `"label":"run (old)"`), flags)
		}
	})
}
