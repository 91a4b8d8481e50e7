package capacity

import (
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/experiment/settle"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file has what is particular to the capacity under a trace: in sessions alive, or in times the trace.

// chooseAxis settles what the search is by, now that the trace has been looked at.
func (o *Options) chooseAxis(e *experiment.Experiment) error {
	isTrace, hasStarts := e.Workload.Trace != nil, e.Workload.Files[0].HasStarts
	switch {
	case o.By == results.SearchScale && !hasStarts:
		return exit.Errorf(exit.Usage, "the trace does not say when its sessions start, so it has no load to scale; "+
			"use --by sessions")
	case o.By != "":
	case !isTrace:
		o.By = results.SearchRate
	case hasStarts:
		o.By = results.SearchScale
	default:
		o.By = results.SearchSessions
	}
	return nil
}

func (o *Options) byUsers() bool { return results.SearchesClosed(o.By) }

// busiest is the stretch that the trace has been narrowed to, if it has.
func busiest(e *experiment.Experiment) *results.Stretch {
	s := e.Workload.Stretch
	if s == nil {
		return nil
	}
	return &results.Stretch{From: stats.Time(s.From), To: stats.Time(s.To)}
}

// trialStretch is as much of a trace as each trial can play within a budget.
func trialStretch(budget time.Duration) time.Duration {
	const trials, shortest = 10, 5 * time.Second
	return max(budget/trials, shortest).Round(time.Second)
}

// tryScale plays the whole trace, or all of its busiest stretch. Its load is not steady, so no part of it can stand
// for the rest, and the verdict is that on the whole level.
func (s *search) tryScale(scale float64) error {
	t, _ := s.trialAt(scale, 0)
	t.Requests = 0
	t.InFlight += int(2 * scale * s.TraceRate * s.Method.Arrival().Pause.Seconds() / s.Method.Arrival().Turns)
	p, err := s.run(t, 0, func(point) bool { return false })
	if p.level == nil {
		return err
	}
	l := p.level
	outcome := judge.Level(&results.Run{Method: *s.Method}, l).Outcome
	isWhole := l.Stopped != results.StoppedBudget
	p.Missed, p.Met = isWhole && outcome == results.Missed, isWhole && outcome == results.Passed
	p.missedSoFar, p.Backlog = p.Missed, settle.Steady
	if !p.Met && l.Little.Verdict == stats.Violated {
		p.Backlog = settle.Growing
	}
	if p.Met {
		p.Excess = min(p.Excess, -barelyMissed)
	}
	s.result.Trials[p.index].Verdict = p.conclude()
	return s.note(p, err)
}

// playedOneSession reports whether a scale is so small that no smaller one would play anything.
func (s *search) playedOneSession(l *results.Level) bool {
	if l.Sessions == nil {
		return s.By == results.SearchScale && l.Requests.Sent == 1
	}
	return s.By == results.SearchScale && l.Sessions.Started == 1
}
