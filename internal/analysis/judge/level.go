package judge

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Check is one objective, held against a level or one of its stages.
type Check struct {
	slo.Result
	Finding
	// Stage is empty for the whole level.
	Stage string
	// IsAssumed says that the user did not ask for it.
	IsAssumed bool

	objective slo.Objective
	// stage counts from 1, since names may repeat.
	stage int
	// tooFew says that a stage would not have passed, but has too few requests to tell.
	tooFew bool
}

// Checks judges every objective of a level. Its stages come first, since a reason that names one says more.
func Checks(run *results.Run, l *results.Level) []Check {
	checks := checksOf(l)
	for i := range checks {
		if run.Method.Settle && !checks[i].IsAssumed {
			checks[i].requireSettled(run, l)
		}
	}
	return checks
}

func checksOf(l *results.Level) (checks []Check) {
	add := func(c Check, verdicts []slo.Result, assumed *slo.Result) {
		for _, v := range verdicts {
			c.Result = v
			checks = append(checks, c)
		}
		if assumed != nil {
			c.Result, c.IsAssumed = *assumed, true
			checks = append(checks, c)
		}
	}
	for i, stage := range l.Stages {
		add(Check{Stage: stage.Name, stage: i + 1}, stage.SLOs, stage.Assumed)
	}
	add(Check{}, l.Verdicts(), l.Assumed)
	for i := range checks {
		checks[i].objective = objectiveOf(checks[i].Objective)
		checks[i].decide(l)
	}
	return checks
}

// byWeight reorders checks for naming a reason. Errors come first, since failures miss every other SLO too.
// Among the stages, one that chance cannot explain comes before one that it can.
func byWeight(checks []Check) []Check {
	checks = toFront(checks, func(c Check) bool { return c.stage > 0 && c.Conclusive })
	return toFront(checks, func(c Check) bool { return c.objective.Metric == slo.Errors })
}

// toFront keeps the order otherwise.
func toFront(checks []Check, is func(Check) bool) []Check {
	isNot := func(c Check) bool { return !is(c) }
	return append(slices.DeleteFunc(slices.Clone(checks), isNot), slices.DeleteFunc(slices.Clone(checks), is)...)
}

// at places something at a load, in words.
func at(load results.Load) string {
	if load.Trace != nil && load.Trace.Sessions > 0 {
		return "with " + load.String()
	}
	if load.HasOwnEnd() && (load.Trace == nil || load.Trace.Scale == 0) {
		return "under the " + load.String()
	}
	return "at " + load.String()
}

// objectiveOf reads a result's objective, which may follow the name of a class.
func objectiveOf(text string) slo.Objective {
	o, _ := slo.Parse(text[strings.LastIndex(text, " ")+1:]) // a damaged one is left without a target
	return o
}

func (c *Check) place(l *results.Level) string {
	if c.Stage != "" {
		return fmt.Sprintf("in the stage %q", c.Stage)
	}
	return at(l.Load)
}

// decide sets the check's finding from its counts.
func (c *Check) decide(l *results.Level) {
	unknown := c.Unknown
	if c.IsAssumed { // the user did not ask for proof of it, so it counts only against a pass
		unknown = 0
	}
	c.Met = c.objective.Verdict(c.Within(), c.Judged, unknown)
	switch {
	case c.Met != nil && *c.Met:
	case c.Stage != "" && !c.hasEnoughRequests():
		c.tooFew = c.Judged+unknown > 0
	case c.Met == nil && c.IsAssumed:
	case c.Met == nil && (c.Judged > 0 || unknown > 0 && (c.Stage != "" || l.Requests.CutByLimit > 0)):
		c.worsen(results.Undecided, "%s of %s could not be judged against %s %s, and could change the verdict",
			human.Count(unknown), human.Counted(c.Judged+unknown, "request"), c.Objective, c.place(l))
	case c.Met == nil:
		c.worsen(results.Unmeasured, "no request could be judged against %s %s", c.Objective, c.place(l))
	case c.IsAssumed:
		c.worsen(results.Missed, "%s of %s failed or were not sent %s; with no SLO on errors, %s is assumed",
			human.Count(c.misses()), human.Counted(c.Judged, "request"), c.place(l), c.Objective)
	default:
		c.worsen(results.Missed, "%s was missed %s", c.Objective, c.place(l))
	}
}

func (c *Check) misses() int { return c.Judged - c.Within() }

// fewestInStage keeps one slow moment from failing a stage, whatever the percentile.
const fewestInStage = 10

// hasEnoughRequests reports whether a stage can tell that it does not pass.
func (c *Check) hasEnoughRequests() bool {
	const (
		// By the rule of three, a sample can prove a percentile once three misses are allowed in it.
		allowedMisses = 3
		risk          = 0.05
	)
	n, bad := float64(c.Judged+c.Unknown), float64(c.misses()+c.Unknown)
	allowed := 1 - c.objective.Target
	switch {
	case n < fewestInStage || bad == 0:
		return false
	case n*allowed >= allowedMisses || allowed == 0:
		return true
	}
	// A smaller one tells only if a server that just meets the objective would hardly ever miss so often.
	return distuv.Binomial{N: n, P: allowed}.Survival(bad-1) < risk
}

// requireSettled holds a level of --settle to its promise of a conclusive verdict.
func (c *Check) requireSettled(run *results.Run, l *results.Level) {
	const remedy = "raise --duration or --requests"
	switch {
	case c.Met == nil || l.Stopped == results.StoppedSettled || *c.Met && Overloaded(l):
	case !c.Conclusive:
		c.Finding = Finding{results.Undecided,
			fmt.Sprintf("%s was still not conclusive at the limit of %s; %s", c.Objective, l.Load, remedy)}
	case *c.Met && run.Method.Conversation != nil:
		c.worsen(results.Undecided, "%s was not yet shown to hold under the conversations' full load at %s; %s",
			c.Objective, l.Load, remedy)
	}
}

// Overloaded reports whether the backlog grew under a steady rate, so that a longer run would fare worse.
func Overloaded(l *results.Level) bool {
	return l.Load.Rate != nil && l.Little.Verdict == stats.Violated
}

// PauseMatters reports whether the server stood still in a level, for long enough to bear on an SLO.
func PauseMatters(m *results.Method, l *results.Level) bool {
	return slices.ContainsFunc(m.Goals(), func(g results.Goal) bool {
		return g.Metric.IsTime() && l.Diagnosis.Pause > g.Limit.Ms()/2
	})
}

// Level judges one load.
func Level(run *results.Run, l *results.Level) (f Finding) {
	n, checks := l.Requests, Checks(run, l)
	if run.Method.Shard != nil && !run.Method.Whole() && n.Sent+n.Unsent == 0 && l.Late == 0 && !run.Interrupted {
		return f // every arrival was another shard's
	}
	asked := slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return c.IsAssumed })
	if n.OK == 0 {
		f.worsen(results.Unmeasured, "no request succeeded %s", at(l.Load))
	} else if n.OK == n.Empty && len(asked) == 0 && !l.BadReplies() {
		f.worsen(results.Unmeasured, "no reply had any output %s; check --api, or raise --output-tokens", at(l.Load))
	}
	if l.BadReplies() {
		f.worsen(results.Missed, "%s", l.Quality.Reason)
	}
	if l.UsersStalled() {
		f.worsen(results.Missed, "%d of %d users were stuck on a request that had stalled, at %s",
			l.Failures(stats.KindStalled), *l.Load.Concurrency, l.Load)
	}
	for _, c := range byWeight(checks) {
		f.worsen(c.Outcome, "%s", c.Reason)
	}
	switch {
	case len(asked) == 0:
	case !slices.ContainsFunc(asked, func(c Check) bool { return c.Met != nil && *c.Met }):
		f.worsen(results.Undecided, "no stage had enough requests to judge; make the stages longer")
	case l.Sampled != nil && l.Sampled.Saturated:
		f.worsen(results.Undecided, "the SLOs hold in a shortened run %s, but the servers hardly keep up, "+
			"so a backlog may grow in the full time; add replicas, or use loadtest plan", at(l.Load))
	case Overloaded(l):
		f.worsen(results.Undecided, "the SLOs hold so far at %s, but the backlog is growing; lower the load", l.Load)
	}
	return f
}

const faultBadReplies = "bad replies"

// Fault says in a word or two why levels fail though they miss no SLO that was set. Otherwise it is empty.
func Fault(run *results.Run, levels ...*results.Level) (fault string) {
	for _, l := range levels {
		for _, c := range Checks(run, l) {
			if c.Outcome == results.Missed && !c.IsAssumed {
				return ""
			}
		}
		switch {
		case l.BadReplies():
			fault = faultBadReplies
		case l.UsersStalled():
			fault = "stalled"
		case Level(run, l).Outcome == results.Missed:
			fault = "errors"
		}
	}
	return fault
}
