// Package screen tells within seconds that a sweep's variant is hopeless beside one of the best so far.
//
// It sends a brief load that is in no run. A wrong drop may lose the winner, so the bar is low, and it must be
// missed twice in a row: a server that has just started is often slow for a moment.
package screen

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/stats"
)

// bar is the share of the best variant's score under which another is hopeless.
const bar = 0.5

// Screen is the load, and what it asks of a variant.
type Screen struct {
	load          results.Load
	time, stagger time.Duration
	// rate is the requests a second that would equal the best variant.
	rate float64
	// byRate says that the server sets the load's pace, and bySLOs that a miss at this load rules a variant out.
	byRate, bySLOs bool
}

// Hopeless is the error of a variant that is. Share is roughly its part of the best variant's score.
type Hopeless struct {
	Share float64
	why   string
}

func (h *Hopeless) Error() string { return h.why }

// Against makes a screen from the best variant's run, for one that costs so many times as much.
// It is nil if no brief load could tell, or if it would save little time.
func Against(best *results.Variant, run *results.Run, cost float64, s *scenario.Scenario) *Screen {
	i := slices.IndexFunc(run.Levels, func(l *results.Level) bool {
		return best.Best != nil && l.Load.Same(best.Best.Load) && l.E2E.Mean != nil && l.Throughput.Requests != nil
	})
	if i < 0 || s.Stages != nil || s.Trace.Path != "" {
		return nil
	}
	l, conversation := run.Levels[i], run.Method.Arrival()
	e2e := *l.E2E.Mean / 1000
	cycle := conversation.Seconds(e2e)
	sc := &Screen{load: l.Load, rate: cost * *l.Throughput.Requests, stagger: time.Duration(l.Stagger)}
	switch c := run.Capacity; {
	case c == nil:
		sc.byRate, sc.bySLOs = l.Load.Mode == results.Closed, *best.Verdict == results.Passed
	case !judge.HasCapacity(run) || c.RequestRate == nil:
		return nil
	case c.Concurrency != nil:
		sc.load, sc.stagger = s.ClosedLoad(max(1, int(bar*cost*float64(*c.Concurrency)))), seconds(cycle)
		sc.rate, sc.bySLOs = cost**c.RequestRate, true
	default:
		sc.load, sc.rate, sc.bySLOs = s.OpenLoad(human.Round(bar*cost**c.Rate, 3)), cost**c.RequestRate, true
	}
	const least, rounds, fewestRequests = 3 * time.Second, 3, 15
	if sc.load.Mode == results.Closed {
		sc.time = max(least, seconds((rounds+1)*cycle)+rounds*sc.stagger)
	} else {
		sc.time = max(least, seconds(rounds*e2e), seconds(fewestRequests / *sc.load.Rate / conversation.Turns))
	}
	var whole float64
	for _, l := range run.Levels {
		whole += l.Duration
	}
	const worthwhile = 3 // times the screen that a whole run must last
	if seconds(whole) < worthwhile*sc.time && run.Capacity == nil || seconds(whole) < sc.time {
		return nil
	}
	return sc
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// Run returns a [Hopeless] if the server is.
func (sc *Screen) Run(ctx context.Context, e *experiment.Experiment) error {
	e.Say("seeing whether it is worth measuring")
	var found *Hopeless
	for look := range uint64(2) {
		records, err := sc.send(ctx, e, look)
		if found = sc.judge(e.Method, records); err != nil || found == nil {
			return err
		}
	}
	return found
}

func (sc *Screen) send(ctx context.Context, e *experiment.Experiment, look uint64) (records []*stats.Record, _ error) {
	plan := e.NewPlan(sc.load).Plan
	plan.Seed = ^plan.Seed - 1 - look // so that the measured level does not repeat these arrivals
	source := e.Workload.Source(plan.Seed)
	defer source.Close()
	plan.Requests, plan.Limit, plan.Within = source, scenario.Limit{Duration: sc.time}, sc.time
	// Without their pauses, conversations that arrive at a rate reach their full load sooner.
	plan.Stagger, plan.NoPauses = sc.stagger, sc.load.Mode == results.Open
	keep := func(r *stats.Record, _ []time.Duration) { records = append(records, r) }
	outcome, err := e.Backend.Run(ctx, plan, level.Observer{Record: keep})
	if !outcome.Lost {
		err = ctx.Err() // a load that swamps the server is a finding
	}
	slices.SortFunc(records, func(a, b *stats.Record) int { return cmp.Compare(a.Due, b.Due) })
	return records, err
}

// judge takes the records in due order. It returns nil if the variant has a chance.
func (sc *Screen) judge(m *results.Method, records []*stats.Record) *Hopeless {
	const risk, clearlyMissed = 0.01, 1.5 // the second is in log odds: 19% miss an SLO that allows 5%
	slos := settle.New(m, false, risk)
	var answered, share float64
	var last stats.Time
	for i, r := range records {
		if r.Outcome == stats.OK {
			answered, last = answered+1, max(last, r.End)
			share = answered / (last - records[0].Due).Seconds() / sc.rate
		}
		if sc.load.Mode == results.Open || i >= *sc.load.Concurrency { // the opening burst is not the load
			slos.Add(r)
		}
	}
	state := slos.State()
	switch {
	case answered == 0 && slices.ContainsFunc(records, func(r *stats.Record) bool { return r.Outcome == stats.Failed }):
		// Its run will end as soon, and say why.
	case sc.byRate && records != nil && share < bar:
		return &Hopeless{share, fmt.Sprintf("at %s it got through only %.0f%% of what would put it among the best",
			sc.load, 100*share)}
	case sc.bySLOs && state.Missed && state.Excess > clearlyMissed:
		const good = 0.7 // it meets the SLOs only at less than it got through
		return &Hopeless{good * min(share, bar), fmt.Sprintf("it clearly missed %s at %s", state.Tightest, sc.load)}
	}
	return nil
}
