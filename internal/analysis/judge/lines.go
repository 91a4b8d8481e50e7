package judge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file words the lines under a run's headline.

// arrivalRate names a rate of arrivals. If those are conversations, it gives their requests too.
func arrivalRate(m *results.Method, rate float64) string {
	if m.Conversation == nil {
		return human.Number(rate) + " requests a second"
	}
	return fmt.Sprintf("%s %ss (%s requests) a second",
		human.Number(rate), m.Conversation.Noun(), human.Number(rate*m.Conversation.Turns))
}

// speed gives the few figures that most people look for first.
func speed(l *results.Level) string {
	var parts []string
	add := func(format string, figure *float64, write func(float64) string) {
		if figure != nil {
			parts = append(parts, fmt.Sprintf(format, write(*figure)))
		}
	}
	add(l.FirstOutput()+" p50 %s", l.TTFT.P50, human.Ms)
	add("ITL p50 %s", l.ITL.P50, human.Ms)
	if l.TTFT.Count == 0 {
		add("E2E p50 %s", l.E2E.P50, human.Ms)
	}
	if l.RTF != nil {
		add("RTF p50 %s", l.RTF.P50, human.Number)
	}
	add("%s "+string(l.Throughput.WorkUnit())+" a second", l.Throughput.Work(), human.Number)
	return strings.Join(append(parts, at(l.Load)), ", ")
}

// metLoads says where several loads, the lightest first, begin to miss.
func metLoads(m *results.Method, levels []judgedLevel) string {
	first, last := levels[0].Load, levels[len(levels)-1].Load
	if first.Same(last) {
		return ""
	}
	if first.Replicas > 0 {
		return metFleets(levels)
	}
	number := func(l judgedLevel) string { return human.Number(l.Load.Amount()) }
	withUnit := func(l judgedLevel) string { return arrivalRate(m, l.Load.Amount()) }
	if first.Amount() == last.Amount() { // only the cap differs
		number = func(l judgedLevel) string { return human.Count(users(l.Load)) }
		withUnit = func(l judgedLevel) string { return "a cap of " + number(l) }
	} else if first.Rate == nil {
		withUnit = func(l judgedLevel) string { return l.Load.AmountName() }
	}

	met := slices.IndexFunc(levels, func(l judgedLevel) bool { return l.Outcome != results.Passed })
	if met < 0 {
		return "up to " + withUnit(levels[len(levels)-1]) + ", the most that was tried"
	}
	// The rest are told in runs of one outcome, as in "missed from 16" or "undecided at 12; missed from 16".
	words := map[results.Outcome]string{
		results.Passed: "met again", results.Undecided: "undecided",
		results.Missed: "missed", results.Unmeasured: "not measured",
	}
	parts, name := []string{"at no load"}, withUnit
	if met > 0 {
		parts, name = []string{"up to " + withUnit(levels[met-1])}, number
	} else if slices.ContainsFunc(levels, func(l judgedLevel) bool { return l.Outcome == results.Passed }) {
		parts = []string{"not at the lightest load"}
	}
	for i := met; i < len(levels); i++ {
		if i == met || levels[i].Outcome != levels[i-1].Outcome {
			parts = append(parts, words[levels[i].Outcome]+" from "+name(levels[i]))
		}
	}
	return strings.Join(parts, "; ")
}

// metFleets sorts the levels of a list of --replicas by how they did.
func metFleets(levels []judgedLevel) string {
	names := map[results.Outcome][]string{}
	for _, l := range slices.Backward(levels) {
		name := human.Counted(l.Load.Replicas, "replica")
		if levels[0].Load.Amount() != levels[len(levels)-1].Load.Amount() {
			name = l.Load.String()
		}
		names[l.Outcome] = append(names[l.Outcome], name)
	}
	with := func(word string, outcome results.Outcome) string {
		return human.When(names[outcome] != nil, "%s %s", word, strings.Join(names[outcome], ", "))
	}
	return human.Join("; ", cmp.Or(with("with", results.Passed), "with none"),
		with("undecided with", results.Undecided), with("missed with", results.Missed),
		with("not measured with", results.Unmeasured))
}

// metStages sorts a level's stages by how they did.
func metStages(l *results.Level, checks []Check) string {
	const (
		met, undecided, missed = "in", "undecided in", "missed in"
		tooFew, unjudged, idle = "too few requests to tell in", "not judged in", "no request was sent in"
	)
	stages := map[string][]string{}
	for i, stage := range l.Stages {
		own := slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return c.stage != i+1 })
		some := func(is func(Check) bool) bool { return slices.ContainsFunc(own, is) }
		word := met
		switch {
		case stage.Requests.Sent+stage.Requests.Unsent == 0:
			word = idle
		case some(func(c Check) bool { return c.Outcome == results.Missed }):
			word = missed
		case some(func(c Check) bool { return c.Outcome != results.Passed }):
			word = undecided
		case some(func(c Check) bool { return c.tooFew }) || len(own) > 0 && stage.Requests.Sent < fewestInStage:
			word = tooFew
		case !some(func(c Check) bool { return c.Met != nil }):
			word = unjudged
		}
		stages[word] = append(stages[word], strconv.Quote(stage.Name))
	}
	var parts []string
	if len(stages) > 0 && stages[met] == nil {
		parts = []string{"in no stage"}
	}
	for _, word := range []string{met, missed, undecided, tooFew, unjudged, idle} {
		if stages[word] != nil {
			parts = append(parts, word+" "+listed(stages[word], ", "))
		}
	}
	return strings.Join(parts, "; ")
}

// shortfall gives the counts behind the first objective of the user's that was missed.
func shortfall(checks []Check) string {
	checks = byWeight(checks)
	i := slices.IndexFunc(checks, func(c Check) bool { return c.Outcome == results.Missed && !c.IsAssumed })
	if i < 0 {
		return ""
	}
	c := checks[i]
	return fmt.Sprintf("%s, where %s allows %s", c.missedShare(), c.Objective, human.Percent(1-c.objective.Target))
}

func (c *Check) missedShare() string {
	fate, noun := "missed", "request"
	switch c.objective.Metric {
	case slo.Errors:
		fate = "failed"
	case slo.Wrong:
		fate, noun = "got the wrong answer", "question"
	case slo.Task:
		noun = "task"
	}
	share := human.Percent(float64(c.misses()) / float64(max(1, c.Judged)))
	return fmt.Sprintf("%s of %s %s", share, human.Counted(c.Judged, noun), fate)
}

// cause is the diagnosis in one sentence; empty if it found nothing.
func cause(l *results.Level) string {
	d := l.Diagnosis
	evidence, _, _ := strings.Cut(d.Evidence, ". ")
	evidence = strings.TrimSuffix(evidence, ".")
	first, size := utf8.DecodeRuneInString(evidence)
	if size > 0 {
		evidence = string(unicode.ToLower(first)) + evidence[size:]
	}
	unnamed := d.Cause == results.CauseNone || d.Cause == results.CauseUnknown || d.Cause == ""
	// A pause leaves a queue behind it, and is then the cause of that.
	leftQueue := d.Cause == results.CauseQueueing && l.TTFT.P95 != nil && 2*d.Pause > *l.TTFT.P95
	switch {
	case d.Pause > 0 && (unnamed || leftQueue):
		return "pauses: some requests stood still for up to " + human.Ms(d.Pause)
	case unnamed:
		return ""
	case d.Cause == results.CauseQueueing && d.Slots != nil && *d.Slots == 1:
		evidence += "; there is one slot"
	case d.Cause == results.CauseQueueing && d.Slots != nil:
		evidence += "; there are about " + human.Counted(*d.Slots, "slot")
	}
	return strings.ReplaceAll(string(d.Cause), "_", " ") + ": " + evidence
}

// whyMissed goes by the requests that missed. The diagnosis is of the whole level, whose other stages may differ.
func whyMissed(l *results.Level, checks []Check) string {
	checks = byWeight(checks)
	i := slices.IndexFunc(checks, func(c Check) bool { return c.Outcome == results.Missed })
	if i < 0 || l.BadReplies() {
		return cause(l)
	}
	group := checks[i].group(l)
	switch {
	case checks[i].objective.Metric == slo.Wrong:
		return "the load was not shown to be the cause, so it may be the model itself"
	case checks[i].objective.Metric == slo.Errors && len(group.Errors) > 0 && l.Diagnosis.Cause != results.CauseStalls:
		commonest := group.Errors[0]
		return fmt.Sprintf("most failed as %s: %s", commonest.Kind, human.Cut(commonest.Example, 100))
	case l.Diagnosis.Cause == results.CauseErrors && group.Requests.Failed == 0:
		return ""
	case checks[i].stage > 0 && pausedElsewhere(l, checks[i].stage):
		if l.Diagnosis.Cause == results.CauseStalls {
			return ""
		}
		unpaused := *l
		unpaused.Diagnosis.Pause = 0
		return cause(&unpaused)
	}
	return cause(l)
}

// pausedElsewhere reports whether the level had stalls, and none reached into the stage, which counts from 1.
func pausedElsewhere(l *results.Level, stage int) (paused bool) {
	if stage > len(l.Load.Stages) {
		return false
	}
	from, to := l.Start, l.Start
	for _, s := range l.Load.Stages[:stage] {
		from, to = to, to+s.Duration
	}
	for _, i := range l.Incidents {
		if i.Kind != results.IncidentStall {
			continue
		}
		if i.From < to && !i.IsOverBy(from) {
			return false
		}
		paused = true
	}
	return paused
}

// group is the figures of the check's stage, or of the level.
func (c *Check) group(l *results.Level) *results.Group {
	if c.stage > 0 {
		return &l.Stages[c.stage-1].Group
	}
	return &l.Group
}

// whyUnjudged says what kept requests from being judged, and the remedy; empty if none was.
func whyUnjudged(l *results.Level, checks []Check) string {
	switch {
	case !slices.ContainsFunc(checks, func(c Check) bool { return c.Outcome == results.Undecided && c.Met == nil }):
		return ""
	case l.RTF != nil && l.Throughput.Audio == nil:
		return "the length of some sounds is not known; use WAV, or limit e2e or first-audio instead"
	case l.Requests.CutByLimit > 0:
		return "the token limit ended replies before their JSON did; raise --output-tokens"
	case l.Warned(results.WarningBuffered):
		return "replies arrived all at once, so their ITL is unknown; turn off buffering on the way, or limit e2e"
	case l.Requests.Cancelled > 0:
		return "requests were cancelled at the end; raise --grace"
	case l.Warned(results.WarningClientLimited) && !l.Warned(results.WarningNoITL):
		return "the client read some replies too late to know their ITL; give loadtest more CPU"
	}
	return "the server kept tokens back, so their ITL is unknown; limit ttft and e2e instead"
}

func duration(seconds float64) string {
	const minutesFrom = 100
	if seconds >= minutesFrom {
		return fmt.Sprintf("%.0f minutes", seconds/60)
	}
	return human.Ms(1000 * seconds)
}

// evidence counts the requests and the time of some levels.
func evidence(levels ...*results.Level) string {
	var requests int
	var seconds float64
	for _, l := range levels {
		requests += l.Requests.Sent
		seconds += l.Duration
	}
	return human.Counted(requests, "request") + " in " + duration(seconds)
}

// brevity says how short a time a pass rests on; empty if it lasted the least time.
func brevity(m *results.Method, levels ...*results.Level) string {
	const lasted = 0.9 // a level's duration leaves out the wait for its first arrival
	shortest := math.Inf(1)
	for _, l := range levels {
		seconds := l.Duration
		if l.Load.Mode == results.Open && l.E2E.Min != nil { // the wait for the last replies is no load
			seconds -= *l.E2E.Min / 1000
		}
		shortest = min(shortest, seconds)
	}
	if shortest >= lasted*m.LeastTime().Seconds() {
		return ""
	}
	return "it rests on only " + duration(shortest) + " of load, and says nothing of what happens more rarely than that"
}

// certainty says whether chance could undo a pass or a miss at these levels.
func certainty(run *results.Run, outcome results.Outcome, levels ...*results.Level) string {
	var open []Check
	proved, basis := false, evidence(levels...)
	for _, l := range levels {
		for _, c := range Checks(run, l) {
			// A stage's own small sample does not unsettle a pass of the whole.
			if c.Outcome != outcome ||
				outcome == results.Passed && (c.IsAssumed || c.Stage != "" && l.Verdicts() != nil) {
				continue
			}
			if outcome == results.Missed && c.stage > 0 && !proved && (c.Conclusive || open == nil) {
				basis = human.Counted(c.Judged, "request") + " " + c.place(l)
			}
			proved = proved || c.Conclusive
			if !c.Conclusive {
				open = append(open, c)
			}
		}
	}
	switch {
	case outcome == results.Passed && brevity(&run.Method, levels...) != "":
		return "no: " + brevity(&run.Method, levels...)
	case open == nil || outcome == results.Missed && proved:
		return "yes, on " + basis
	case open[0].Needed != nil:
		return fmt.Sprintf("no: on %s, chance could undo it; about %s would tell", basis, human.Count(*open[0].Needed))
	}
	return fmt.Sprintf("no: on %s, it is too close to call", basis)
}
