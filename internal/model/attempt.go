package model

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file plays an excerpt of a day on a fleet, and holds each of its periods to the SLOs.

// attempt is how a fleet did in an excerpt.
type attempt struct {
	excerpt
	// worst is of the objective that came nearest to a miss, or went furthest beyond it.
	worst standing
	// windows has those that were judged, by their number.
	windows      map[int]*observed
	cachedShare  float64
	peakInFlight int
}

// standing orders the objectives of periods.
type standing struct {
	results.Attained
	goal results.Goal
	// excess is its misses over those that are allowed, and closeness its latency over its limit. load breaks a tie.
	excess, closeness, load float64
}

func (s standing) worseThan(other standing) bool {
	if s.Met != other.Met {
		return other.Met
	}
	order := cmp.Or(
		cmp.Compare(s.excess, other.excess), cmp.Compare(s.closeness, other.closeness), cmp.Compare(s.load, other.load))
	return order > 0 || other.Objective == ""
}

// observed is the requests of a window or a period.
type observed struct {
	// inFlight is the sum of their times, in seconds. latencies has those of each of the planner's latency SLOs.
	inFlight  float64
	latencies [][]float64
}

// judged is a period's objectives. The last is the assumed one.
type judged struct {
	observed
	goals    results.Goals
	trackers []*slo.Tracker
	// waited is the part of their time in flight that its requests spent in a queue.
	waited float64
}

func (p *Planner) newJudged(stage results.Stage) *judged {
	j := &judged{goals: append(p.spec.Method.GoalsIn(stage), results.Goal{Objective: results.AssumedSLO})}
	for _, goal := range j.goals {
		j.trackers = append(j.trackers, slo.NewTracker(goal.Objective, 0))
	}
	return j
}

func (j *judged) add(r *stats.Record) {
	assumed := len(j.goals) - 1
	for g, goal := range j.goals {
		if goal.Covers(r) && (g != assumed || j.goals[:assumed].Assumes(r.Class)) {
			j.trackers[g].Add(r)
		}
	}
}

// try plays an excerpt, with the excerpt's own seed.
func (p *Planner) try(ctx context.Context, e excerpt, f fleet.Fleet) (*attempt, error) {
	t, err := p.trafficOf(ctx, e)
	if err != nil {
		return nil, err
	}
	f.Seed = t.plan.Seed
	if t.Users == 0 {
		t.MostInFlight = t.plan.MaxInFlight * f.Replicas
	}
	made := p.predict(t, f, nil)
	a := &attempt{
		excerpt: e, windows: map[int]*observed{}, peakInFlight: made.PeakInFlight,
		cachedShare: fleet.ConditionsOf(&t.Load, &made.Result).CachedShare,
	}
	during := p.judgeAttempt(a, t, &made.Result)
	p.played = made
	a.worst.Replicas = f.Replicas

	grows := made.Swamped || len(during) > 0 && backlogGrows(during)
	if a.worst.Met && grows || !a.worst.Met && e.raised {
		a.worst.Met, a.worst.Backlog = false, true
	}
	return a, cmp.Or(t.err, ctx.Err())
}

// judgeAttempt fills in the worst and the windows. It returns the outcomes of the judged stretch, if a backlog matters.
func (p *Planner) judgeAttempt(a *attempt, t *traffic, result *fleet.Result) (during []fleet.Outcome) {
	d, store := p.day, new(recordStore)
	periods, together := map[int]*judged{}, p.newJudged(results.Stage{})
	for i := range result.Outcomes {
		o := &result.Outcomes[i]
		due := a.played.From + time.Duration(timeOf(o.Due))
		outside := !a.whole && t.Users == 0 && (due < a.judged.From || due >= a.judged.To)
		if o.Status == fleet.NeverDue || outside {
			continue
		}
		w := d.windowAt(due)
		period := d.windows[w].period
		if a.whole && d.load.Stages != nil { // as in a run, a conversation belongs to the stage in which it arrived
			period = d.windows[d.windowAt(time.Duration(timeOf(t.Requests[i].Due)))].period
		} else if d.load.Stages != nil { // the windows of a long stage stand for it together
			period = d.windows[d.windowAt(a.judged.From)].period
		}
		if a.windows[w] == nil {
			a.windows[w] = new(observed)
		}
		record := t.record(store, result, i, 0)
		record.Unknown = p.unknown
		p.observe(a.windows[w], record)
		stage := d.periods[period].stage
		if stage.Unjudged() {
			continue
		}
		if periods[period] == nil {
			periods[period] = p.newJudged(stage)
		}
		periods[period].add(record)
		periods[period].waited += min(o.Waited, o.End-o.Sent) / 1000
		p.observe(&periods[period].observed, record)
		if a.whole && stage.SLOs == nil {
			together.add(record)
			p.observe(&together.observed, record)
		}
		if a.sustained {
			during = append(during, *o)
		}
	}

	a.worst.Met = true
	for i, period := range d.periods {
		if j := periods[i]; j != nil {
			p.weigh(a, j, named(period.Stretch, period.stage), true)
		}
	}
	// Periods that each have too few requests to tell may still miss in their sum.
	if a.whole && a.worst.Met {
		inPeriods := a.worst
		p.weigh(a, together, named(a.judged, results.Stage{}), false)
		if a.worst.Met && inPeriods.Objective != "" {
			a.worst = inPeriods
		}
	}
	return during
}

// weigh takes the judge's finding on each objective, and keeps the worst.
func (p *Planner) weigh(a *attempt, j *judged, where results.Window, isPeriod bool) {
	// An SLO on the speed of decoding is met however long the queue, so without one on waiting that needs a bound.
	onlyQueues := j.waited > j.inFlight/2 && !slices.ContainsFunc(j.goals, mindsWaiting)
	for g, goal := range j.goals {
		result, isAssumed := j.trackers[g].Result(false), g == len(j.goals)-1
		finding, tooFew := judge.InWindow(result, where, isPeriod, isAssumed)
		if finding.Outcome == results.Undecided {
			p.unjudged = finding.Reason
		}
		if result.Attainment == nil || tooFew {
			continue
		}
		p.judgedAny = p.judgedAny || !isAssumed
		s := standing{goal: goal, excess: (1 - *result.Attainment) / max(1-goal.Target, 1e-9)}
		s.Window, s.Objective, s.Met = where, goal.String(), finding.Outcome != results.Missed
		s.Attainment, s.Latency = result.Attainment, p.latency(&j.observed, goal)
		s.load = p.meanLoad(workload.Stretch{From: time.Duration(where.From), To: time.Duration(where.To)})
		if s.Met && onlyQueues {
			s.Met, s.Backlog = false, true
		}
		if s.Latency != nil {
			s.closeness = *s.Latency / goal.Limit.Ms()
		}
		if s.worseThan(a.worst) {
			a.worst = s
		}
	}
}

// latencyOf has the time that each metric limits.
var latencyOf = map[slo.Metric]func(*stats.Record) (stats.Time, bool){
	slo.TTFT: (*stats.Record).TTFT, slo.TTFA: (*stats.Record).TTFA, slo.E2E: (*stats.Record).E2E,
	slo.ITL: (*stats.Record).ITL, slo.TPS: (*stats.Record).ITL, slo.Gap: (*stats.Record).LongestGap,
}

func (p *Planner) observe(o *observed, r *stats.Record) {
	if o.latencies == nil {
		o.latencies = make([][]float64, len(p.latencySLOs))
	}
	o.inFlight += (r.End - r.Due).Seconds()
	for g, goal := range p.latencySLOs {
		if value, ok := latencyOf[goal.Metric](r); ok && r.Outcome == stats.OK && goal.Covers(r) {
			o.latencies[g] = append(o.latencies[g], value.Ms())
		}
	}
}

// latency is that at a goal's percentile, of the requests that succeeded. It is nil if there is none.
func (p *Planner) latency(o *observed, goal results.Goal) *float64 {
	g := slices.Index(p.latencySLOs, goal)
	if o == nil || g < 0 || o.latencies == nil || len(o.latencies[g]) == 0 {
		return nil
	}
	slices.Sort(o.latencies[g])
	return new(human.Round(stat.Quantile(goal.Target, stat.Empirical, o.latencies[g], nil), 4))
}

// overlap is the part of a window that an excerpt judges.
func (e excerpt) overlap(w window) workload.Stretch {
	return workload.Stretch{From: max(w.From, e.judged.From), To: min(w.To, e.judged.To)}
}
