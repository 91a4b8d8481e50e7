package experiment

import (
	"cmp"
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/tally"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Plan is one level of an experiment.
type Plan struct {
	level.Plan
	// Of is the number of levels in all, if that is known.
	Of int
	// OnRecord, if set, gets each of the level's records.
	OnRecord func(*stats.Record)

	// settledAtLimit, if set, says whether a level that ran to its limit counts as settled.
	settledAtLimit func() bool
}

// NewPlan starts a plan from the scenario's settings.
func (e *Experiment) NewPlan(load results.Load) Plan {
	p := Plan{Plan: e.Plan(load)}
	p.Typical = e.Typical
	return p
}

// Level runs one level and adds it to the run. An error means that no further level should run,
// unless the caller expected the load to be too much, and the server was not lost.
func (e *Experiment) Level(ctx context.Context, p Plan) (level.Outcome, error) {
	source := p.Source(e.Workload)
	defer source.Close()
	requests, timeLeft := source.Checking(), e.Countdown(p.Within)
	p.Index, p.Requests, e.latest = len(e.Run.Levels), requests, source

	counter := &counter{Experiment: e, plan: p}
	observer := level.Observer{Begin: counter.begin, Record: counter.add, Tick: counter.tick, Checkpoint: counter.save}
	outcome, err := e.Backend.Run(ctx, p.Plan, observer)
	l := outcome.Level
	if l == nil {
		return outcome, err
	}
	l.Skipped = source.Skipped
	atLimit := l.Stopped == results.StoppedRequests || l.Stopped == results.StoppedDuration
	if atLimit && p.settledAtLimit != nil && p.settledAtLimit() {
		l.Stopped = results.StoppedSettled
	}
	if outcome.Gaps != nil {
		counter.tally.AddGaps(outcome.Gaps)
	}
	e.analyser.Conclude(counter.tally)
	l.Ranges = rangesOf(l, outcome.Uncertainty)
	e.writer.Checkpoint(e.Run)
	if err == nil {
		var within time.Duration
		if p.Within > 0 {
			within = cmp.Or(timeLeft(), -1)
		}
		err = e.recheck(ctx, l, requests, within)
	}
	if l.Recheck != nil {
		e.analyser.Conclude()
	}
	e2e := l.E2E.P50
	if e2e != nil {
		e.Typical = time.Duration(*e2e * float64(time.Millisecond))
	}
	return outcome, err
}

// KeepInStep makes two experiments go on from the same row of a file, though one was quicker and sent more.
func (e *Experiment) KeepInStep(other *Experiment) error {
	if e.latest == nil || other.latest == nil {
		return nil
	}
	return cmp.Or(e.latest.CatchUp(other.latest), other.latest.CatchUp(e.latest))
}

// counter counts, saves and shows what the backend reports of one level.
type counter struct {
	*Experiment
	plan  Plan
	tally *tally.Tally
}

func (c *counter) begin(l *results.Level) {
	c.tally = tally.New(c.Method, l)
	c.tally.Fill() // so that a run killed now still has a valid level
	c.Run.Levels = append(c.Run.Levels, l)
	c.save()
}

func (c *counter) save() { c.writer.Checkpoint(c.Run) }

func (c *counter) add(r *stats.Record, gaps []time.Duration) {
	if r.Check.Question && c.Method.CannotRepeat() {
		r.Check.Right = nil
	}
	c.tally.Add(r)
	if r.Outcome == stats.OK {
		for _, gap := range gaps {
			c.tally.AddGap(stats.Time(gap))
		}
	}
	if c.plan.OnRecord != nil {
		c.plan.OnRecord(r)
	}
	c.writer.Add(r)
	if c.OnRecord != nil {
		c.OnRecord(r)
	}
}

func (c *counter) tick(progress results.Progress) {
	c.writer.Flush()
	if c.Progress != nil {
		progress.Of, progress.SLOs = c.plan.Of, c.tally.Verdicts()
		c.Progress(progress)
	}
}

// rangesOf puts a range around each figure that the level has, and that the backend is unsure of.
func rangesOf(l *results.Level, uncertainty map[results.Figure]results.Range) map[results.Figure]results.Range {
	if uncertainty == nil {
		return nil
	}
	ranges := map[results.Figure]results.Range{}
	for figure, factors := range uncertainty {
		value := figure.Of(l)
		if value != nil {
			ranges[figure] = factors.Around(*value)
		}
	}
	return ranges
}
