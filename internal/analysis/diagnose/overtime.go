package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file finds what happened during a part of a level, which its totals hide.

// standstills sums up a level's stalls and outages. The delay that they caused is in milliseconds.
func standstills(l *results.Level) (count int, longest results.Incident, delay float64) {
	for _, i := range l.Incidents {
		if i.Kind != results.IncidentStall && !isOutage(i) {
			continue
		}
		count, delay = count+1, delay+i.Delay.Ms()
		if i.Length() > longest.Length() {
			longest = i
		}
	}
	return count, longest, delay
}

func isOutage(i results.Incident) bool { return i.Kind == results.IncidentOutage }

// lostToOutages is about how many of a level's failures came while the server was down.
func lostToOutages(l *results.Level) (requests int) {
	for _, i := range l.Incidents {
		if isOutage(i) {
			requests += i.Requests
		}
	}
	return min(requests, l.Requests.Failed)
}

// orStandstills names the server's standing still, unless something else costs more.
// It leaves a queue and crowded batches behind it, and is then the cause of those.
func (r *examination) orStandstills(best candidate) candidate {
	stood, delay := r.standstill()
	// A first request that waits for the model to load looks the same, but it does not fail.
	if stood.Cause == "" || best.Cause == results.CauseColdStart && !slices.ContainsFunc(r.Incidents, isOutage) {
		return best
	}
	adds := waitCounts * r.each(delay+r.Evidence.Breakdown.Paused.Sum)
	if best.Cause == results.CauseQueueing {
		best.adds = waitCounts * max(0, best.adds/waitCounts-r.each(delay))
		if best.adds < waitCounts*feltShare*r.e2e {
			best.adds = 0
		}
	}
	if adds < best.adds && best.Cause != results.CauseUnknown {
		return best
	}
	return candidate{stood, adds}
}

// standstill words them. It has no cause if there was none.
func (r *examination) standstill() (_ results.Diagnosis, delay float64) {
	count, longest, delay := standstills(r.Level)
	if count == 0 {
		return results.Diagnosis{}, 0
	}
	what := "for " + human.Ms(longest.Length().Ms())
	if count > 1 {
		what = fmt.Sprintf("%s times, for up to %s", human.Count(count), human.Ms(longest.Length().Ms()))
	}
	return found(results.CauseStalls, "The server stood still%s %s. See its log at %s.",
		human.When(slices.ContainsFunc(r.Incidents, isOutage), " or was down"), what,
		r.method.Clock(longest.From).Format("15:04:05 MST")), delay
}

// longestPause is in ms, and 0 if no request stood still for a reason that is not known.
func longestPause(l level) float64 {
	f := l.Evidence.Breakdown
	_, standstill, _ := standstills(l.Level)
	var stalled float64
	if standstill.Kind == results.IncidentStall && l.Diagnosis.Cause != results.CauseColdStart {
		stalled = standstill.Length().Ms()
	}
	neverEnded := l.Diagnosis.Cause == results.CauseStalls && l.Failures(stats.KindStalled) > 0
	if l.Diagnosis.Cause == results.CausePreemption || neverEnded {
		return 0
	}
	// A late start is a pause only if it is the exception. Otherwise it is a queue, or a TTFT that always varies.
	const mostHeldUp, timesUsual = 1.0 / 3, 5
	exceptional := share(f.HeldUp.Count, f.Requests) <= mostHeldUp && f.HeldUp.Longest > timesUsual*value(l.TTFT.P50)
	longest := f.Paused.Longest
	if exceptional && l.Little.Verdict != stats.Violated {
		longest = max(longest, f.HeldUp.Longest)
	}
	if value(l.Stall.Max) > longest/2 { // it was this process that stood still
		return stalled
	}
	return max(longest, stalled)
}

// stagedBacklog says in which stage a backlog built up, and what became of it; empty if none did.
func stagedBacklog(l *results.Level) string {
	wait := func(stage results.Part) stats.Summary {
		if stage.TTFT.Count > 0 {
			return stage.TTFT
		}
		return stage.E2E
	}
	calmest := math.Inf(1)
	for _, stage := range l.Stages {
		calmest = min(calmest, *cmp.Or(wait(stage).P95, &calmest))
	}
	// A stage that is too short for Little's law still shows a backlog, if its requests waited ever longer.
	const timesCalm = 3
	grew := slices.IndexFunc(l.Stages, func(stage results.Part) bool {
		piledUp := value(wait(stage).P50) > timesCalm*calmest &&
			value(wait(stage).Max) > timesCalm*value(wait(stage).Min)
		return stage.Little.Verdict == stats.Violated || stage.Little.Verdict == stats.TooShort && piledUp
	})
	if grew < 0 {
		return ""
	}
	text := fmt.Sprintf("a backlog in the stage %q", l.Stages[grew].Name)
	last := len(l.Stages) - 1
	for last > grew && l.Stages[last].Requests.Sent == 0 {
		last--
	}
	switch final := l.Stages[last]; {
	case grew == len(l.Stages)-1 || l.Little.Verdict == stats.Violated && final.Little.Verdict == stats.Violated:
		return text + ", and the queue was still growing at the end"
	case last > grew && value(wait(final).Min) > value(wait(l.Stages[grew]).Max)/timesCalm:
		return text + ", which had not yet cleared at the end"
	}
	return text + ", which then cleared"
}
