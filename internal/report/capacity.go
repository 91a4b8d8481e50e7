package report

import (
	"cmp"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

func trialTable(run *results.Run) Table {
	t := Table{Header: []string{"Trial", "Verdict", "requests", "time", "TTFT p95", "ITL p95", "within SLOs"}, Text: 2}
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
			loadName(l.Load), trialVerdict(trial), human.Count(l.Requests.Sent), human.Ms(l.Duration * 1000), ms(l.TTFT.P95), ms(l.ITL.P95), or(worst, human.Percent),
		})
	}
	return t
}

func trialVerdict(t results.Trial) string {
	return cmp.Or(map[string]string{results.TrialExploring: "first look", results.TrialBacklog: "backlog grew"}[t.Verdict], t.Verdict)
}

// capacityAnswer is the search's answer in sentences.
func capacityAnswer(c *results.Capacity) string {
	load := func(p *float64) string {
		return number(p) + when(c.Concurrency == nil && c.By == "rate", "/s") + when(c.By != "rate", " users")
	}
	bracket := join(", and ", when(c.Low != nil, "the SLOs are met at %s", load(c.Low)), when(c.High != nil, "they do not hold at %s", load(c.High)))
	if c.Low == nil {
		bracket = when(c.High != nil, "the SLOs do not hold at %s", load(c.High))
	}
	answer := when(bracket != "", "So far, %s.", bracket)
	if c.Outcome == results.Found && c.Concurrency != nil {
		answer = fmt.Sprintf("CAPACITY: %s, making %s requests and %s tokens a second: %s.", human.Counted(*c.Concurrency, "user"), number(c.Rate), number(c.OutputTokens), bracket)
	} else if c.Outcome == results.Found {
		answer = fmt.Sprintf("CAPACITY: about %s, or %s tokens a second: %s.", load(c.Rate), number(c.OutputTokens), bracket)
	}
	return join(" ", answer,
		when(c.High != nil && c.Binding == results.TrialBacklog, "The backlog grows before any SLO is missed."),
		when(c.High != nil && c.Binding != results.TrialBacklog, "The first SLO to be missed is %s.", c.Binding),
		when(c.Low == nil && c.Outcome == results.OutOfTime && c.PeakRate > 0, "Closed loops suggest at most %s requests a second.", human.Number(c.PeakRate)),
		when(c.Replicas != nil, "%s/s needs %s, if load is spread evenly.", human.Number(c.TargetRate), or(c.Replicas, func(n int) string { return human.Counted(n, "replica") })),
		when(c.Needed != nil, "Finishing needs roughly %s more; raise --budget.", or(c.Needed, func(s float64) string { return (time.Duration(s) * time.Second).String() })))
}
