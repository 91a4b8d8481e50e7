package cli

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/testnet"
)

func verdicts(r *results.Comparison) map[string]string {
	found := map[string]string{}
	for _, c := range r.Changes {
		found[c.Metric] = c.Verdict
	}
	return found
}

func TestCompare(t *testing.T) {
	virtual(t, func(r *rig) {
		const line = "-c 2 -n 200 --output-tokens 2 --prompt-tokens 8 "
		for name, spec := range map[string]string{"base": "step=50ms", "again": "step=50ms,seed=2", "slow": "step=60ms"} {
			r.simulate(spec)
			r.json(0, line+"--out "+name)
		}
		same := decode[results.Comparison](r, 0, "compare base again")
		assert.Equal(r, results.Same, verdicts(same)["e2e_ms.p50"])

		worse := decode[results.Comparison](r, 1, "compare base slow")
		assert.Equal(r, results.Worse, verdicts(worse)["throughput.output_tokens_per_s"])
		itl := worse.Changes[3]
		assert.True(r, itl.Metric == "itl_ms.p50" && *itl.Low < 1.2 && 1.2 < *itl.High, "%+v", itl)
		assert.Equal(r, results.Better, verdicts(decode[results.Comparison](r, 0, "compare slow base"))["itl_ms.p50"])
		assert.Equal(r, 0, r.run("compare base slow --threshold 30%").code)
		assert.Regexp(r, `\| ITL p50 \|.*\| WORSE \|`, r.run("compare base slow --markdown").stdout)

		r.json(0, "-c 3 -n 20 --output-tokens 3 --prompt-tokens 8 --out other")
		res := r.run("compare base other")
		assert.Equal(r, 2, res.code)
		assert.Contains(r, res.stderr, "the load (concurrency 2 against concurrency 3), --output-tokens (2 against 3)")
		assert.Contains(r, r.run("compare base other --force").stdout, "The runs differ in the load")
	})
}

func TestDroppingTheSlowRequestsIsNoGain(t *testing.T) {
	virtual(t, func(r *rig) {
		for _, name := range []string{"base", "drops"} {
			r.serve(&mock{answer: func(w *reply, n int) {
				switch {
				case n%5 > 0:
					w.stream(2, 10*ms)
				case name == "drops":
					w.send(`{"error":"busy"}`)
				default:
					w.stream(2, time.Second)
				}
			}})
			r.run("-c 1 -n 300 --warmup 0 --output-tokens 2 --slo e2e<5s --out " + name)
		}
		found := verdicts(decode[results.Comparison](r, 1, "compare base drops"))
		assert.Equal(r, []string{results.Worse, results.Worse, results.Unclear},
			[]string{found["error_share"], found["attainment(e2e<5s@p95)"], found["e2e_ms.p95"]})
	})
}

func TestRunsThatDifferInIgnoreEOSAreRefused(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		r.json(0, "-c 1 -n 5 --out free"+small)
		r.json(0, "-c 1 -n 5 --out forced --ignore-eos"+small)
		res := r.run("compare free forced")
		assert.Equal(r, 2, res.code)
		assert.Contains(r, res.stderr, "--ignore-eos (false against true)")
	})
}

// varying is a server whose step is drawn anew for each run, which starts by asking for the models.
func varying(step time.Duration, spread float64, seed uint64) http.Handler {
	rng := rand.New(rand.NewPCG(seed, 5))
	var now atomic.Int64
	server := paced(func(_ time.Duration, n int) time.Duration { return noisy(time.Duration(now.Load()), seed, n) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/v1/models") {
			now.Store(int64(float64(step) * math.Exp(spread*rng.NormFloat64())))
		}
		server.ServeHTTP(w, r)
	})
}

func TestRepeatedRunsAreComparedByTheirSpread(t *testing.T) {
	virtual(t, func(r *rig) {
		const line = "-c 2 -n 40 --repeat 5" + small
		for i, label := range []string{"old", "same", "slow"} {
			r.serve(varying([]time.Duration{20 * ms, 20 * ms, 26 * ms}[i], 0.05, uint64(i)))
			assert.Contains(r, r.run(line+" --label "+label).stdout, label+": 5 runs side by side")
		}
		saved := func(label string) string {
			dirs, _ := filepath.Glob("results/" + label + "-*")
			require.Len(r, dirs, 5)
			return " " + strings.Join(dirs, " ")
		}
		decode[results.Comparison](r, 0, "compare"+saved("old")+saved("same"))
		c := decode[results.Comparison](r, 1, "compare --html page.html"+saved("old")+saved("slow"))
		assert.Equal(r, []any{"old", 5, 5, results.Worse}, []any{c.Base, c.BaseRuns, c.NewRuns, verdicts(c)["itl_ms.p50"]})
		assert.Contains(r, r.read("page.html"), "REGRESSION")
		assert.Equal(r, results.Better, verdicts(decode[results.Comparison](r, 0, "compare"+saved("slow")+saved("old")))["itl_ms.p50"])

		assert.Equal(r, 0, r.run("compare --metric errors"+saved("old")+saved("slow")).code)
		assert.Equal(r, 1, r.run("compare --metric ITL_ms.p50"+saved("old")+saved("slow")).code)
		assert.Equal(r, 3, r.run("compare --metric slo"+saved("old")+saved("slow")).code)
		assert.Equal(r, 2, r.run("compare --metric speed"+saved("old")+saved("slow")).code)
		assert.Contains(r, r.run("compare"+saved("old")+saved("same")+saved("slow")).stderr, "they have 3 (old, same, slow)")

		r.run(line + " --out a")
		r.run(line + " --out b")
		assert.Equal(r, 5, decode[results.Comparison](r, 0, "compare a b").NewRuns)
		assert.Equal(r, 2, decode[results.Comparison](r, 0, "compare a/1 a/2 a/3 b/1 b/2").NewRuns)
		assert.Equal(r, 2, r.run(line+" --out a").code, "a run is never overwritten")
	})
}

func TestDriftWithinSingleRunsWidensTheInterval(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(paced(func(uptime time.Duration, _ int) time.Duration { return 20*ms + uptime/4000 }))
		r.json(0, "-c 2 -d 20s --out first"+small)
		r.json(0, "-c 2 -d 20s --out second"+small)
		c := decode[results.Comparison](r, 0, "compare first second")
		assert.Greater(r, *c.Changes[3].Ratio, 1.2)
		assert.Contains(r, strings.Join(c.Notes, " "), "the noise between runs is unknown")
	})
}

// serveTwo puts two servers behind one address, and returns the flags that name them.
func (r *rig) serveTwo(a, b http.Handler) string {
	r.serveUnder(map[string]http.Handler{"a": a, "b": b})
	return " --url " + testnet.URL + "/a/v1 --vs " + testnet.URL + "/b/v1"
}

// swinging drifts by a fifth each way, every two minutes.
func swinging(step time.Duration, phase float64, seed uint64) *mock {
	return paced(func(uptime time.Duration, n int) time.Duration {
		return noisy(time.Duration(float64(step)*(1+0.2*math.Sin(phase+math.Pi*uptime.Minutes()))), seed, n)
	})
}

func TestTwoLiveServersAlternateOnTheSameRequests(t *testing.T) {
	virtual(t, func(r *rig) {
		a, b := swinging(20*ms, 0, 1), swinging(24*ms, 0, 2)
		line := "compare --rate 10 -n 160 --warmup 0 --prompt-tokens 8..40 --output-tokens 5 --out pair" + r.serveTwo(a, b)
		c := decode[results.Comparison](r, 1, line)
		assert.Equal(r, []any{results.Alternating, 8, results.Worse}, []any{c.Design, c.Blocks, verdicts(c)["itl_ms.p50"]})
		assert.InDelta(r, 1.2, *c.Changes[3].Ratio, 0.03)
		assert.FileExists(r, "pair/report.html")
		assert.Equal(r, c, decode[results.Comparison](r, 1, "compare pair/base pair/new"))

		require.Len(r, a.log, 160)
		var order string
		for i := range a.log {
			first := i / 20 * 20
			assert.Equal(r, a.log[i].Prompt, b.log[i].Prompt)
			assert.Equal(r, a.log[i].At.Sub(a.log[first].At), b.log[i].At.Sub(b.log[first].At))
			if i == first {
				order += map[bool]string{true: "AB", false: "BA"}[a.log[i].At.Before(b.log[i].At)]
			}
		}
		assert.Equal(r, "ABBABAABBAABABBA", order)
	})
}

func TestTheSidesStayOnTheSameRowsOfAFile(t *testing.T) {
	virtual(t, func(r *rig) {
		var rows strings.Builder
		for i := range 2000 {
			fmt.Fprintln(&rows, "question number", i)
		}
		r.write("prompts.txt", rows.String())
		quick, slow := swinging(10*ms, 0, 1), swinging(40*ms, 0, 2)
		r.run("compare -c 1 -d 8s --warmup 0 --no-save --dataset prompts.txt --output-tokens 5" + r.serveTwo(quick, slow))
		for _, request := range slow.log {
			assert.True(r, slices.ContainsFunc(quick.log, func(a asked) bool { return a.Prompt == request.Prompt }))
		}
		assert.Greater(r, len(slow.log), 30)
		assert.NotContains(r, quick.log[len(slow.log)-1].Prompt, slow.log[len(slow.log)-1].Prompt, "the slow side skipped ahead")
		assert.NoDirExists(r, "results")
	})
}

func TestMistakesInALiveComparison(t *testing.T) {
	virtual(t, func(r *rig) {
		servers := r.serveTwo(&mock{}, http.NotFoundHandler())
		for line, want := range map[string]result{
			"compare --rate 2 x y":            {code: 2, stderr: "--rate is for measuring two live servers"},
			"compare x y" + servers:           {code: 2, stderr: "at most a scenario"},
			"compare --repeat 3" + servers:    {code: 2, stderr: "--repeat has no effect"},
			"compare -n 8 --out no" + servers: {code: 3, stderr: "--vs: "},
		} {
			res := r.run(line)
			assert.Equal(r, want.code, res.code, line)
			assert.Contains(r, res.stderr, want.stderr)
		}
		assert.NoDirExists(r, "no")

		r.run("compare -c 1 -n 8 --out kept" + small + r.serveTwo(&mock{}, &mock{}) + "?key=hunter2hunter2")
		assert.NotContains(r, r.read("kept/base/run.json")+r.read("kept/new/run.json")+r.read("kept/report.html"), "hunter2")
	})
}

func TestFailuresAddUpOverBlocks(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		c := decode[results.Comparison](r, 1, "compare --rate 5"+small+r.serveTwo(r.simulator("quick"), r.simulator("error-rate=0.2")))
		assert.Equal(r, results.Worse, verdicts(c)["error_share"])

		r.interruptAfter(3 * time.Second)
		assert.Contains(r, r.run("compare -c 1 -d 8s"+small+r.serveTwo(r.simulator("quick"), r.simulator("quick"))).stdout, "INTERRUPTED")
	})
}
