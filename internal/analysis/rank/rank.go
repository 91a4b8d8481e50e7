// Package rank orders the variants of a sweep, and lets those that cannot be told apart share a rank.
package rank

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// merit is how good a variant is: higher is better, even for a cost. doubt is its relative standard error.
type merit struct {
	value, doubt float64
	runs         int
}

// Rank scores the variants whose outcome is ok. runs has the runs of each.
func Rank(s *results.Sweep, runs [][]*results.Run) {
	s.RankedBy, s.Unit = criterion(s, slices.Concat(runs...))
	merits := map[int]merit{}
	var order []int
	for i := range s.Variants {
		v := &s.Variants[i]
		if v.Rank, v.Score, v.Best = nil, nil, nil; v.Outcome != results.VariantOK || len(runs[i]) == 0 {
			continue
		}
		m, ok := score(v, runs[i], s.RankedBy)
		if !ok {
			continue
		}
		merits[i], order = m, append(order, i)
		if s.RankedBy != results.ByCost {
			v.Score = &m.value
		} else if m.value > 0 {
			v.Score = new(1 / m.value)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(merits[b].value, merits[a].value) })
	// Each is held against the best of its rank. Held against its neighbour, a long slope of small steps would all tie.
	leader := 0
	for place, i := range order {
		if beats(merits[order[leader]], merits[i]) {
			leader = place
		}
		s.Variants[i].Rank = new(leader + 1)
	}
}

func criterion(s *results.Sweep, runs []*results.Run) (by, unit string) {
	some := func(is func(*results.Run) bool) bool { return slices.ContainsFunc(runs, is) }
	switch {
	case slices.ContainsFunc(s.Variants, func(v results.Variant) bool { return v.CostPerHour > 0 }):
		return results.ByCost, "for 1,000 good requests"
	case some(func(r *results.Run) bool { return r.Capacity != nil && r.Capacity.By != "rate" }):
		return results.ByCapacity, "users"
	case some(func(r *results.Run) bool { return r.Capacity != nil }):
		return results.ByCapacity, "requests/s"
	case some(func(r *results.Run) bool { return len(r.Method.Goals()) > 0 }):
		return results.ByGoodput, "requests/s"
	case some(func(r *results.Run) bool { return r.Method.Workload[0].BatchSize > 0 }):
		return results.ByThroughput, "inputs/s"
	}
	return results.ByThroughput, "tokens/s"
}

// score averages a variant's runs, and notes its best level. ok is false if no run gave a figure.
func score(v *results.Variant, runs []*results.Run, by string) (m merit, ok bool) {
	var values, doubts []float64
	for _, run := range runs {
		one, level := bestOf(run, by)
		if one.runs == 0 {
			continue
		}
		if by == results.ByCost {
			const secondsInHour, requests = 3600.0, 1000.0
			one.value *= secondsInHour / requests / v.CostPerHour
		}
		values, doubts = append(values, one.value), append(doubts, one.doubt)
		v.Predicted = v.Predicted || run.Capacity != nil && run.Capacity.Basis == results.Predicted
		if v.Best == nil && level != nil {
			v.Best = headline(run, level)
		}
	}
	if values == nil {
		return m, false
	}
	m = merit{value: stat.Mean(values, nil), doubt: doubts[0], runs: len(values)}
	if m.runs > 1 && m.value > 0 {
		m.doubt = stat.StdErr(stat.StdDev(values, nil), float64(m.runs)) / m.value
	}
	return m, true
}

// bestOf gives the merit of one run. It has no runs if there is no figure.
func bestOf(run *results.Run, by string) (m merit, best *results.Level) {
	if run.Capacity != nil {
		return capacityOf(run, by)
	}
	for _, l := range run.Levels {
		value := l.Throughput.Work()
		if by != results.ByThroughput {
			value = cmp.Or(l.Goodput, l.Throughput.Requests)
		}
		// Of levels with no good request, the lightest is shown.
		if value != nil && l.Requests.OK > 0 && (best == nil || *value > m.value) {
			m, best = merit{value: *value, doubt: chance(l), runs: 1}, l
		}
	}
	return m, best
}

func capacityOf(run *results.Run, by string) (m merit, nearest *results.Level) {
	c := run.Capacity
	if index := cmp.Or(c.LowLevel, c.HighLevel); index != nil && *index < len(run.Levels) {
		nearest = run.Levels[*index]
	} else if len(run.Levels) > 0 {
		nearest = run.Levels[len(run.Levels)-1]
	}
	switch {
	case c.Outcome == results.MissedAlone:
		return merit{runs: 1}, nearest
	case c.Concurrency != nil && by != results.ByCost:
		m.value = float64(*c.Concurrency)
	case c.RequestRate != nil:
		m.value = *c.RequestRate
	default:
		return m, nil
	}
	// A bracket or a range holds the truth about nine times in ten, which is 3.3 standard errors from end to end.
	const deviations, unknown = 3.3, 0.2
	m.runs, m.doubt = 1, unknown
	if c.Range != nil {
		m.doubt = math.Log(c.Range[1]/c.Range[0]) / deviations
	} else if c.Low != nil && c.High != nil {
		m.doubt = math.Log(*c.High / *c.Low) / deviations
	}
	return m, nearest
}

// chance is the relative standard error of a level's goodput or throughput, from the level alone.
func chance(l *results.Level) float64 {
	n := float64(l.Requests.OK)
	var variance float64
	// A closed loop's rate is its users over the mean E2E, and the requests of one round share their luck.
	// An open loop's rate is what was offered, which is the same for every variant.
	if e := l.E2E; l.Load.Mode == results.Closed && e.Count > 0 {
		const deviationsToP90 = 1.28
		spread := (*e.P90 - *e.P50) / deviationsToP90 / *e.Mean
		variance = spread * spread / max(1, n/math.Sqrt(float64(*l.Load.Concurrency)))
	}
	if l.Goodput != nil && *l.Goodput > 0 {
		good := *l.Goodput * l.Duration
		variance += max(0, 1-good/n) / good
	}
	return math.Sqrt(variance)
}

// beats reports whether a is better than b beyond noise.
func beats(a, b merit) bool {
	if b.value <= 0 {
		return a.value > 0
	}
	// One run cannot show how much the next would differ, and a few percent is usual.
	least, deviations := 1.05, 2.0
	if runs := min(a.runs, b.runs); runs > 1 {
		least, deviations = 1.02, distuv.StudentsT{Sigma: 1, Nu: float64(2 * (runs - 1))}.Quantile(0.975)
	}
	return math.Log(a.value/b.value) > max(math.Log(least), deviations*math.Hypot(a.doubt, b.doubt))
}

func headline(run *results.Run, l *results.Level) *results.VariantLevel {
	h := &results.VariantLevel{Load: l.Load, Figures: results.Figures{}}
	for key, value := range map[string]*float64{
		"ttft_ms.p50": l.TTFT.P50, "ttft_ms.p95": l.TTFT.P95, "itl_ms.p50": l.ITL.P50, "e2e_ms.p95": l.E2E.P95,
		"throughput.output_tokens_per_s": l.Throughput.OutputTokens,
	} {
		if value != nil {
			h.Figures[key] = *value
		}
	}
	meetsAll := func(l *results.Level) bool {
		return !slices.ContainsFunc(l.Verdicts(), func(v slo.Result) bool { return v.Met == nil || !*v.Met })
	}
	if c := run.Capacity; c != nil {
		h.Met = new(c.Rate != nil)
	} else if len(run.Method.Goals()) > 0 {
		h.Met = new(slices.ContainsFunc(run.Levels, meetsAll))
	}
	return h
}
