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

func title(run *results.Run) string { return run.Label + ": " + subject(&run.Method) }

// subject says what was measured.
func subject(m *results.Method) string {
	if m.Predicted {
		return predictedSubject(m)
	}
	if m.Simulated {
		return "SIMULATED, not a real server"
	}
	kind := m.Server.Kind
	if kind == "unknown" {
		kind = "an unknown server"
	}
	return m.Model + " on " + join(" ", kind, m.Server.Version)
}

func startTime(m *results.Method) string { return m.StartedAt.UTC().Format("2006-01-02 15:04 MST") }

func outcome(l *results.Level) string {
	n := l.Requests
	return join(", ",
		fmt.Sprintf("%s: %s of %s ok in %s", l.Load, human.Count(n.OK), human.Counted(n.Sent, "request"), human.Ms(l.Duration*1000)),
		when(n.Failed > 0, "%s failed", human.Count(n.Failed)),
		when(n.Cancelled > 0, "%s cancelled", human.Count(n.Cancelled)),
		when(n.Abandoned > 0, "%s abandoned", human.Count(n.Abandoned)),
		when(n.Unsent > 0, "%s more never sent", human.Count(n.Unsent)))
}

func growing(l *results.Level) bool { return l.Little.Verdict == stats.Violated }

func verdict(v slo.Result, l *results.Level) string {
	if v.Met == nil && v.Unknown > 0 {
		return fmt.Sprintf("%s undecided: %s of %s could not be judged, and could change the verdict",
			v.Objective, human.Count(v.Unknown), human.Counted(v.Judged+v.Unknown, "request"))
	} else if v.Met == nil {
		return v.Objective + " not judged: no request had that metric"
	}
	word, doubt := "MISSED", "conclusive"
	if *v.Met {
		word = "met"
	}
	switch {
	case l.Ranges != nil:
		doubt = "predicted"
	case v.Conclusive:
	case *v.Met && growing(l):
		doubt = "not conclusive while the backlog grows"
	case v.Needed != nil:
		doubt = "not conclusive: needs about " + human.Counted(*v.Needed, "request")
	default:
		doubt = "too close to be conclusive"
	}
	return join("; ", fmt.Sprintf("%s %s: %s of %s within it", v.Objective, word, human.Percent(*v.Attainment), human.Count(v.Judged)),
		when(v.Unjudged > 0, "%s unjudged", human.Count(v.Unjudged)), doubt)
}

// queue puts the check of Little's law into words.
func queue(l stats.Little) string {
	if l.InSystem == nil || l.ArrivalRate == nil || l.MeanTime == nil {
		return "not checked: the run is too short to tell whether it is stable"
	}
	inFlight, rate, each := number(l.InSystem), number(l.ArrivalRate), human.Ms(*l.MeanTime*1000)
	text := fmt.Sprintf("stable: %s in flight = %s a second × %s each (Little's law)", inFlight, rate, each)
	if l.Verdict == stats.Violated {
		text = fmt.Sprintf("GROWING: requests arrive faster than they leave. On average %s were in flight; %s arrived a second, and took %s each", inFlight, rate, each)
	}
	return text + when(l.ServerInSystem != nil, "; the server counted %s", number(l.ServerInSystem))
}

func cost(c *results.Cost) string {
	if c == nil {
		return ""
	}
	if c.Output == 0 {
		return "at this load, a million prompt tokens cost " + number(c.Total) + " in the currency of --cost-per-hour"
	}
	return "at this load, a million output tokens cost " + number(&c.Output) + " in the currency of --cost-per-hour" +
		when(c.Total != nil, ". If prompt tokens count too, a million cost %s", number(c.Total))
}

func errorGroup(e stats.ErrorGroup) string {
	return fmt.Sprintf("%s × %s: %s", human.Count(e.Count), e.Kind, e.Example)
}

// warningName is a warning's code, except where that is a statistician's word.
func warningName(w results.Warning) string {
	if w.Code == results.WarningLeftOut {
		return "requests left out"
	}
	return string(w.Code)
}

func warningNames(l *results.Level) string {
	var names []string
	for _, w := range l.Warnings {
		names = append(names, warningName(w))
	}
	return strings.Join(names, ", ")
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

func abandoned(l *results.Level) string {
	if l.Requests.Abandoned == 0 {
		return ""
	}
	fate := "whether the server freed them is not known from its metrics"
	if l.Server != nil && l.Server.FreedAbandoned != nil {
		fate = map[bool]string{true: "the server freed them", false: "the server did NOT free them"}[*l.Server.FreedAbandoned]
	}
	return human.Counted(l.Requests.Abandoned, "request") + " closed by users who left; " + fate
}

// levelFacts leaves out, for a sweep, what its table shows or what is unremarkable.
func levelFacts(l *results.Level, full bool) (facts []fact) {
	add := func(name, text string) {
		if text != "" {
			facts = append(facts, fact{name, text})
		}
	}
	rates := func(t stats.Throughput) string {
		batches := t.Inputs != nil
		return join(", ", when(!batches || l.Tokens.Output > 0, "%s tok/s", number(t.OutputTokens)), when(batches, "%s inputs/s", number(t.Inputs)),
			when(batches && t.PromptTokens != nil, "%s prompt tok/s", number(t.PromptTokens)), number(t.Requests)+" req/s")
	}
	add("Throughput", when(full, "%s", join("; ", rates(l.Throughput), when(l.Steady.Requests != nil, "steady %s", rates(l.Steady.Throughput)))))
	add("Ranges", ranges(l))
	add("Goodput", when(l.Goodput != nil, "%s req/s", number(l.Goodput)))
	add("Tokens", when(full, "%s", lengths(l)))
	add("Ended by", finishReasons(l))
	add("Abandoned", abandoned(l))
	add("Cost", cost(l.Cost))
	add("Queue", cmp.Or(l.Diagnosis.Backlog, when(full || growing(l), "%s", queue(l.Little))))
	if s := l.Server; s != nil && full {
		add("Its metrics", join(", ", number(&s.Running)+" running", number(&s.Waiting)+" waiting",
			when(s.PeakKV != nil, "KV cache up to %s", or(s.PeakKV, human.Percent)), when(s.PrefixHits != nil, "%s prefix hits", or(s.PrefixHits, human.Percent)),
			when(s.Preemptions != nil && *s.Preemptions > 0, "preemptions: %s", number(s.Preemptions)),
			when(s.Acceptance != nil, "%s of draft tokens accepted", or(s.Acceptance, human.Percent))))
	}
	if g := l.GPU; g != nil {
		add("GPU", join(", ", human.Counted(g.GPUs, "GPU"), maybe(g.Utilization, human.Percent, "%s busy"),
			maybe(g.MemoryBytes, func(b float64) string { return byteSize(int64(b)) }, "up to %s of memory"),
			maybe(g.Power, human.Number, "%s W"), maybe(g.JoulesPerToken, human.Number, "%s joules for each output token")))
	}
	for _, v := range l.Verdicts() {
		add("SLO", when(l.Stages != nil, "over the stages together, ")+verdict(v, l))
	}
	for _, stage := range l.Stages {
		for _, v := range stage.SLOs {
			add("By stage", when(v.Attainment != nil, "%s: %s within %s", stage.Name, or(v.Attainment, human.Percent), v.Objective))
		}
	}
	for _, part := range slices.Concat(l.Servers, l.Models) {
		add("Errors", when(part.Requests.Failed > 0, "%s: %d of %d failed", part.Name, part.Requests.Failed, part.Requests.Sent))
	}
	for _, e := range l.Errors {
		add("Errors", errorGroup(e))
	}
	add("Diagnosis", diagnosis(l.Diagnosis))
	for _, sentence := range l.Diagnosis.Arithmetic {
		add("Diagnosis", sentence)
	}
	return facts
}

func diagnosis(d results.Diagnosis) string {
	return join(" ", d.Cause.Title(), d.Evidence, when(d.Knee, "This is the knee: beyond it, latency rises faster than throughput."))
}

func class(c results.Class) string {
	return when(c.Name != "", "%s (weight %v): ", c.Name, c.Weight) + join(", ",
		c.File, when(c.TitleLines > 0, "%s above its header left out", human.Counted(c.TitleLines, "line")),
		when(c.PromptTokens != "", "%s tokens in", c.PromptTokens),
		when(c.OutputTokens != "", "%s tokens out", c.OutputTokens),
		when(c.PrefixTokens > 0, "%d more in a shared prefix (pool of %d)", c.PrefixTokens, c.Prefixes),
		when(c.Turns != "", "%s turns", c.Turns),
		when(c.ThinkTime > 0, "%s between them", human.Ms(c.ThinkTime.Ms())),
		when(c.BatchSize > 0, "%s a request", human.Counted(c.BatchSize, "input")),
		when(c.NoStream && c.BatchSize == 0, "not streamed"),
		when(c.Images > 0, "%s of %s", human.Counted(c.Images, "image"), c.ImageSize)+when(c.ImageTokens > 0, " at %s each", human.Counted(c.ImageTokens, "token")),
		when(c.Schema != "", "held to a schema"),
		when(c.Tools > 0, "%s", human.Counted(c.Tools, "tool"))+when(c.Tools > 0 && c.ToolTokens > 0, " in %s", human.Counted(c.ToolTokens, "token")),
		when(c.Abandon != "", "users leave: %s", c.Abandon),
		when(c.RowModels, "each row to its own model"),
		join(" ", when(c.API != "", "%s API", c.API), when(c.Model != "", "of %s", c.Model), when(c.URL != "", "at %s", c.URL)))
}

func methodFacts(m *results.Method) []fact {
	if m.Predicted {
		return append(predictionFacts(m), workloadFacts(m)...)
	}
	s := m.Server
	others := slices.DeleteFunc(slices.Clone(m.Replicas), func(url string) bool { return url == m.URL })
	facts := []fact{{"Server", join(", ", strings.Join(append([]string{m.URL}, others...), ", "), m.API+" API", s.Quantization,
		when(s.Slots > 0, "%s", human.Counted(s.Slots, "slot")), when(s.Context > 0, "context %d", s.Context))}}
	return append(append(facts, workloadFacts(m)...), fact{"Method", join(", ", "timed from when each request was due", when(m.IgnoreEOS, "ignore_eos"),
		when(!m.Calibrated, "prompt lengths not calibrated"), fmt.Sprintf("seed %d", m.Seed),
		"loadtest "+cmp.Or(m.Version, "unknown"), startTime(m))})
}

func workloadFacts(m *results.Method) (facts []fact) {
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
	return facts
}
