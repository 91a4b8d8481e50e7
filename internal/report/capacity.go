package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

func trialTable(run *results.Run) Table {
	t := Table{Header: []string{"Trial", "Verdict", "rate", "requests", "time", "TTFT p95", "ITL p95", "within SLOs"}, Text: 2}
	first, second := func(l *results.Level) *float64 { return l.TTFT.P95 }, func(l *results.Level) *float64 { return l.ITL.P95 }
	if !run.Method.Streams() {
		t.Header[5], t.Header[6] = "E2E p50", "E2E p95"
		first, second = func(l *results.Level) *float64 { return l.E2E.P50 }, func(l *results.Level) *float64 { return l.E2E.P95 }
	}
	for _, trial := range run.Capacity.Trials {
		if trial.Level < 0 || trial.Level >= len(run.Levels) {
			continue
		}
		l, worst := run.Levels[trial.Level], (*float64)(nil)
		for _, v := range l.Verdicts() {
			if v.Attainment != nil && (worst == nil || *v.Attainment < *worst) {
				worst = v.Attainment
			}
		}
		t.Rows = append(t.Rows, []string{
			loadName(l.Load), trialVerdict(trial), number(trial.Rate), human.Count(l.Requests.Sent), human.Ms(l.Duration * 1000), ms(first(l)), ms(second(l)), or(worst, human.Percent),
		})
	}
	if run.Capacity.By == "rate" {
		t.Header[2] = map[bool]string{false: "req/s", true: "conv/s"}[run.Method.Conversation != nil]
		return t
	}
	t.Header = slices.Delete(t.Header, 2, 3)
	for i, row := range t.Rows {
		t.Rows[i] = slices.Delete(row, 2, 3)
	}
	return t
}

func trialVerdict(t results.Trial) string {
	return cmp.Or(map[string]string{results.TrialExploring: "first look", results.TrialBacklog: "backlog grew", results.TrialRateLimit: "rate limit"}[t.Verdict], t.Verdict)
}

// bracketTrials are those that showed each side of a search's answer. Either may be nil.
func bracketTrials(run *results.Run) (met, failed *results.Level) {
	c := run.Capacity
	find := func(index *int, verdicts ...string) *results.Level {
		for _, t := range slices.Backward(c.Trials) {
			// Earlier releases saved no index, and their last trial of a kind was the nearest.
			chosen := index != nil && t.Level == *index || index == nil && slices.Contains(verdicts, t.Verdict)
			if chosen && t.Level >= 0 && t.Level < len(run.Levels) {
				return run.Levels[t.Level]
			}
		}
		return nil
	}
	if c.Low != nil {
		met = find(c.LowLevel, results.TrialMet)
	}
	return met, find(c.HighLevel, results.TrialMissed, results.TrialBacklog)
}

// bracketLevels lists those trials or, without any, the last.
func bracketLevels(run *results.Run) []*results.Level {
	met, failed := bracketTrials(run)
	if met == nil && failed == nil {
		return run.Levels[max(0, len(run.Levels)-1):]
	}
	return slices.DeleteFunc([]*results.Level{met, failed}, func(l *results.Level) bool { return l == nil })
}

// arrivalRate names a rate of arrivals. If those are conversations, it gives their requests too.
func arrivalRate(m *results.Method, rate float64) string {
	if m.Conversation == nil {
		return human.Number(rate) + " requests a second"
	}
	return fmt.Sprintf("%s conversations (%s requests) a second", human.Number(rate), human.Number(rate*m.Conversation.Turns))
}

// capacityAnswer is the search's answer in sentences.
func capacityAnswer(run *results.Run) string {
	c, m := run.Capacity, &run.Method
	load := func(p *float64) string {
		return or(p, func(v float64) string {
			if c.By == "rate" {
				return arrivalRate(m, v)
			}
			return human.Counted(int(v), "user")
		})
	}
	work := number(c.OutputTokens) + " tokens"
	if c.Inputs != nil && c.OutputTokens != nil && *c.OutputTokens == 0 {
		work = number(c.Inputs) + " inputs"
	}
	var answer, predicted string
	if c.Basis == results.Predicted && c.Range != nil {
		amount := load(c.Rate)
		if c.Concurrency != nil {
			amount = human.Counted(*c.Concurrency, "user")
		}
		predicted = fmt.Sprintf("PREDICTED CAPACITY, not measured: about %s, or %s a second. It is likely to lie between %s and %s.",
			amount, work, human.Number(c.Range[0]), human.Number(c.Range[1]))
	}
	switch {
	case m.Predicted:
	case c.Outcome == results.Found && c.Concurrency != nil && c.Rate != nil:
		answer = fmt.Sprintf("CAPACITY: %s, making %s and %s a second. The SLOs do not hold at %s.",
			human.Counted(*c.Concurrency, "user"), arrivalRate(m, *c.Rate/m.Arrival().Turns), work, load(c.High))
	case c.Outcome == results.Found:
		answer = fmt.Sprintf("CAPACITY: about %s, or %s a second. It lies between %s, where the SLOs were met, and %s, where they were not.",
			load(c.Rate), work, number(c.Low), load(c.High))
	case c.Low != nil:
		answer = "So far, the SLOs are met at " + load(c.Low) + when(c.High != nil, ", and they do not hold at %s", load(c.High)) + "."
	case c.High != nil:
		answer = "So far, the SLOs do not hold at " + load(c.High) + "."
	}
	binding := cmp.Or(map[string]string{
		results.TrialBacklog:   "The backlog grows before any SLO is missed.",
		results.TrialRateLimit: "A rate limit sets this, not the server's speed.",
	}[c.Binding], "The first SLO to be missed is "+c.Binding+".")
	replicas := or(c.Replicas, func(n int) string { return human.Counted(n, "replica") })
	return join(" ", predicted, answer, when(c.High != nil || predicted != "" && c.Binding != "", "%s", binding),
		when(c.Rate == nil && c.Outcome == results.OutOfTime && c.PeakRate > 0, "Closed loops suggest at most %s requests a second.", human.Number(c.PeakRate)),
		when(c.Replicas != nil && c.Fleet == nil, "To serve %s takes %s, if load is spread evenly.", arrivalRate(m, c.TargetRate), replicas),
		fleetAnswer(run),
		when(c.Needed != nil, "%s needs roughly %s more; raise --budget.", cmp.Or(when(predicted != "", "Measuring it"), "Finishing"),
			or(c.Needed, func(s float64) string { return (time.Duration(s) * time.Second).String() })))
}
