package tune

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// server gives the throughput of each point of a grid, or 0 where it crashes.
type server struct {
	grid  *scenario.Grid
	truth func(scenario.Point) float64
	noise float64
	rng   *rand.Rand
}

// gridOf has so many settings of four values. The last is no number.
func gridOf(t *testing.T, settings int, exclude ...string) *scenario.Grid {
	w := scenario.Sweep{Exclude: exclude}
	for d := range settings {
		w.Vary = append(w.Vary, scenario.Dimension{Name: fmt.Sprint("s", d), Values: []string{"1", "2", "4", "8"}})
	}
	w.Vary[settings-1].Values = []string{"a", "b", "c", "d"}
	grid, err := w.Grid()
	require.NoError(t, err)
	return grid
}

func (s *server) measure(p scenario.Point) float64 {
	return s.truth(p) * math.Exp(s.noise*s.rng.NormFloat64())
}

func runWith(throughput float64) *results.Run {
	l := &results.Level{Load: results.Load{Mode: results.Closed, Concurrency: new(1)}}
	l.Requests.Sent, l.Requests.OK, l.Throughput.OutputTokens = 100, 100, &throughput
	run := &results.Run{Levels: []*results.Level{l}}
	run.Method.Workload = slices.Grow(run.Method.Workload, 1)[:1]
	return run
}

// search spends so many launches, with the real judge. winner is nil if there is none.
func (s *server) search(launches int) (search *Search, doc *results.Sweep, winner scenario.Point) {
	search = &Search{Grid: s.grid}
	doc = &results.Sweep{Variants: make([]results.Variant, 0, launches)}
	var runs [][]*results.Run
	for left := launches; left > 0; left-- {
		p := search.Next(left)
		if p == nil {
			break
		}
		i := slices.IndexFunc(search.Trials, func(t Trial) bool { return slices.Equal(t.Point, p) })
		if i < 0 {
			i, runs = len(runs), append(runs, nil)
			doc.Variants = append(doc.Variants, results.Variant{
				Name: fmt.Sprint(p), Outcome: results.VariantCrashed, Present: slices.Equal(p, s.grid.First()),
			})
			search.Trials = append(search.Trials, Trial{p, &doc.Variants[i]})
		}
		if throughput := s.measure(p); throughput > 0 {
			runs[i] = append(runs[i], runWith(throughput))
			doc.Variants[i].Outcome, doc.Variants[i].Runs = results.VariantOK, len(runs[i])
		}
		doc.Search = &results.Search{Combinations: s.grid.Size(), Tried: len(runs)}
		judge.Sweep(doc, runs)
	}
	for _, t := range search.Trials {
		if winners := doc.Winners(); len(winners) > 0 && t.Name == winners[0].Name {
			winner = t.Point
		}
	}
	return search, doc, winner
}
