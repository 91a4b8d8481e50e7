package scrape

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

const (
	olderNames = `DEV_GPU_UTIL{gpu="0",Hostname="a"} 50
DEV_FB_USED{gpu="0",Hostname="a"} 1024
DEV_POWER_USAGE{gpu="0",Hostname="a"} 600
DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0",Hostname="a"} 7000
`
	newerNames = `DEV_GPU_UTIL_RATIO{gpu="0",hostname="a"} 0.5
DEV_FB_USED_BYTES{gpu="0",hostname="a"} 1073741824
DEV_BOARD_POWER_WATTS{gpu="0",hostname="a"} 600
DEV_GPU_ENERGY_JOULES_TOTAL{gpu="0",hostname="a"} 7
`
	idleGPU      = "DEV_GPU_UTIL{gpu=\"0\"} 0\nDEV_POWER_USAGE{gpu=\"0\"} 70\n"
	twoInstances = `DEV_POWER_USAGE{gpu="1",GPU_I_ID="1",GPU_I_PROFILE="3g.40gb"} 600
DEV_POWER_USAGE{gpu="1",GPU_I_ID="2",GPU_I_PROFILE="1g.10gb"} 600
DEV_FB_USED_BYTES{gpu="1",GPU_I_ID="1",GPU_I_PROFILE="3g.40gb"} 30
DEV_FB_USED_BYTES{gpu="1",GPU_I_ID="2",GPU_I_PROFILE="1g.10gb"} 10
`
	oneIsBusy = `PROF_GR_ENGINE_ACTIVE{gpu="1",GPU_I_ID="1",GPU_I_PROFILE="3g.40gb"} 1
PROF_GR_ENGINE_ACTIVE{gpu="1",GPU_I_ID="2",GPU_I_PROFILE="1g.10gb"} 0
`
)

// servePages gives each page an address.
func servePages(t *testing.T, pages ...string) (_ *target.Target, urls []string) {
	mux := http.NewServeMux()
	for i, page := range pages {
		path := "/" + strings.Repeat("p", i+1)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
		urls = append(urls, testnet.URL+path)
	}
	noEnv := func(string) string { return "" }
	server, err := target.New(target.Options{URL: testnet.URL}, noEnv, testnet.Serve(t, mux))
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, urls
}

func dcgmPage(series string) (page string) {
	for line := range strings.Lines(series) {
		page += "DCGM_FI_" + line
	}
	return page
}

func TestEveryFormOfAnExportersPage(t *testing.T) {
	t.Parallel()
	sample := func(gpus int) results.GPUSample {
		n := float64(gpus)
		return results.GPUSample{
			GPUs: gpus, Utilization: new(0.5), MemoryBytes: new(n * (1 << 30)), Power: new(n * 600), Energy: new(n * 7),
		}
	}
	split := func(utilization *float64) results.GPUSample {
		return results.GPUSample{GPUs: 2, Utilization: utilization, MemoryBytes: new(40.0), Power: new(670.0)}
	}
	otherHost := strings.ReplaceAll(newerNames, `"a"`, `"b"`)
	renamed := strings.ReplaceAll(oneIsBusy, "ACTIVE", "UTIL_RATIO")
	const placeholder = `DEV_GPU_UTIL{gpu="1",GPU_I_ID="1"} 0` + "\n"
	const profiled = `PROF_GR_ENGINE_ACTIVE{gpu="0",Hostname="a"} 0.1` + "\n"
	for name, c := range map[string]struct {
		pages []string
		want  results.GPUSample
	}{
		"until 4.8":                    {[]string{olderNames}, sample(1)},
		"from 4.9":                     {[]string{newerNames}, sample(1)},
		"both names on one page":       {[]string{olderNames + newerNames}, sample(1)},
		"an exporter of each":          {[]string{olderNames, otherHost}, sample(2)},
		"two hosts on one page":        {[]string{newerNames + otherHost}, sample(2)},
		"a whole GPU that is profiled": {[]string{olderNames + profiled}, sample(1)},
		"MIG":                          {[]string{idleGPU + twoInstances + oneIsBusy}, split(new(0.375))},
		"MIG, from 4.9":                {[]string{idleGPU + twoInstances + renamed}, split(new(0.375))},
		"MIG with a placeholder":       {[]string{idleGPU + twoInstances + oneIsBusy + placeholder}, split(new(0.375))},
		"MIG that is not profiled":     {[]string{idleGPU + twoInstances}, split(nil)},
	} {
		synctest.Test(t, func(t *testing.T) {
			var pages []string
			for _, series := range c.pages {
				pages = append(pages, dcgmPage(series))
			}
			var g GPUs
			g.Target, g.URLs = servePages(t, pages...)
			got, ok := g.read(t.Context())
			got.At = 0
			assert.True(t, ok, name)
			assert.Equal(t, c.want, got, name)
		})
	}
}

func TestAPageIsKnownByItsMetrics(t *testing.T) {
	t.Parallel()
	for page, want := range map[string]Page{
		"vllm:num_requests_running 1\n":                        {Engine: true},
		dcgmPage(newerNames):                                   {GPU: true},
		"# HELP x\nDCGM_FI_DEV_RENAMED_AGAIN{gpu=\"0\"} 0.5\n": {Other: true},
		"node_load1 0.5\n":                                     {Other: true},
		"<html>busy</html>":                                    {},
		"":                                                     {},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, urls := servePages(t, page)
			assert.Equal(t, want, Identify(t.Context(), server, urls[0]), page)
		})
	}
}
