package judge

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
)

// This file judges a model, and what is drawn from it.

// Doubts lists the reasons not to rely on a model.
func Doubts(f *results.Fit) (doubts []results.Warning) {
	add := func(code results.WarningCode, format string, args ...any) {
		doubts = append(doubts, results.Warningf(code, format, args...))
	}
	faults := f.Faults
	if failuresMatter(faults) {
		add(results.WarningFitFailures,
			"%s of %s failed. That was while the model was fitted, with %s (%s) in the worst load: %s. "+
				"The model never fails a request. Measure your real load.", human.Count(faults.Failed),
			human.Counted(faults.Sent, "request"), human.Percent(faults.Share), faults.Kind, faults.Load)
	}
	if f.Faults.Pause > 0 {
		add(results.WarningFitPauses, "The server stood still for %s. "+
			"That was its longest pause while the model was fitted, and the model never pauses. "+
			"Measure your real load.", human.Ms(f.Faults.Pause))
	}
	for _, w := range f.Warnings {
		if w.Code == results.WarningPoorFit {
			doubts = append(doubts, w)
		}
	}
	if f.Check == nil {
		add(results.WarningUncheckedFit,
			"The model was never checked. That takes three different loads. Fit on three loads or more.")
	}
	return doubts
}

// failuresMatter passes over a lone failure among very many requests, such as a connection that was dropped.
func failuresMatter(f results.Faults) bool {
	const rare = 1000
	return f.Failed > 1 || f.Failed == 1 && f.Sent < rare
}

// doubtClauses complete "the model …".
var doubtClauses = map[results.WarningCode]string{
	results.WarningFitFailures:  "is blind to the errors that the server gave",
	results.WarningFitPauses:    "is blind to the server's pauses",
	results.WarningPoorFit:      "is a poor fit",
	results.WarningUncheckedFit: "was never checked",
}

// doubtsAmong words the warnings that are doubts about a model; empty if none is.
func doubtsAmong(warnings []results.Warning) string {
	var clauses []string
	for _, w := range warnings {
		clause := doubtClauses[w.Code]
		if clause != "" && !slices.Contains(clauses, clause) {
			clauses = append(clauses, clause)
		}
	}
	if clauses == nil {
		return ""
	}
	return "the model " + strings.Join(clauses, " and ")
}

// addDoubts puts any doubts into the headline of an answer that was drawn from a model, and leaves it undecided.
func addDoubts(a *results.Answer, warnings []results.Warning) {
	doubts := doubtsAmong(warnings)
	if doubts == "" {
		return
	}
	a.Outcome = results.Undecided
	a.Headline = results.Line{
		Label: labels[results.Undecided], Text: doubts + ", so do not rely on this: " + a.Headline.Text,
	}
	a.Lines = slices.DeleteFunc(a.Lines, func(l results.Line) bool { return l.Label == "Sure?" })
	a.Add("Sure?", "no: measure this load, or fit again")
}

// Fit says how far a model can be relied on.
// Only a poor one fails: the other doubts are for its predictions to answer for.
func Fit(f *results.Fit) *results.Answer {
	doubts := doubtsAmong(Doubts(f))
	switch {
	case f.Poor():
		return newAnswer(results.Undecided, "POOR FIT", doubts+", and its predictions are not to be trusted (poor_fit)")
	case f.Check == nil:
		a := newAnswer(results.Passed, "NOT CHECKED", doubts+", so every prediction from it is undecided")
		a.Add("Next", "fit it on three different loads or more")
		return a
	case doubts != "":
		a := newAnswer(results.Passed, "PARTIAL FIT", doubts+", so every prediction from it is undecided")
		a.Add("Otherwise", usualErrors(f))
		return a
	}
	const good = 0.15
	rough := func(figure results.Figure) bool { return math.Expm1(f.Errors[figure]) > good }
	if !slices.ContainsFunc(statedFigures(f), rough) {
		return newAnswer(results.Passed, "GOOD FIT", usualErrors(f))
	}
	a := newAnswer(results.Passed, "ROUGH FIT", usualErrors(f))
	a.Add("Why", "a server whose speed comes and goes does that; a longer --budget may narrow the ranges")
	return a
}

// statedFigures are those whose errors sum a fit up: one for TTFT and one for the decoding, of those it was given.
func statedFigures(f *results.Fit) (stated []results.Figure) {
	of := func(metric slo.Metric) (figures []results.Figure) {
		for _, percentile := range []float64{50, results.Mean, 90, 95, 99} {
			figures = append(figures, results.LatencyAt(metric, percentile))
		}
		return figures
	}
	decoding := slices.Concat(of(slo.ITL), of(slo.E2E), []results.Figure{results.TokenRate, results.RequestRate})
	for _, choices := range [][]results.Figure{of(slo.TTFT), decoding} {
		i := slices.IndexFunc(choices, func(figure results.Figure) bool {
			_, measured := f.Errors[figure]
			return measured
		})
		if i >= 0 {
			stated = append(stated, choices[i])
		}
	}
	return stated
}

func usualErrors(f *results.Fit) string {
	var parts []string
	for _, figure := range statedFigures(f) {
		name := strings.TrimSuffix(figure.Name(), " p50")
		parts = append(parts, fmt.Sprintf("%.0f%% of the %s", math.Ceil(100*math.Expm1(f.Errors[figure])), name))
	}
	text := "it is usually within " + strings.Join(parts, " and ") + " that " + human.When(len(parts) == 1, "was") +
		human.When(len(parts) != 1, "were") + " measured"
	if lacking := NotMeasured(f); lacking != "" {
		text += ". It was given " + lacking + ", and predicts none"
	}
	return text
}

// NotMeasured names the latencies that a fit cannot tell, as in "no ITL or E2E"; empty if there are none.
func NotMeasured(f *results.Fit) string {
	unknown := f.Unknown()
	names := human.Join(" or ",
		human.When(unknown.TTFT, "TTFT"), human.When(unknown.ITL, "ITL"), human.When(unknown.E2E, "E2E"))
	return human.When(names != "", "no %s", names)
}

// predictionCertainty names what makes a prediction from a sound model less sure.
func predictionCertainty(run *results.Run) string {
	for _, l := range run.Levels {
		for _, o := range run.Method.SLOs {
			r, ok := l.Ranges[results.LatencyAt(o.Metric, 100*o.Target)]
			if ok && r[0] < o.Limit.Ms() && o.Limit.Ms() < r[1] {
				return fmt.Sprintf("no: at %s, %s could go either way, since its range is %s to %s",
					l.Load, o, human.Ms(r[0]), human.Ms(r[1]))
			}
		}
	}
	if slices.ContainsFunc(run.Levels, func(l *results.Level) bool { return l.Extrapolated != "" }) {
		return "no: this load goes beyond what the fit saw"
	}
	return "it comes from a model that passed its check, and no request was sent"
}

// Objection says why a search may not give a model's capacity, which lies in that range; empty if it may.
func Objection(run *results.Run, likely results.Range, doubts []results.Warning) string {
	// A model that is merely unchecked still gives an estimate, which then says so.
	unchecked := func(w results.Warning) bool { return w.Code == results.WarningUncheckedFit }
	unsound := doubtsAmong(slices.DeleteFunc(slices.Clone(doubts), unchecked))
	if unsound != "" {
		return unsound
	}
	const nearLimit = 1.15 // so near a capacity, a trial misses by chance now and then
	held := false
	for _, t := range trials(run) {
		outcome := Level(run, t.Level).Outcome
		held = held || outcome == results.Passed
		switch {
		case PauseMatters(&run.Method, t.Level):
			return "the model " + doubtClauses[results.WarningFitPauses]
		case t.BadReplies():
			return "replies went bad at " + t.Load.String() + ", which the model knows nothing of"
		case t.load == 0:
		case t.missed() && t.load < likely[0], t.missedSoFar(run) && t.load < likely[0]/nearLimit:
			return "the model expected a pass at " + t.Load.String() + ", and the trial missed"
		case t.verdict == results.TrialMet && t.load > likely[1]:
			return "the model expected a miss at " + t.Load.String() + ", and the trial passed"
		}
	}
	if !held {
		return "no trial met every SLO"
	}
	return ""
}
