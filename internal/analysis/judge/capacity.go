package judge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file words the answer of a search, measured or predicted.

// trial is a level of a search.
type trial struct {
	*results.Level
	verdict string
	// load is in the unit of the search. It is 0 for a closed loop in a search by rate.
	load float64
}

func trials(run *results.Run) (all []trial) {
	for _, t := range run.Capacity.Trials {
		if t.Level < 0 || t.Level >= len(run.Levels) {
			continue
		}
		own := trial{Level: run.Levels[t.Level], verdict: t.Verdict}
		if run.Capacity.Closed() || own.Load.Mode == results.Open {
			own.load = *cmp.Or(t.Rate, new(own.Load.Amount()))
		}
		all = append(all, own)
	}
	return all
}

// missed reports whether the trial failed for sure.
func (t trial) missed() bool {
	return t.verdict == results.TrialMissed || t.verdict == results.TrialBacklog
}

// missedSoFar reports whether enough of its requests missed an SLO, though not conclusively.
func (t trial) missedSoFar(run *results.Run) bool {
	const enough = 20
	if run.Capacity.By == results.SearchSessions { // its brief trials miss by chance well below the capacity
		return false
	}
	return t.verdict == results.TrialUndecided && t.Requests.Sent >= enough &&
		Level(run, t.Level).Outcome == results.Missed
}

// LowestMiss is the lightest load of a search at which an SLO was missed, for sure or not.
// It is infinite if there is none.
func LowestMiss(run *results.Run) float64 {
	lowest := math.Inf(1)
	for _, t := range trials(run) {
		if t.load > 0 && (t.missed() || t.missedSoFar(run)) {
			lowest = min(lowest, t.load)
		}
	}
	return lowest
}

// nearestToCapacity is the level that the answer rests on or, without an answer, the lightest that missed.
func nearestToCapacity(run *results.Run) *results.Level {
	met, failed := run.Bracket()
	if met == nil && HasCapacity(run) { // a model's, beside which the busiest level that passed is shown
		for _, l := range run.Levels {
			rate := func(l *results.Level) float64 { return *cmp.Or(l.Throughput.Requests, new(0.0)) }
			if Level(run, l).Outcome == results.Passed && (met == nil || rate(l) > rate(met)) {
				met = l
			}
		}
	}
	return cmp.Or(met, failed, run.Levels[len(run.Levels)-1])
}

// HasCapacity reports whether a search has a figure that its trials bear out.
func HasCapacity(run *results.Run) bool {
	c := run.Capacity
	if c.Rate == nil || run.Method.Predicted {
		return c.Rate != nil
	}
	if c.Range != nil {
		return Objection(run, *c.Range, c.Warnings) == ""
	}
	met, _ := run.Bracket()
	return met != nil && Level(run, met).Outcome != results.Missed
}

// searchFinding says how a search ended. Its trials are meant to miss, and so do not count by themselves.
func searchFinding(run *results.Run) Finding {
	switch c := run.Capacity; c.Outcome {
	case results.OutOfTime:
		return Finding{results.Undecided, "the budget ran out before any load was shown to meet the SLOs"}
	case results.Unbounded:
		return Finding{
			results.Undecided, "no number of users missed the SLOs; more only queue, so add a limit on ttft or e2e",
		}
	case results.MissedAlone:
		if c.Binding == results.TrialRateLimit {
			return Finding{results.Missed, "a rate limit turns away even one request at a time"}
		}
		if c.Binding == results.TrialBadReplies {
			return Finding{results.Missed, "replies go bad at every load that was tried"}
		}
		return Finding{results.Missed, "no load meets the SLOs: even one request at a time misses " + c.Binding}
	case results.ClientGaveOut:
		return Finding{
			results.Unmeasured, "this client gave out before the server did; give it more CPU or a machine of its own",
		}
	case results.NothingJudged:
		for _, l := range slices.Backward(run.Levels) {
			f := Level(run, l)
			if f.Outcome == results.Undecided {
				return f
			}
		}
		return Finding{results.Unmeasured, "no request could be judged against the SLOs"}
	}
	if !HasCapacity(run) {
		return Finding{results.Undecided, "the trial that was taken for a pass missed an SLO; search again"}
	}
	return Finding{}
}

func ofCapacity(run *results.Run) *results.Answer {
	c, m := run.Capacity, &run.Method
	a := searchFinding(run).answer()
	a.Unfinished = a.Outcome == results.Undecided
	answered := HasCapacity(run) && (c.Outcome == results.Found || c.Outcome == results.OutOfTime)
	switch {
	case a.Outcome == results.Missed && m.Predicted:
		a.Headline.Label = predictedFail
	case !answered && c.Outcome == results.OutOfTime && c.High != nil:
		a.Headline.Text = "no load that was tried met the SLOs, and the budget ran out before a lighter one could"
	case !answered:
	case m.Predicted && c.Replicas != nil:
		a.Headline = results.Line{Label: "PREDICTED", Text: fleetSize(run)}
		a.Add("Each", "alone, one takes "+capacity(run))
	case m.Predicted:
		a.Headline = results.Line{Label: "PREDICTED", Text: "a capacity of " + capacity(run)}
	case c.Basis == results.Predicted && c.Outcome == results.OutOfTime:
		a.Headline.Text = "the budget ran out; predicted by a model, the capacity is " + capacity(run)
		doubts := doubtsAmong(c.Warnings)
		if doubts != "" {
			a.Headline.Text += ", but " + doubts
		}
	case c.Outcome == results.OutOfTime:
		a.Headline.Text = "the budget ran out; the capacity is at least " + searchLoad(run, *c.Low)
	default:
		a.Headline = results.Line{Label: "CAPACITY", Text: capacity(run)}
	}

	if b := c.Busiest; b != nil {
		a.Add("Played", fmt.Sprintf("the trace's busiest %v, which starts %v into it",
			time.Duration(b.To-b.From), time.Duration(b.From)))
	}
	if answered && c.Replicas != nil && !m.Predicted {
		a.Add("Fleet", fleetSize(run))
	}
	if answered && c.Fleet != nil {
		a.Add("One lost", oneLost(run))
		a.Add("Cost", fleetCost(c.Fleet))
		a.Add("Fleet", human.When(m.Predicted, "%s", unlikeDividing(*c.Replicas, c.Fleet.Divided, routerOf(m), false)))
	}
	if c.Outcome != results.MissedAlone {
		if !m.Predicted {
			a.Add("Met", bracket(run))
		}
		if c.High != nil {
			a.Add("Limit", binding(c))
		}
	}
	met, failed := run.Bracket()
	n := len(run.Levels)
	if n > 0 && !answered && met == nil && (failed == nil || c.Outcome == results.MissedAlone) {
		last := run.Levels[n-1]
		a.Add("How far", shortfall(Checks(run, last)))
		a.Add("Why", cmp.Or(whyUnjudged(last, Checks(run, last)), cause(last)))
	} else if failed != nil && c.Binding != results.TrialRateLimit {
		a.Add("Why", cause(failed))
	}
	a.Add("Sure?", searchCertainty(run, answered))
	return a
}

// searchLoad names a load in the unit of the search.
func searchLoad(run *results.Run, load float64) string {
	switch run.Capacity.By {
	case results.SearchRate:
		return arrivalRate(&run.Method, load)
	case results.SearchScale:
		return human.Number(load) + " times " + cmp.Or(run.Method.Workload[0].File, "the trace")
	case results.SearchSessions:
		return human.Counted(int(load), "session")
	}
	if run.Method.WorkUnit() == stats.WorkAudio {
		return human.Counted(int(load), "caller")
	}
	return human.Counted(int(load), "user")
}

func capacity(run *results.Run) string {
	c, m := run.Capacity, &run.Method
	text := human.When(!c.Closed(), "about ") + searchLoad(run, *c.Estimate())
	if c.Range != nil {
		text += fmt.Sprintf(" (likely %s to %s)", human.Number(c.Range[0]), human.Number(c.Range[1]))
	}
	if c.Scale != nil || c.Sessions != nil {
		text += ", making " + human.Number(*c.Rate) + " requests a second"
	} else if c.Concurrency != nil {
		text += ", making " + arrivalRate(m, *c.Rate/m.Arrival().Turns)
	}
	work := stats.Throughput{OutputTokens: c.OutputTokens, Inputs: c.Inputs, Audio: c.Audio}
	return text + human.IfKnown(work.Work(), human.Number, ", or %s "+string(work.WorkUnit())+" a second")
}

func bracket(run *results.Run) string {
	passed := func(t results.Trial) bool { return t.Verdict == results.TrialMet }
	switch c := run.Capacity; {
	case c.Low != nil && c.High != nil:
		return fmt.Sprintf("up to %s; missed from %s", searchLoad(run, *c.Low), human.Number(*c.High))
	case c.Low != nil:
		return fmt.Sprintf("up to %s, and no load was shown to miss", searchLoad(run, *c.Low))
	case c.High != nil && slices.ContainsFunc(c.Trials, passed): // too briefly, or against another trial's miss
		return "only in trials that were not confirmed; missed from " + searchLoad(run, *c.High)
	case c.High != nil:
		return "at no load so far; missed from " + searchLoad(run, *c.High)
	}
	return ""
}

func binding(c *results.Capacity) string {
	switch c.Binding {
	case "":
		return ""
	case results.TrialBacklog:
		return "the backlog grows before any SLO is missed"
	case results.TrialBadReplies:
		return "replies go bad before any SLO is missed"
	case results.TrialRateLimit:
		return "a rate limit sets this, not the server's speed"
	}
	return c.Binding + " is the first SLO to be missed"
}

func fleetSize(run *results.Run) string {
	c := run.Capacity
	replicas, target := human.Counted(*c.Replicas, "replica"), arrivalRate(&run.Method, c.TargetRate)
	f := c.Fleet
	if f == nil {
		return fmt.Sprintf("%s for %s, if the load is spread evenly", replicas, target)
	}
	replicas += likely(f.Range)
	if f.Headroom > 0 {
		target += " with " + human.Percent(f.Headroom) + " of headroom"
	}
	return fmt.Sprintf("%s for %s, %s", replicas, target, behind(routerOf(&run.Method)))
}

func routerOf(m *results.Method) string { return cmp.Or(m.Prediction, new(results.Prediction)).Router }

func oneLost(run *results.Run) string {
	f := run.Capacity.Fleet
	l := f.OneLost
	if l == nil {
		return "nothing is served"
	}
	key := results.TTFTP95
	if !run.Method.Streams() {
		key = results.E2EP95
	}
	fate := "the SLOs still hold"
	if l.Binding == results.TrialBacklog {
		fate = "the backlog grows"
	} else if !l.Met {
		fate = l.Binding + " is missed"
	}
	if l.Figures[key] == 0 { // the fit cannot tell it
		return fate
	}
	return fmt.Sprintf("%s: %s goes from %s to %s",
		fate, key.Name(), human.Ms(f.AtTarget.Figures[key]), human.Ms(l.Figures[key]))
}

func fleetCost(f *results.Fleet) string {
	if f.CostPerHour == nil || f.Cost == nil || f.Cost.Total == nil {
		return ""
	}
	return fmt.Sprintf("%s an hour for all; %s for a million output tokens, or %s if prompt tokens count too",
		human.Number(*f.CostPerHour), human.Number(f.Cost.Output), human.Number(*f.Cost.Total))
}

func searchCertainty(run *results.Run, answered bool) string {
	c := run.Capacity
	met, failed := run.Bracket()
	isConclusive := func(l *results.Level) bool {
		return l != nil && !slices.ContainsFunc(l.Verdicts(), func(v slo.Result) bool { return !v.Conclusive })
	}
	switch {
	case c.Needed != nil && c.Outcome == results.OutOfTime:
		return fmt.Sprintf("no: finishing needs roughly %v more; raise --budget", time.Duration(*c.Needed)*time.Second)
	case !answered || met == nil:
		return ""
	case results.HasWarning(c.Warnings, results.WarningExtrapolated):
		return "no: that load goes beyond what the fit saw"
	case run.Method.Predicted:
		return "it comes from a model that passed its check, and no request was sent"
	case c.Basis == results.Predicted:
		return "fairly: the figure is a model's, and a trial on each side of it went as the model expected"
	case c.Sessions != nil && (!isConclusive(met) || !isConclusive(failed)):
		return "fairly: the trials had too few requests to rule chance out; " +
			"a long run with --sessions would, as would a larger --budget"
	case brevity(&run.Method, met) != "":
		return "no: " + brevity(&run.Method, met)
	}
	return "yes: the highest pass rests on " + evidence(met)
}
