package results

import (
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

type group struct {
	*stats.Accumulator
	trackers []*slo.Tracker
}

func newGroup(objectives []slo.Objective, start stats.Time) *group {
	g := &group{Accumulator: stats.NewAccumulator(start)}
	for _, o := range objectives {
		g.trackers = append(g.trackers, slo.NewTracker(o, start))
	}
	return g
}

func (g *group) add(r *stats.Record) {
	g.Add(r)
	for _, t := range g.trackers {
		t.Add(r)
	}
}

func (g *group) verdicts(growing bool) []slo.Result {
	verdicts := make([]slo.Result, len(g.trackers))
	for i, t := range g.trackers {
		verdicts[i] = t.Result(growing)
	}
	return verdicts
}

func (g *group) result(growing bool) Group {
	f := g.Figures()
	return Group{f, g.verdicts(growing || f.Little.Verdict == stats.Violated)}
}

type spread struct{ count, sum, low, high int }

func (s *spread) add(n int) {
	if s.count == 0 {
		s.low = n
	}
	*s = spread{s.count + 1, s.sum + n, min(s.low, n), max(s.high, n)}
}

func (s spread) mean() *float64 {
	if s.count == 0 {
		return nil
	}
	return new(float64(s.sum) / float64(s.count))
}

func (s spread) length(asked spread) Length {
	l := Length{Asked: asked.mean(), Mean: s.mean()}
	if s.count > 0 {
		l.Min, l.Max = &s.low, &s.high
	}
	return l
}

type turnCounter struct {
	ttft           stats.Histogram
	prompt, cached spread
}

func (c *turnCounter) add(r *stats.Record) {
	if ttft, ok := r.TTFT(); ok {
		c.ttft.Add(ttft)
	}
	if r.PromptTokens != nil {
		c.prompt.add(*r.PromptTokens)
	}
	if r.CachedTokens != nil {
		c.cached.add(*r.CachedTokens)
	}
}

func (c *turnCounter) result(number int) Turn {
	t := Turn{Turn: number, TTFT: c.ttft.Summary(), PromptTokens: c.prompt.mean()}
	if c.cached.count > 0 && c.prompt.sum > 0 {
		t.CachedShare = new(float64(c.cached.sum) / float64(c.prompt.sum))
	}
	return t
}
