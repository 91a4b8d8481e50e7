package results

import (
	"maps"
	"slices"

	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Tally turns the records of one level into its figures. A live run and a saved one go through the same code.
type Tally struct {
	method *Method
	level  *Level
	all    *group
	signs  signCounter

	classes map[string]*group
	stages  []*group
	turns   []turnCounter

	prompt, output, askedPrompt, askedOutput spread
	clipped                                  int
}

// NewTally starts counting for a level whose Load and Start are set.
func NewTally(m *Method, level *Level) (*Tally, error) {
	shared, err := parseAll(m.SLOs)
	if err != nil {
		return nil, err
	}
	t := &Tally{method: m, level: level, signs: signCounter{method: m, load: level.Load}, classes: map[string]*group{}}
	// Goodput needs both the run's objectives and those of the request's class.
	own, judged := map[string][]slo.Objective{}, len(shared) > 0
	for _, class := range m.Workload {
		if own[class.Name], err = parseAll(class.SLOs); err != nil {
			return nil, err
		}
		judged = judged || len(class.SLOs) > 0
	}
	start := func(objectives []slo.Objective) *group {
		g := newGroup(objectives, level.Start)
		if judged {
			g.Good = func(r *stats.Record) bool { return slo.Good(shared, r) && slo.Good(own[r.Class], r) }
		}
		return g
	}
	t.all = start(shared)
	for name, objectives := range own {
		if name != "" {
			t.classes[name] = start(objectives)
		}
	}
	for range level.Load.Stages {
		t.stages = append(t.stages, start(shared))
	}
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
	if class := t.classes[r.Class]; class != nil {
		class.add(r)
	}
	if r.Stage > 0 && r.Stage <= len(t.stages) {
		t.stages[r.Stage-1].add(r)
	}
	if r.Clipped {
		t.clipped++
	}
	if r.Outcome != stats.OK {
		return
	}
	if turn := min(r.Turn, MaxTurn); turn > 0 {
		t.turns = append(t.turns, make([]turnCounter, max(0, turn-len(t.turns)))...)
		t.turns[turn-1].add(r)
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
func (t *Tally) Verdicts() []slo.Result {
	var l Level
	l.SLOs = t.all.verdicts(false)
	for _, class := range t.method.Workload {
		if g := t.classes[class.Name]; g != nil {
			l.Classes = append(l.Classes, Part{class.Name, Group{SLOs: g.verdicts(false)}})
		}
	}
	return l.Verdicts()
}

// SettleRisk is the chance of a wrong conclusion that --settle accepts.
const SettleRisk = 0.05

// Fill writes the figures into the level.
func (t *Tally) Fill() {
	// A level that --settle could not settle was looked at many times, and must not be called conclusive on one more look.
	for _, g := range append(slices.Collect(maps.Values(t.classes)), t.all) {
		for _, tracker := range g.trackers {
			if t.method.Settle && t.level.Stopped != StoppedSettled {
				tracker.RepeatedRisk = SettleRisk
			}
		}
	}
	d := Derived{Group: t.all.result(false), Signs: t.signs.result(t.all.Accumulator)}
	d.Lengths = Lengths{Prompt: t.prompt.length(t.askedPrompt), Output: t.output.length(t.askedOutput), Clipped: t.clipped}
	if t.askedPrompt.count != t.prompt.count && t.prompt.count > 0 {
		d.Lengths.Prompt.Asked = nil // a mean over only some requests would not compare
	}
	if d.Tokens.Cached != nil && t.prompt.sum > 0 {
		d.Lengths.CachedShare = new(float64(*d.Tokens.Cached) / float64(t.prompt.sum))
	}
	if price := t.method.CostPerHour * d.Duration / 3600 * 1e6; price > 0 && d.Tokens.Output > 0 {
		d.Cost = &Cost{Output: price / float64(d.Tokens.Output)}
		if d.Tokens.Prompt != nil {
			d.Cost.Total = new(price / float64(d.Tokens.Output+*d.Tokens.Prompt))
		}
	}
	if d.Server = viewOf(t.level.Samples, d.Little); d.Server != nil && d.Little.Window != nil {
		d.Little.ServerInSystem = new(d.Server.Running + d.Server.Waiting)
	}
	growing := d.Little.Verdict == stats.Violated
	for _, class := range t.method.Workload {
		if g := t.classes[class.Name]; g != nil {
			d.Classes = append(d.Classes, Part{class.Name, g.result(growing)})
		}
	}
	for i, g := range t.stages {
		d.Stages = append(d.Stages, Part{t.level.Load.Stages[i].Name, g.result(growing)})
	}
	for i := range t.turns {
		d.Turns = append(d.Turns, t.turns[i].result(i+1))
	}
	t.level.Derived = d
	t.level.Gaps, _ = t.all.Gaps.MarshalJSON() // compressing into memory cannot fail
}
