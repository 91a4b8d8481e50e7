package results

import (
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Outcome is how a whole run came out.
type Outcome int

// The outcomes, in rising order of precedence.
const (
	Passed Outcome = iota
	Undecided
	Missed
	Unmeasured
)

// AssumedSLO holds for the requests that no SLO covers.
var AssumedSLO, _ = slo.Parse("errors<5%")

// uncovered counts the requests that no SLO covers, and those of them that failed or were not sent.
func (l *Level) uncovered() (bad, all int) {
	count := func(g Group) {
		if n := g.Requests; len(g.SLOs) == 0 {
			bad += n.Failed + n.Unsent
			all += n.Failed + n.Unsent + n.OK + n.Abandoned
		}
	}
	if len(l.SLOs) > 0 || len(l.Classes) == 0 {
		count(l.Group)
		return bad, all
	}
	for _, class := range l.Classes {
		count(class.Group)
	}
	return bad, all
}

// Verdicts lists the level's SLO results, and then those of its classes, whose names lead their objectives.
func (l *Level) Verdicts() []slo.Result {
	verdicts := slices.Clone(l.SLOs)
	for _, class := range l.Classes {
		for _, v := range class.SLOs {
			v.Objective = withClass(class.Name, v.Objective)
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

// Verdict gives the outcome of the run and, unless it passed, the reason.
func (r *Run) Verdict() (outcome Outcome, reason string) {
	worse := func(o Outcome, format string, args ...any) {
		if o > outcome {
			outcome, reason = o, fmt.Sprintf(format, args...)
		}
	}
	if r.InProgress {
		if len(r.Method.Goals()) == 0 {
			return Passed, ""
		}
		return Undecided, "the run has not ended"
	}
	if r.Error != "" {
		worse(Unmeasured, "%s", r.Error)
	}
	if r.Capacity != nil { // its trials are meant to miss
		o, why := r.Capacity.verdict()
		worse(o, "%s", why)
		return outcome, reason
	}
	if len(r.Levels) == 0 {
		worse(Unmeasured, "no request was measured")
	}
	for _, l := range r.Levels {
		n, verdicts := l.Requests, l.Verdicts()
		if r.Method.Shard != nil && !r.Method.Whole() && n.Sent+n.Unsent == 0 && l.Late == 0 && !r.Interrupted {
			continue // every arrival was another shard's
		}
		if n.OK == 0 {
			worse(Unmeasured, "no request succeeded at %s", l.Load)
		} else if n.OK == n.Empty && len(verdicts) == 0 {
			worse(Unmeasured, "no reply had any output at %s; check --api, or raise --output-tokens", l.Load)
		}
		if bad, all := l.uncovered(); bad > 0 && 20*bad >= all { // AssumedSLO, in whole numbers
			why := "with no --slo"
			if len(verdicts) > 0 {
				why = "for classes with no SLO"
			}
			worse(Missed, "%d of %d requests failed or were not sent at %s; %s, %s is assumed", bad, all, l.Load, why, AssumedSLO)
		}
		if l.UsersStalled() {
			worse(Missed, "%d of %d users were stuck on a request that had stalled, at %s", l.Failures(stats.KindStalled), *l.Load.Concurrency, l.Load)
		}
		for _, v := range verdicts {
			o, why := r.Judge(l, v)
			worse(o, "%s", why)
		}
	}
	return outcome, reason
}

// UsersStalled reports whether half of a closed loop's users, or more, ended on a stalled request.
// A stuck user sends no more, so the share of failed requests cannot show a server that has stopped.
func (l *Level) UsersStalled() bool {
	return l.Load.Mode == Closed && l.Load.Concurrency != nil && 2*l.Failures(stats.KindStalled) >= *l.Load.Concurrency
}

// Judge gives the outcome of one SLO at one level and, unless it passed, the reason.
func (r *Run) Judge(l *Level, v slo.Result) (Outcome, string) {
	unsettled := r.Method.Settle && l.Stopped != StoppedSettled
	switch {
	case v.Met == nil:
		return Unmeasured, fmt.Sprintf("no request could be judged against %s at %s", v.Objective, l.Load)
	case unsettled && !v.Conclusive && (!*v.Met || l.Little.Verdict != stats.Violated):
		return Undecided, fmt.Sprintf("%s was still not conclusive at the limit of %s; raise --duration or --requests", v.Objective, l.Load)
	case unsettled && *v.Met && r.Method.Conversation != nil:
		return Undecided, fmt.Sprintf("%s was not yet shown to hold under the conversations' full load at %s; raise --duration or --requests", v.Objective, l.Load)
	case r.Method.Settle && *v.Met && l.Little.Verdict == stats.Violated:
		return Undecided, fmt.Sprintf("%s holds so far at %s, but the backlog is growing; lower the load", v.Objective, l.Load)
	case !*v.Met:
		return Missed, fmt.Sprintf("%s was missed at %s", v.Objective, l.Load)
	}
	return Passed, ""
}

// Warned reports whether the level has a warning with that code.
func (l *Level) Warned(code string) bool {
	return slices.ContainsFunc(l.Warnings, func(w Warning) bool { return w.Code == code })
}
