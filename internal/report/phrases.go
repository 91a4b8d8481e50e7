package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file words each part of a run once, for every kind of report.

// A fact is a name and its text.
type fact struct{ Name, Text string }

const missing = "-"

func or[T any](p *T, format func(T) string) string {
	if p == nil {
		return missing
	}
	return format(*p)
}

func ms(p *float64) string     { return or(p, human.Ms) }
func number(p *float64) string { return or(p, human.Number) }

// join leaves out what is empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

func when(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func title(run *results.Run) string {
	m := run.Method
	server := join(" ", strings.Replace(m.Server.Kind, "unknown", "an unknown server", 1), m.Server.Version)
	if m.Simulated {
		return run.Label + ": SIMULATED, not a real server"
	}
	return fmt.Sprintf("%s: %s on %s", run.Label, m.Model, server)
}

func outcome(l *results.Level) string {
	n := l.Requests
	return join(", ",
		fmt.Sprintf("%s: %s of %s ok in %s", l.Load, human.Count(n.OK), human.Counted(n.Sent, "request"), human.Ms(l.Duration*1000)),
		when(n.Failed > 0, "%s failed", human.Count(n.Failed)),
		when(n.Cancelled > 0, "%s cancelled", human.Count(n.Cancelled)),
		when(n.Unsent > 0, "%s more never sent", human.Count(n.Unsent)))
}

// tail marks a percentile that is no more than the slowest sample.
func tail(s stats.Summary, p *float64, needs int, format func(*float64) string) string {
	return format(p) + when(p != nil && s.Count < needs, "*")
}

const tailNote = "* too few samples: this is only the slowest one"

func metricTable(l *results.Level) Table {
	t := Table{Header: []string{"", "p50", "p95", "p99", "mean", "worst"}}
	row := func(name string, s stats.Summary, worst *float64, format func(*float64) string) {
		t.Rows = append(t.Rows, []string{name, format(s.P50), tail(s, s.P95, 20, format), tail(s, s.P99, 100, format), format(s.Mean), format(worst)})
	}
	row("TTFT", l.TTFT, l.TTFT.Max, ms)
	if l.TTFA != nil {
		row("First answer", *l.TTFA, l.TTFA.Max, ms)
	}
	row("ITL", l.ITL, l.ITL.Max, ms)
	row("E2E", l.E2E, l.E2E.Max, ms)
	row("Gap", l.Gap, l.Gap.Max, ms)
	row("Decode tok/s", l.DecodeTPS, l.DecodeTPS.Min, number)
	if l.Load.Mode == results.Open {
		row("Send lag", l.SendLag, l.SendLag.Max, ms)
	}
	return t
}

// groupTable has a row for each level, class or stage.
func groupTable(first string, names []string, groups []*results.Group) Table {
	t := Table{Groups: map[int]string{}, Header: []string{first}}
	for _, name := range names {
		t.Rows = append(t.Rows, []string{name})
	}
	for m, metric := range []string{"TTFT", "ITL", "E2E"} {
		of := func(g *results.Group) stats.Summary { return []stats.Summary{g.TTFT, g.ITL, g.E2E}[m] }
		unit, scale := "ms", 1.0
		if slices.ContainsFunc(groups, func(g *results.Group) bool { return of(g).P99 != nil && *of(g).P99 >= 10_000 }) {
			unit, scale = "s", 1000
		}
		format := func(p *float64) string { return or(p, func(v float64) string { return human.Figure(v / scale) }) }
		t.Groups[len(t.Header)] = metric + " (" + unit + ")"
		t.Header = append(t.Header, "p50", "p95", "p99")
		for i, g := range groups {
			s := of(g)
			t.Rows[i] = append(t.Rows[i], format(s.P50), tail(s, s.P95, 20, format), tail(s, s.P99, 100, format))
		}
	}
	t.Header = append(t.Header, "tok/s")
	for i, g := range groups {
		t.Rows[i] = append(t.Rows[i], number(g.Throughput.OutputTokens))
	}
	return t
}

func sweepTable(levels []*results.Level) Table {
	names, groups := make([]string, len(levels)), make([]*results.Group, len(levels))
	for i, l := range levels {
		names[i], groups[i] = shortLoad(l.Load), &l.Group
	}
	if levels[0].Load.Mode == results.Closed {
		return groupTable("Users", names, groups)
	}
	return groupTable("Rate", names, groups)
}

// partTables break a level down by class, stage and turn.
func partTables(l *results.Level) (tables []Table) {
	for i, parts := range [][]results.Part{l.Classes, l.Stages} {
		var names []string
		var groups []*results.Group
		for _, part := range parts {
			names, groups = append(names, part.Name), append(groups, &part.Group)
		}
		if names != nil {
			tables = append(tables, groupTable([]string{"Class", "Stage"}[i], names, groups))
		}
	}
	turns := Table{Header: []string{"Turn", "requests", "TTFT p50", "TTFT p95", "prompt", "cached"}}
	for _, t := range l.Turns {
		turns.Rows = append(turns.Rows, []string{
			fmt.Sprint(t.Turn) + when(t.Turn == results.MaxTurn, "+"), human.Count(t.TTFT.Count), ms(t.TTFT.P50),
			tail(t.TTFT, t.TTFT.P95, 20, ms), number(t.PromptTokens), or(t.CachedShare, human.Percent),
		})
	}
	if turns.Rows != nil {
		tables = append(tables, turns)
	}
	return tables
}

func shortLoad(l results.Load) string {
	if l.Rate == nil {
		return or(l.Concurrency, human.Count)
	}
	return human.Number(*l.Rate) + "/s" + when(l.Concurrency != nil, " ≤%s", or(l.Concurrency, human.Count))
}

func growing(l *results.Level) bool { return l.Little.Verdict == stats.Violated }

func verdict(v slo.Result, growing bool) string {
	if v.Met == nil {
		return v.Objective + " not judged: no request had that metric"
	}
	word, doubt := "MISSED", "conclusive"
	if *v.Met {
		word = "met"
	}
	switch {
	case v.Conclusive:
	case *v.Met && growing:
		doubt = "not conclusive while the backlog grows"
	case v.Needed != nil:
		doubt = "not conclusive: needs about " + human.Counted(*v.Needed, "request")
	default:
		doubt = "too close to be conclusive"
	}
	return join("; ", fmt.Sprintf("%s %s: %s of %s within it", v.Objective, word, human.Percent(*v.Attainment), human.Count(v.Judged)),
		when(v.Unjudged > 0, "%s unjudged", human.Count(v.Unjudged)), doubt)
}

func little(l stats.Little) string {
	if l.InSystem == nil || l.ArrivalRate == nil || l.MeanTime == nil {
		return "not checked: the run is too short"
	}
	return fmt.Sprintf("%s: L %s, λ %s/s, W %s", l.Verdict, number(l.InSystem), number(l.ArrivalRate), human.Ms(*l.MeanTime*1000)) +
		when(l.ServerInSystem != nil, "; the server's own L %s", number(l.ServerInSystem))
}

func lengths(l *results.Level) string {
	one := func(name string, n results.Length) string {
		if n.Mean == nil || n.Min == nil || n.Max == nil {
			return ""
		}
		notes := join(", ", when(*n.Min != *n.Max, "%d to %d", *n.Min, *n.Max), when(n.Asked != nil, "asked %s", number(n.Asked)))
		return name + " " + number(n.Mean) + when(notes != "", " (%s)", notes)
	}
	cached := l.Lengths.CachedShare
	return join(", ", one("prompt", l.Lengths.Prompt), one("output", l.Lengths.Output),
		when(cached != nil && *cached > 0, "%s cached", or(cached, human.Percent)))
}

// finishReasons lists the commonest first. If all replies ended alike and well, there is nothing to tell.
func finishReasons(l *results.Level) string {
	counts := l.FinishReasons
	reasons := slices.Sorted(maps.Keys(counts))
	if len(reasons) == 1 && counts[reasons[0]] == l.Requests.OK {
		return ""
	}
	slices.SortStableFunc(reasons, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	for i, reason := range reasons {
		reasons[i] = human.Count(counts[reason]) + " × " + reason
	}
	return strings.Join(reasons, ", ")
}

// levelFacts leaves out, for a sweep, what its table shows or what is unremarkable.
func levelFacts(l *results.Level, full bool) (facts []fact) {
	add := func(name, text string) {
		if text != "" {
			facts = append(facts, fact{name, text})
		}
	}
	rates := func(t stats.Throughput) string {
		return fmt.Sprintf("%s tok/s, %s req/s", number(t.OutputTokens), number(t.Requests))
	}
	add("Throughput", when(full, "%s", join("; ", rates(l.Throughput), when(l.Steady.Requests != nil, "steady %s", rates(l.Steady.Throughput)))))
	add("Goodput", when(l.Goodput != nil, "%s req/s", number(l.Goodput)))
	add("Tokens", when(full, "%s", lengths(l)))
	add("Ended by", finishReasons(l))
	if c := l.Cost; c != nil {
		add("Cost", number(&c.Output)+" per million output tokens"+when(c.Total != nil, "; %s counting the prompts too", number(c.Total)))
	}
	add("Little", when(full || growing(l), "%s", little(l.Little)))
	if s := l.Server; s != nil && full {
		add("Its metrics", join(", ", number(&s.Running)+" running", number(&s.Waiting)+" waiting",
			when(s.PeakKV != nil, "KV cache up to %s", or(s.PeakKV, human.Percent)), when(s.PrefixHits != nil, "%s prefix hits", or(s.PrefixHits, human.Percent))))
	}
	for _, v := range l.Verdicts() {
		add("SLO", verdict(v, growing(l)))
	}
	for _, stage := range l.Stages {
		for _, v := range stage.SLOs {
			add("By stage", when(v.Attainment != nil, "%s: %s within %s", stage.Name, or(v.Attainment, human.Percent), v.Objective))
		}
	}
	for _, e := range l.Errors {
		add("Errors", fmt.Sprintf("%s × %s: %s", human.Count(e.Count), e.Kind, e.Example))
	}
	add("Diagnosis", diagnosis(l.Diagnosis))
	for _, sentence := range l.Diagnosis.Arithmetic {
		add("Diagnosis", sentence)
	}
	var codes []string
	for _, w := range l.Warnings {
		codes = append(codes, w.Code)
	}
	add("Warnings", strings.Join(codes, ", "))
	return facts
}

func diagnosis(d results.Diagnosis) string {
	cause := map[string]string{
		"none": "No bottleneck.", "queueing": "Queueing.", "batching": "Batching.", "prefill": "Long prefill.",
		"cold_start": "Cold start.", "errors": "Errors.", "client": "Limited client.", "unknown": "Unclear.",
	}[d.Cause]
	return join(" ", cause, d.Evidence, when(d.Knee, "This is the knee: beyond it, latency rises faster than throughput."))
}

func class(c results.Class) string {
	return when(c.Name != "", "%s (weight %v): ", c.Name, c.Weight) + join(", ",
		c.File, when(c.TitleLines > 0, "%s above its header left out", human.Counted(c.TitleLines, "line")),
		when(c.PromptTokens != "", "%s tokens in", c.PromptTokens),
		when(c.OutputTokens != "", "%s tokens out", c.OutputTokens),
		when(c.PrefixTokens > 0, "%d more in a shared prefix (pool of %d)", c.PrefixTokens, c.Prefixes),
		when(c.Turns != "", "%s turns", c.Turns),
		when(c.ThinkTime > 0, "%s between them", human.Ms(c.ThinkTime.Ms())))
}

func methodFacts(m *results.Method) []fact {
	s := m.Server
	facts := []fact{{"Server", join(", ", m.URL, m.API+" API", s.Quantization,
		when(s.Slots > 0, "%s", human.Counted(s.Slots, "slot")), when(s.Context > 0, "context %d", s.Context))}}
	for _, c := range m.Workload {
		facts = append(facts, fact{"Workload", class(c)})
	}
	var notes []string
	for _, key := range slices.Sorted(maps.Keys(m.Notes)) {
		notes = append(notes, key+"="+m.Notes[key])
	}
	if notes != nil {
		facts = append(facts, fact{"Notes", strings.Join(notes, ", ")})
	}
	return append(facts, fact{"Method", join(", ", "timed from when each request was due", when(m.IgnoreEOS, "ignore_eos"),
		when(!m.Calibrated, "prompt lengths not calibrated"), fmt.Sprintf("seed %d", m.Seed),
		"loadtest "+cmp.Or(m.Version, "unknown"), m.StartedAt.UTC().Format("2006-01-02 15:04 MST"))})
}

// headline is the run's verdict in a sentence; empty if there is nothing to judge and nothing went wrong.
func headline(run *results.Run) string {
	result, reason := run.Verdict()
	judged, conclusive := false, true
	for _, l := range run.Levels {
		for _, v := range l.Verdicts() {
			judged, conclusive = true, conclusive && v.Conclusive
		}
	}
	text := map[results.Outcome]string{
		results.Passed:     when(judged, "PASS: every SLO was met%s.", when(!conclusive, ", though not conclusively")),
		results.Undecided:  "UNDECIDED: " + reason + ".",
		results.Missed:     "FAIL: " + reason + ".",
		results.Unmeasured: "NOT MEASURED: " + reason + ".",
	}[result]
	if c := run.Capacity; c != nil {
		text = join(" ", when(result != results.Passed, "%s", text), capacityAnswer(c))
	}
	return join(" ", when(run.Interrupted, "INTERRUPTED: these figures cover only part of the run."), text)
}
