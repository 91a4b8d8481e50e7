package results

import (
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Tally turns the records of one level into its figures. A live run and a saved one go through the same code.
type Tally struct {
	level *Level
	all   *group
	signs signCounter

	prompt, output, askedPrompt, askedOutput spread
}

// NewTally starts counting for a level whose Load and Start are set.
func NewTally(m *Method, level *Level) (*Tally, error) {
	objectives, err := parseAll(m.SLOs)
	if err != nil {
		return nil, err
	}
	t := &Tally{level: level, all: newGroup(objectives, level.Start), signs: signCounter{method: m, load: level.Load}}
	if level.Gaps != nil {
		err = t.all.Gaps.UnmarshalJSON(level.Gaps)
	}
	return t, err
}

func parseAll(texts []string) ([]slo.Objective, error) {
	objectives := make([]slo.Objective, len(texts))
	for i, text := range texts {
		var err error
		if objectives[i], err = slo.Parse(text); err != nil {
			return nil, err
		}
	}
	return objectives, nil
}

// Add counts a record.
func (t *Tally) Add(r *stats.Record) {
	t.all.add(r)
	t.signs.add(r)
	if r.Outcome != stats.OK {
		return
	}
	t.output.add(r.OutputTokens)
	t.askedOutput.add(r.AskedOutput)
	if r.PromptTokens != nil {
		t.prompt.add(*r.PromptTokens)
	}
	if r.AskedPrompt > 0 {
		t.askedPrompt.add(r.AskedPrompt)
	}
}

// AddGap counts a gap of a successful request.
func (t *Tally) AddGap(gap stats.Time) { t.all.Gaps.Add(gap) }

// Verdicts judges the records so far.
func (t *Tally) Verdicts() []slo.Result { return t.all.verdicts(false) }

// Fill writes the figures into the level.
func (t *Tally) Fill() {
	d := Derived{Group: t.all.result(), Signs: t.signs.result(t.all.Accumulator)}
	d.Lengths = Lengths{Prompt: t.prompt.length(t.askedPrompt), Output: t.output.length(t.askedOutput)}
	if t.askedPrompt.count != t.prompt.count && t.prompt.count > 0 {
		d.Lengths.Prompt.Asked = nil // a mean over only some requests would not compare
	}
	if d.Tokens.Cached != nil && t.prompt.sum > 0 {
		d.Lengths.CachedShare = new(float64(*d.Tokens.Cached) / float64(t.prompt.sum))
	}
	t.level.Derived = d
	t.level.Gaps, _ = t.all.Gaps.MarshalJSON() // compressing into memory cannot fail
}

type group struct {
	*stats.Accumulator
	trackers []*slo.Tracker
}

func newGroup(objectives []slo.Objective, start stats.Time) *group {
	g := &group{Accumulator: stats.NewAccumulator(start)}
	for _, o := range objectives {
		g.trackers = append(g.trackers, slo.NewTracker(o, start))
	}
	if len(objectives) > 0 {
		g.Good = func(r *stats.Record) bool { return slo.Good(objectives, r) }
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

func (g *group) result() Group {
	f := g.Figures()
	return Group{f, g.verdicts(f.Little.Verdict == stats.Violated)}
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
