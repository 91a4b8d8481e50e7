//go:build study

package probes

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/model"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/stats"
)

// otherReplica is one of a fleet of other servers.
type otherReplica struct {
	now              float64
	waiting, running []*otherRequest
	// ending are done in the step that ends at now.
	ending int
}

// inFlightAt runs the steps that begin before a time.
func (r *otherReplica) inFlightAt(s *otherServer, at float64) int {
	for r.now < at && len(r.waiting)+len(r.running) > 0 {
		r.ending = 0
		if len(r.running) == 0 {
			if r.now = max(r.now, r.waiting[0].due+s.overhead); r.now >= at {
				break
			}
		}
		for len(r.waiting) > 0 && r.waiting[0].due+s.overhead <= r.now && len(r.running) < s.slots {
			r.running, r.waiting = append(r.running, r.waiting[0]), r.waiting[1:]
		}
		r.running = s.runStep(r.running, &r.now, func(*otherRequest) { r.ending++ })
	}
	if r.now <= at {
		r.ending = 0
	}
	return len(r.waiting) + len(r.running) + r.ending
}

// holds plays every request of the stages, with other random numbers than the plan's.
func (c *trialOf) holds(stages []results.Stage, size int, router string) bool {
	rng, fleet := rand.New(rand.NewPCG(77, 1)), make([]otherReplica, size)
	var all []*otherRequest
	for due := range scenario.New().Arrivals.Staged(stages, 77) {
		r := &otherRequest{Scripted: workload.Scripted{Prompt: c.prompt.Draw(rng), Output: c.output.Draw(rng)}}
		r.due = stats.Time(due).Ms()
		best := len(all) % size
		for i := 0; i < size && router == results.LeastBusy; i++ {
			if fleet[i].inFlightAt(c.otherServer, r.due) < fleet[best].inFlightAt(c.otherServer, r.due) {
				best = i
			}
		}
		fleet[best].waiting, all = append(fleet[best].waiting, r), append(all, r)
	}
	for i := range fleet {
		fleet[i].inFlightAt(c.otherServer, math.Inf(1))
	}
	var end float64
	for _, stage := range stages {
		var requests, late, slow float64
		for end += stage.Duration.Ms(); len(all) > 0 && all[0].due < end; all = all[1:] {
			requests++
			if r := all[0]; r.first-r.due >= c.ttftLimit {
				late++
			}
			if r := all[0]; (r.last-r.first)/float64(r.Output-1) >= c.itlLimit {
				slow++
			}
		}
		if max(late, slow) > 0.05*requests {
			return false
		}
	}
	return true
}

// randomDay has a night at each end, and between them a rise, a peak, sometimes a spike, and a fall.
func randomDay(peak float64, rng *rand.Rand) []results.Stage {
	between := func(low, high float64) float64 { return low * math.Pow(high/low, rng.Float64()) }
	stage := func(from, to, requests float64) results.Stage {
		return results.Stage{Name: "a", Rate: from, EndRate: to, Duration: stats.Time(2e9 * requests / (from + to))}
	}
	low := peak * between(0.1, 0.4)
	night := results.Stage{Name: "night", Rate: low, EndRate: low, Duration: stats.Time(between(0.1, 8) * 3600e9)}
	day := []results.Stage{night, stage(low, peak, between(2000, 10_000)), stage(peak, peak, between(3000, 100_000))}
	if spike := peak * between(1.1, 2); rng.IntN(3) == 0 {
		day = append(day, stage(spike, spike, between(500, 5000)))
	}
	return append(day, stage(peak, low, between(2000, 10_000)), night)
}

// Each server is of another shape than the model, and is fitted from three minutes of its own time. The truth is the
// fewest of it that hold every stage. The nights are left out of that, since they have under half of the peak's rate.
func TestStudyOfPlans(t *testing.T) {
	const servers = 100
	names := slices.Sorted(maps.Keys(shapes))
	var near, tooSmall int
	for i := range servers {
		rng := rand.New(rand.NewPCG(uint64(i), 26))
		capacity, router := 0.5*math.Pow(40, rng.Float64()), []string{results.LeastBusy, results.RoundRobin}[rng.IntN(2)]
		c := randomTrial(t, names[i%len(names)], capacity, rng)
		prober, _ := c.prober(3 * time.Minute)
		f, err := prober.Run(t.Context())
		require.NoError(t, err)

		day := randomDay(capacity*1.5*math.Pow(25, rng.Float64()), rng)
		options := model.PlanOptions{SLOWindow: 5 * time.Minute, ByStage: true}
		planner, err := model.NewPlanner(t.Context(), &model.Server{Fit: f}, c.predicting(t, f, router, day...).Spec, options)
		require.NoError(t, err)
		planned, err := planner.Fixed(t.Context())
		require.NoError(t, err)
		planner.Close()

		truth, busy := max(1, planned), day[1:len(day)-1]
		if c.holds(busy, truth, router) {
			for truth > 1 && c.holds(busy, truth-1, router) {
				truth--
			}
		} else {
			for truth++; truth < 4*planned+10 && !c.holds(busy, truth, router); truth++ {
				continue
			}
		}
		if math.Abs(float64(planned-truth)) <= max(1, 0.1*float64(truth)) {
			near++
		}
		if planned < truth {
			tooSmall++
		}
		t.Logf("day %d (%s, %s, %d stages, poor fit %v): planned %d, true %d",
			i, names[i%len(names)], router, len(day), f.Poor(), planned, truth)
	}
	t.Logf("of %d: %d within 10%% or one replica, %d too small", servers, near, tooSmall)
	assert.GreaterOrEqual(t, near, 90)
	assert.LessOrEqual(t, tooSmall, 5)
}
