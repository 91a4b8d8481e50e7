package experiment_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestTwoLiveServersAlternateOnTheSameRequests(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		a, b := mock.Swinging(20*ms, 0, 1), mock.Swinging(24*ms, 0, 2)
		line := "compare --rate 10 -n 160 --warmup 0 --prompt-tokens 8..40 --output-tokens 5 --out pair" +
			r.ServeTwo(a, b)
		c := rig.Decode[results.Comparison](r, 1, line)
		assert.Equal(r, []any{results.Alternating, 8, results.Worse},
			[]any{c.Design, c.Blocks, rig.Verdicts(c)["itl_ms.p50"]})
		assert.InDelta(r, 1.2, *c.Changes[3].Ratio, 0.03)
		assert.FileExists(r, "pair/report.html")
		assert.Equal(r, c, rig.Decode[results.Comparison](r, 1, "compare pair/base pair/new"))

		require.Len(r, a.Log, 160)
		var order string
		for i := range a.Log {
			first := i / 20 * 20
			assert.Equal(r, a.Log[i].Prompt, b.Log[i].Prompt)
			assert.Equal(r, a.Log[i].At.Sub(a.Log[first].At), b.Log[i].At.Sub(b.Log[first].At))
			if i == first {
				order += map[bool]string{true: "AB", false: "BA"}[a.Log[i].At.Before(b.Log[i].At)]
			}
		}
		assert.Equal(r, "ABBABAABBAABABBA", order)
	})
}

func TestTheSidesStayOnTheSameRowsOfAFile(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		var rows strings.Builder
		for i := range 2000 {
			fmt.Fprintln(&rows, "question number", i)
		}
		r.Write("prompts.txt", rows.String())
		quick, slow := mock.Swinging(10*ms, 0, 1), mock.Swinging(40*ms, 0, 2)
		r.Run("compare -c 1 -d 8s --warmup 0 --no-save --dataset prompts.txt --output-tokens 5" +
			r.ServeTwo(quick, slow))
		for _, request := range slow.Log {
			assert.True(r, slices.ContainsFunc(quick.Log, func(a mock.Asked) bool {
				return a.Prompt == request.Prompt
			}))
		}
		assert.Greater(r, len(slow.Log), 30)
		assert.NotContains(r, quick.Log[len(slow.Log)-1].Prompt, slow.Log[len(slow.Log)-1].Prompt,
			"the slow side skipped ahead")
		assert.NoDirExists(r, "results")
	})
}

func TestMistakesInALiveComparison(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		servers := r.ServeTwo(&mock.Server{}, http.NotFoundHandler())
		for line, want := range map[string]rig.Result{
			"compare --rate 2 x y":            {Code: 2, Stderr: "--rate is for measuring two live servers"},
			"compare x y" + servers:           {Code: 2, Stderr: "at most a scenario"},
			"compare --repeat 3" + servers:    {Code: 2, Stderr: "--repeat has no effect"},
			"compare -n 8 --out no" + servers: {Code: 3, Stderr: "--vs: "},
		} {
			res := r.Run(line)
			assert.Equal(r, want.Code, res.Code, line)
			assert.Contains(r, res.Stderr, want.Stderr)
		}
		assert.NoDirExists(r, "no")

		r.Run("compare -c 1 -n 8 --out kept" + rig.Small + r.ServeTwo(&mock.Server{}, &mock.Server{}) +
			"?key=hunter2hunter2")
		assert.NotContains(r,
			r.Read("kept/base/run.json")+r.Read("kept/new/run.json")+r.Read("kept/report.html"), "hunter2")
	})
}

func TestFailuresAddUpOverBlocks(t *testing.T) {
	t.Parallel()
	rig.SkipIfShort(t)
	rig.Fileless(t, func(r *rig.Rig) {
		c := rig.Decode[results.Comparison](r, 1,
			"compare --rate 5"+rig.Small+r.ServeTwo(r.Simulator("quick"), r.Simulator("error-rate=0.2")))
		assert.Equal(r, results.Worse, rig.Verdicts(c)["error_share"])

		r.InterruptAfter(3 * time.Second)
		assert.Contains(r, r.Run("compare -c 1 -d 8s"+rig.Small+r.ServeTwo(r.Simulator("quick"),
			r.Simulator("quick"))).Stdout, "INTERRUPTED")
	})
}

func TestALiveComparisonSeesTasksCutRepliesAndEachClass(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		worse := func(line, slower string) map[string]string {
			return rig.Verdicts(rig.Decode[results.Comparison](r, 1,
				"compare "+line+r.ServeTwo(r.Simulator(mock.TenMs), r.Simulator(mock.TenMs+slower))))
		}
		assert.Equal(r, results.Worse,
			worse("-c 1 --turns 4 --think-time 4s --prompt-tokens 8 --output-tokens 5", ",overhead=1s")["task_ms.p50"])

		r.Write("city.json", mock.CitySchema)
		assert.Equal(r, results.Worse,
			worse("-c 1 -n 80 --json-schema city.json --output-tokens 4", ",reasoning=2")["cut_by_limit_share"])

		r.Write("mix.yaml", "{concurrency: 1, requests: 200, classes: [{name: chat, output-tokens: 20, weight: "+
			"3}, {name: embed, api: embeddings}]}")
		found := worse("mix.yaml", ",overhead=4ms")
		assert.Equal(r, []string{results.Same, results.Worse},
			[]string{found["e2e_ms.p50"], found["class(embed).e2e_ms.p50"]})
	})
}
