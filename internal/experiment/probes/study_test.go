//go:build study

package probes

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/testutil/testfit"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/generator"
)

// trialOf is a server, its traffic and its SLOs.
type trialOf struct {
	*otherServer
	prompt, output      workload.Length
	ttftLimit, itlLimit float64
}

// measure runs Poisson arrivals, and gives the TTFT and ITL of each request, in order of size.
func (c *trialOf) measure(rate float64, requests int, seed uint64) (ttft, itl []float64) {
	rng := rand.New(rand.NewPCG(seed, 1))
	var script []workload.Scripted
	for due := range generator.Poisson(rate, seed) {
		script = append(script, workload.Scripted{At: due, Prompt: c.prompt.Draw(rng), Output: c.output.Draw(rng)})
		if len(script) == requests {
			break
		}
	}
	for _, r := range c.serve(script, 0) {
		ttft, itl = append(ttft, r.first-r.due), append(itl, (r.last-r.first)/float64(r.Output-1))
	}
	return slices.Sorted(slices.Values(ttft)), slices.Sorted(slices.Values(itl))
}

func (c *trialOf) capacity() float64 {
	low, high := 1e-2, 1e5
	for high/low > 1.01 {
		rate, requests := math.Sqrt(low*high), 1500
		if high/low < 3 {
			requests = 10_000
		}
		ttft, itl := c.measure(rate, requests, 99)
		if ttft[requests*95/100] < c.ttftLimit && itl[requests*95/100] < c.itlLimit {
			low = rate
		} else {
			high = rate
		}
	}
	return low
}

// randomTrial has a capacity of about so many requests a second.
func randomTrial(t *testing.T, shape string, capacity float64, rng *rand.Rand) *trialOf {
	between := func(low, high float64) float64 { return low * math.Pow(high/low, rng.Float64()) }
	slots := 1 << int(min(8, max(1, math.Log2(8*math.Pow(capacity, 0.65)*between(0.5, 2)))))
	unit := shapes[shape](between(0.5, 3)/float64(slots), between(0.004, 0.03)/math.Sqrt(float64(slots)/8))
	c := &trialOf{otherServer: &otherServer{
		step: unit, slots: slots, budget: []int{0, 512, 2048}[rng.IntN(3)], prefillFirst: rng.IntN(4) == 0,
		overhead: between(0.2, 1.5), jitter: between(0.01, 0.1), rng: rng,
	}}
	prompt, output := int(between(100, 1000)), int(between(40, 200))
	var err error
	c.prompt, err = workload.ParseLength(fmt.Sprintf("%d..%d", prompt/2, 3*prompt/2))
	require.NoError(t, err)
	c.output, err = workload.ParseLength(fmt.Sprintf("%d..%d", output/2, 3*output/2))
	require.NoError(t, err)
	ttft, itl := c.measure(1e-3, 100, 1)
	c.ttftLimit, c.itlLimit = ttft[95]*between(3, 20), itl[95]*between(2, 6)

	// Slowing everything by one factor divides the capacity by it.
	scale := c.capacity() / capacity
	c.step = func(n, held, prompt float64) float64 { return scale * unit(n, held, prompt) }
	c.overhead, c.ttftLimit, c.itlLimit = scale*c.overhead, scale*c.ttftLimit, scale*c.itlLimit
	return c
}

// predicting opens an experiment of the trial's traffic and SLOs on a fit.
func (c *trialOf) predicting(t *testing.T, f *results.Fit, router string, day ...results.Stage) *experiment.Experiment {
	s := scenario.New()
	s.Stages = day
	s.Prompt, s.Output, s.NoSave = &c.prompt, &c.output, true
	slos := []string{fmt.Sprintf("ttft<%.3fms@p95", c.ttftLimit), fmt.Sprintf("itl<%.3fms@p95", c.itlLimit)}
	for _, text := range slos {
		o, err := results.ParseSLO(text)
		require.NoError(t, err)
		s.SLOs = append(s.SLOs, o)
	}
	server := &model.Server{Fit: f, Replicas: 1, Router: router}
	server.Adapt(s)
	e, err := experiment.Start(t.Context(), s, level.Env{Getenv: func(string) string { return "" }}, server.Open)
	require.NoError(t, err)
	t.Cleanup(e.Discard)
	return e
}

// Each server is fitted from three minutes of its own time, and is not told the workload or any of its settings.
//
// The servers take from 0.2 to 200 requests a second. go test -tags study -v -run AnotherShape gave:
//
//	Figure    Median error  90th percentile  Inside its range  Range
//	capacity  2.0%          6.3%             89%               ±6%
//	TTFT p50  2.5%          7.9%             93%               ±9%
//	TTFT p95  3.6%          16%              85%               ±10%
//	ITL p50   1.1%          2.9%             93%               ±3%
func TestStudyOfServersOfAnotherShape(t *testing.T) {
	const servers = 100
	var score testfit.Score
	names, poor := slices.Sorted(maps.Keys(shapes)), 0
	for i := range servers {
		rng := rand.New(rand.NewPCG(uint64(i), 8))
		capacity := 0.2 * math.Pow(1000, float64(i)/float64(servers-1))
		c := randomTrial(t, names[i%len(names)], capacity, rng)
		prober, spent := c.prober(3 * time.Minute)
		f, err := prober.Run(t.Context())
		require.NoError(t, err)
		assert.LessOrEqual(t, *spent, 3*time.Minute)
		if f.Poor() {
			poor++
		}

		e := c.predicting(t, f, results.LeastBusy)
		found, err := model.NewPredictor(f, e.Spec, 1).Capacity(t.Context(), false)
		require.NoError(t, err)
		score.AddFigure("capacity", found.Low, found.Range, capacity)
		if math.Abs(found.Low/capacity-1) > 0.1 || f.Poor() {
			t.Logf("server %d (%s, %d slots, budget %d, prefill first %v): "+
				"%.3g for %.3g; found %d, %d, %v; poor fit %v",
				i, names[i%len(names)], c.slots, c.budget, c.prefillFirst,
				found.Low, capacity, f.Model.Slots, f.Model.TokenBudget, f.Model.PrefillFirst, f.Poor())
		}

		plan := e.NewPlan(e.Scenario.OpenLoad(capacity * (0.2 + 0.6*rng.Float64())))
		predicted, err := e.Level(t.Context(), plan)
		require.NoError(t, err)
		const requests = 3000
		ttft, itl := c.measure(*plan.Load.Rate, requests, 5)
		score.Add(predicted.Level, results.Figures{
			results.TTFTP50: ttft[requests/2], results.TTFTP95: ttft[requests*95/100], results.ITLP50: itl[requests/2],
		})
	}
	t.Logf("capacity within 10%% for %.0f%% of %d servers; %d poor fits\n%s",
		100*score.Within("capacity", 0.1), servers, poor, &score)
	assert.GreaterOrEqual(t, score.Within("capacity", 0.1), 0.9)
	assert.GreaterOrEqual(t, score.Coverage("capacity"), 0.8)
}
