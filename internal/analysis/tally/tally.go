// Package tally counts the records of one level into its figures and SLO verdicts, in any order and
// in bounded memory. It also gathers the evidence for the warnings, but draws no conclusion from it.
package tally

import (
	"cmp"
	"maps"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/incidents"
	"github.com/loadtest/loadtest/internal/analysis/quality"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Tally counts one level. It is not safe for concurrent use.
type Tally struct {
	method *results.Method
	level  *results.Level

	all             *group
	classes         map[string]*group
	stages, servers []*group
	models          map[string]*group
	// incidents is nil where none are looked for.
	incidents *incidents.Finder
	// newPart starts a group that the run's own SLOs hold for.
	newPart  func() *group
	turns    []turnCounter
	sessions sessionCounter
	evidence evidenceCounter
	replies  results.Replies
	ownTimes serverLatencyCounter

	prompt, output, askedPrompt, askedOutput lengthCounter
	clipped                                  int
}

// New starts counting for a level whose Load and Start are set.
func New(m *results.Method, level *results.Level) *Tally {
	t := &Tally{
		method: m, level: level, classes: map[string]*group{}, models: map[string]*group{},
		evidence: evidenceCounter{method: m, load: level.Load},
	}
	// A model has no incidents, and a stretch has those that were found in the whole run.
	if !m.Predicted && m.Stretch == nil {
		t.incidents = incidents.NewFinder(m, level)
	}
	t.evidence.drift.start = level.Start
	t.evidence.breakdown.warmLoad = m.WarmLoad

	goals, stages := m.Goals(), level.Load.Stages
	good := m.Goodput(level.Load)
	// The level's own verdicts leave out the stages that have other SLOs, and so there are none if all have.
	judged := stages == nil || slices.ContainsFunc(stages, func(s results.Stage) bool { return s.SLOs == nil })
	part := func(class string) *group {
		g := newGroup(good, level.Start)
		for _, goal := range goals {
			if judged && goal.Class == class {
				g.judge(results.Goal{Objective: goal.Objective})
			}
		}
		return g
	}
	t.newPart = func() *group { return part("") }
	t.all = t.newPart()
	t.all.assume(goals)
	for _, class := range m.Workload {
		if class.Name != "" {
			t.classes[class.Name] = part(class.Name)
		}
	}
	for _, stage := range stages {
		g := newGroup(good, level.Start)
		g.judge(m.GoalsIn(stage)...)
		if !stage.Unjudged() {
			g.assume(m.GoalsIn(stage))
		}
		t.stages = append(t.stages, g)
	}
	for range m.Replicas {
		t.servers = append(t.servers, t.newPart())
	}
	return t
}

// Level is the level that is being counted.
func (t *Tally) Level() *results.Level { return t.level }

// RestoreGaps takes over the level's saved histogram of gaps, which its records cannot give.
func (t *Tally) RestoreGaps() error {
	if t.level.Gaps == nil {
		return nil
	}
	return t.all.Gaps.UnmarshalJSON(t.level.Gaps)
}

// Follow is for a level that is cut from the middle of another. The run's first records, which are not counted,
// show how soon an idle server starts a reply. Without them, a standing queue would pass for its usual speed.
func (t *Tally) Follow(first []*stats.Record) { t.evidence.breakdown.follow(first) }

// Add counts a record.
func (t *Tally) Add(r *stats.Record) {
	judged := !t.level.Load.HasOwnSLOs(r)
	t.all.add(r, judged)
	t.evidence.add(r)
	t.sessions.add(r)
	if t.incidents != nil {
		t.incidents.Add(r)
	}
	quality.Count(&t.replies, r.Check)
	class := t.classes[r.Class]
	if class != nil {
		class.add(r, judged)
	}
	if r.Stage > 0 && r.Stage <= len(t.stages) {
		t.stages[r.Stage-1].add(r, true)
	}
	if r.Replica > 0 && r.Replica <= len(t.servers) {
		t.servers[r.Replica-1].add(r, judged)
	}
	if r.Model != "" {
		t.modelGroup(r.Model).add(r, judged)
	}
	if r.Clipped {
		t.clipped++
	}
	if r.Outcome != stats.OK {
		return
	}
	t.ownTimes.add(r)
	turn := min(r.Turn, results.MaxTurn)
	if turn > 0 {
		for len(t.turns) < turn {
			t.turns = append(t.turns, turnCounter{})
		}
		t.turns[turn-1].add(r)
	}
	if r.Inputs == 0 && !r.Check.Question {
		t.output.add(r.OutputTokens)
		t.askedOutput.add(r.AskedOutput)
	}
	if r.PromptTokens != nil {
		t.prompt.add(*r.PromptTokens)
	}
	if r.AskedPrompt > 0 {
		t.askedPrompt.add(r.AskedPrompt)
	}
}

func (t *Tally) modelGroup(name string) *group {
	const mostModels = 32 // a file chooses them, and memory must stay bounded
	if t.models[name] == nil && len(t.models) >= mostModels {
		name = "other"
	}
	if t.models[name] == nil {
		t.models[name] = t.newPart()
	}
	return t.models[name]
}

// AddGap counts a gap of a successful request.
func (t *Tally) AddGap(gap stats.Time) { t.all.Gaps.Add(gap) }

// AddGaps counts many gaps at once.
func (t *Tally) AddGaps(gaps *stats.Histogram) { t.all.Gaps.Merge(gaps) }

// Verdicts judges the records so far.
func (t *Tally) Verdicts() []slo.Result {
	var l results.Level
	l.SLOs = t.all.verdicts(false)
	for _, class := range t.method.Workload {
		g := t.classes[class.Name]
		if g != nil {
			l.Classes = append(l.Classes, results.Part{Name: class.Name, Group: results.Group{SLOs: g.verdicts(false)}})
		}
	}
	return l.Verdicts()
}

// SettleRisk is the chance of a wrong conclusion that --settle accepts.
const SettleRisk = 0.05

// Fill writes the figures so far into the level, and returns the evidence. It may be called again.
func (t *Tally) Fill() *Evidence {
	// A level that --settle could not settle was looked at many times,
	// and must not be called conclusive on one more look.
	var repeatedRisk float64
	if t.method.Settle && t.level.Stopped != results.StoppedSettled {
		repeatedRisk = SettleRisk
	}
	t.all.setRepeatedRisk(repeatedRisk)
	for _, class := range t.classes {
		class.setRepeatedRisk(repeatedRisk)
	}

	d := results.Derived{Group: t.all.result(false)}
	if p := t.method.Prediction; p != nil && p.Unknown.E2E && t.level.Load.Mode == results.Closed {
		d.Throughput, d.Steady, d.Goodput = stats.Throughput{}, stats.Steady{}, nil // they follow from E2E
	}
	d.Lengths = t.lengths(d.Tokens)
	d.Quality = t.quality()
	d.Cost = cost(t.method.HourlyCost(t.level.Load), d.Figures)
	d.Sessions = t.sessions.result(t.level.Load, d.Duration)
	d.Incidents, d.Recoveries = t.level.Incidents, t.level.Recoveries
	if t.incidents != nil {
		d.Incidents, d.Recoveries = t.incidents.Result()
	}
	if !t.method.Predicted && t.level.Load.Trace == nil && d.Little.Verdict != stats.Violated && d.E2E.P50 != nil {
		d.Trend = t.evidence.drift.trend(t.level, t.method.Arrival().RampUp(*d.E2E.P50/1000))
	}
	evidence := t.evidence.result(t.all.Accumulator)
	evidence.Reuse = t.sessions.Reuse
	if t.hasConstantLoad() && d.Little.Verdict != stats.Violated && d.E2E.P50 != nil {
		evidence.Drift = t.evidence.drift.result(t.level, *d.E2E.P50)
	}
	d.Server, evidence.ServerNoise = serverView(t.level.Samples, d.Little.Window)
	d.ServerLatency = t.ownTimes.result()
	d.GPU = gpuView(t.level.GPUSamples, &d.Figures, t.method.Whole())
	if d.Server != nil && d.Little.Window != nil {
		d.Little.ServerInSystem = new(d.Server.Running + d.Server.Waiting)
	}
	if d.Server != nil && t.method.Whole() {
		d.Server.FreedAbandoned = t.evidence.abandoned.freed(&d, t.level.Samples, evidence.ServerNoise)
	}

	// The classes and stages share one queue, so a backlog holds for them all.
	growing := d.Little.Verdict == stats.Violated
	for _, class := range t.method.Workload {
		g := t.classes[class.Name]
		if g != nil {
			d.Classes = append(d.Classes, results.Part{Name: class.Name, Group: g.share(growing, d.Duration)})
		}
	}
	for i, g := range t.stages {
		d.Stages = append(d.Stages, results.Part{Name: t.level.Load.Stages[i].Name, Group: g.result(growing)})
	}
	for i, g := range t.servers {
		d.Servers = append(d.Servers, results.Part{Name: t.method.Replicas[i], Group: g.share(false, d.Duration)})
	}
	for _, name := range slices.Sorted(maps.Keys(t.models)) {
		d.Models = append(d.Models, results.Part{Name: name, Group: t.models[name].share(growing, d.Duration)})
	}
	for i := range t.turns {
		d.Turns = append(d.Turns, t.turns[i].result(i+1))
	}
	t.level.Derived = d
	t.level.Gaps, _ = t.all.Gaps.MarshalJSON() // compressing into memory cannot fail
	return &evidence
}

// quality has no verdict yet, since that depends on the other levels.
func (t *Tally) quality() *results.Quality {
	if t.replies.Checked == 0 {
		return nil
	}
	q := &results.Quality{Replies: t.replies, Verdict: results.Unclear}
	for _, s := range t.level.Samples {
		if s.Corrupted != nil { // each is of the level so far
			q.Corrupted = new(int(*s.Corrupted))
		}
	}
	return q
}

// hasConstantLoad is false for conversations, whose prompts grow.
func (t *Tally) hasConstantLoad() bool {
	load := t.level.Load
	return load.Stages == nil && load.Trace == nil && t.method.Conversation == nil
}

func (t *Tally) lengths(tokens stats.Tokens) results.Lengths {
	l := results.Lengths{
		Prompt: t.prompt.length(t.askedPrompt), Output: t.output.length(t.askedOutput), Clipped: t.clipped,
	}
	if t.askedPrompt.count != t.prompt.count && t.prompt.count > 0 {
		l.Prompt.Asked = nil // a mean over only some requests would not compare
	}
	if tokens.Cached != nil && t.prompt.sum > 0 {
		l.CachedShare = new(float64(*tokens.Cached) / float64(t.prompt.sum))
	}
	if t.sessions.Prompt > 0 {
		l.ReusableShare = new(float64(t.sessions.Reusable) / float64(t.prompt.sum))
	}
	return l
}

func cost(perHour float64, f stats.Figures) *results.Cost {
	const million = 1e6
	spent := perHour * f.Duration / 3600
	if spent > 0 && f.Throughput.WorkUnit() == stats.WorkAudio {
		return &results.Cost{AudioHour: perHour / *f.Throughput.Audio}
	}
	if spent <= 0 || f.Tokens.Output+*cmp.Or(f.Tokens.Prompt, new(0)) == 0 {
		return nil
	}
	c := new(results.Cost)
	if f.Tokens.Output > 0 {
		c.Output = spent * million / float64(f.Tokens.Output)
	}
	if f.Tokens.Prompt != nil {
		c.Total = new(spent * million / float64(f.Tokens.Output+*f.Tokens.Prompt))
	}
	return c
}
