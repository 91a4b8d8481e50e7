package text

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/model/servermodel"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

// Fit says in plain words what a fit learned, and how its check went. path is where it is saved.
func Fit(w io.Writer, f *results.Fit, path string, style Style) error {
	p := style.newSheet()
	m := f.Method
	about := cmp.Or(human.Line(human.Join(" on ", m.Model, m.Server.Kind)), "the measured server")
	if m.Source != "table" {
		about = report.Subject(&results.Method{Model: m.Model, Server: m.Server, Simulated: m.Simulated})
	}
	p.Text("A model of %s, fitted on %s", about, human.Counted(len(f.Levels), "load"))
	p.Blank()
	p.facts(costFacts(f))
	p.facts(limitFacts(f))
	p.Field("Not seen", unseen(f))

	c := f.Check
	if c != nil && len(c.Measured) > 0 {
		p.Blank()
		if slices.ContainsFunc(f.Levels, func(l results.FitLevel) bool { return l.LeftOut != nil }) {
			p.Text("Checked by leaving out each load in turn. This one is of middling speed: %s.", c.Name)
		} else {
			p.Text("Checked on a load that it had not been fitted on: %s, with about %s tokens in and %s out.",
				c.Name, human.Number(c.PromptTokens), human.Number(c.OutputTokens))
		}
		t := document.Table{Header: []string{"", "predicted", "measured", "off by"}}
		for _, figure := range checkedFigures(c) {
			predicted, measured := c.Predicted[figure], c.Measured[figure]
			if measured > 0 {
				t.Rows = append(t.Rows, []string{
					figure.Name(), figure.Format(predicted), figure.Format(measured),
					fmt.Sprintf("%+.0f%%", 100*(predicted/measured-1)),
				})
			}
		}
		document.Figures(p, t)
	}
	p.Blank()
	for _, warning := range f.Warnings {
		if warning.Code == results.WarningPoorFit { // its line alone does not name the load, and a fit has no page
			p.Field("Poor fit", warning.Message)
		}
	}
	p.Field("Saved", path)
	p.repeat(f.Method.Command)
	if len(judge.Doubts(f)) == 0 {
		p.Command("Next", human.Command([]string{
			"loadtest", "predict", path, "--slo", "ttft<1s@p95", "--target-rate", "100/s",
		}))
	}
	p.answer(f.Answer)
	return p.Print(w)
}

// checkedFigures are the usual ones, and for a latency that lacks its median, all that it has.
func checkedFigures(c *results.FitLevel) (figures []results.Figure) {
	for _, figure := range append(slices.Clone(results.Latencies), results.TokenRate) {
		if slices.Contains(report.ShownFigures, figure) || c.Measured[results.LatencyAt(figure.Metric(), 50)] == 0 {
			figures = append(figures, figure)
		}
	}
	return figures
}

func costFacts(f *results.Fit) []document.Fact {
	m := &f.Model
	seen := func(key string) bool { return !slices.Contains(f.Unseen, key) }
	users, prompt := max(2, f.Seen.Streams), max(1, min(1000, f.Seen.PromptTokens))
	step := func(w servermodel.Work) float64 {
		cost, _ := m.StepCost(w)
		return cost
	}
	busy := step(servermodel.Work{Decoding: users})
	prefill := step(servermodel.Work{PromptTokens: prompt, Positions: float64(prompt*prompt) / 2}) - m.Step
	facts := []document.Fact{
		{Name: "A step", Text: fmt.Sprintf("%s for one user%s", human.Ms(m.Step),
			human.When(m.TokensPerStep > 1, ", and yields %s tokens", human.Number(m.TokensPerStep)))},
		{
			Name: "A user",
			Text: human.When(f.Seen.Streams > 1, "one more adds about %s ms to a step, so that %d make it %s",
				human.Number(max(0, busy-m.Step)/float64(users-1)), users, human.Ms(busy)),
		},
		{Name: "Context", Text: human.When(seen("per_context_token_ms"),
			"each 1,000 tokens that they hold add %s ms", human.Number(1000*m.PerContext))},
		{Name: "A prompt", Text: fmt.Sprintf("%s ms a token, so %s for %s%s",
			human.Number(prefill/float64(prompt)), human.Ms(prefill), human.Count(prompt),
			human.When(m.PrefillFirst, ". Nothing decodes meanwhile"))},
		{Name: "Overhead", Text: fmt.Sprintf("%s before a request reaches the engine, or %s after a quiet spell",
			human.Ms(m.Overhead+m.Intake), human.Ms(m.Overhead+m.Intake+m.IdleOverhead))},
	}
	// The first three are the costs of decoding, and the rest those of a first token.
	const ofDecoding = 3
	unknown := f.Unknown()
	if unknown.TTFT {
		facts = facts[:ofDecoding]
	}
	if unknown.ITL {
		facts = facts[ofDecoding:]
	}
	return facts
}

func limitFacts(f *results.Fit) []document.Fact {
	source := func(l results.Limit) string {
		return map[string]string{
			results.Told: ", as the server tells", results.Measured: ", by its timings", results.Assumed: ", assumed",
		}[l.Basis]
	}
	limit := func(l results.Limit, unit string) string {
		if l.Basis == results.Unreached {
			return fmt.Sprintf("at least %s%s; the limit was not reached", human.Count(l.Value), unit)
		}
		overruled := human.When(l.Told > 0, ", though the server tells %s", human.Count(l.Told))
		return human.Count(l.Value) + unit + source(l) + overruled
	}
	l, cache := f.Limits, "unknown, since no prompt was repeated"
	if l.PrefixCache.Basis != results.Unreached {
		cache = "prefixes are " + human.When(l.PrefixCache.Value == 0, "not ") + "reused" + source(l.PrefixCache)
	}
	whenFull := ". When it is full, the newest request is preempted"
	if f.Model.ReservesReplies {
		whenFull = ". A request waits until its reply fits too"
	}
	return []document.Fact{
		{Name: "Slots", Text: limit(l.Slots, "")}, {Name: "Step budget", Text: limit(l.TokenBudget, " tokens")},
		{Name: "KV cache", Text: limit(l.KVTokens, " tokens") + human.When(f.Model.KVTokens > 0, "%s", whenFull)},
		{Name: "Reuse", Text: cache},
		{Name: "Queue", Text: human.When(l.InFlight.Value > 0,
			"with %s in flight, further requests are turned away", human.Count(l.InFlight.Value))},
	}
}

// unseen lists the things that a user would ask about, and that the fit could not tell.
func unseen(f *results.Fit) string {
	unreached := func(l results.Limit, name string) string {
		return human.When(l.Basis == results.Unreached, "%s", name)
	}
	term := func(key, name string) string { return human.When(slices.Contains(f.Unseen, key), "%s", name) }
	return cmp.Or(human.Join(", ",
		human.When(f.Seen.Streams < 2, "the cost of one more user"),
		term("per_context_token_ms", "the cost of long contexts"),
		term("prefill_token_ms", "the cost of a prompt token"),
		unreached(f.Limits.Slots, "the slots"), unreached(f.Limits.TokenBudget, "the token budget"),
		unreached(f.Limits.KVTokens, "the KV cache's size"), unreached(f.Limits.PrefixCache, "the prefix cache"),
	), "nothing that matters")
}

// FitWarnings writes a fit's warnings, its doubts first.
func FitWarnings(w io.Writer, f *results.Fit, style Style) {
	others := slices.DeleteFunc(slices.Clone(f.Warnings), func(w results.Warning) bool {
		return w.Code == results.WarningPoorFit
	})
	Warnings(w, append(judge.Doubts(f), others...), style)
}
