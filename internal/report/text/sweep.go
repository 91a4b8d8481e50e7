package text

import (
	"io"
	"slices"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

// Sweep writes the ranking, what went wrong, the winner's command, and last the answer. dir is where it is saved.
func Sweep(w io.Writer, s *results.Sweep, runs []*results.Run, dir string, style Style) error {
	d := style.newSheet()
	simulated := slices.ContainsFunc(runs, func(r *results.Run) bool { return r.Method.Simulated })
	d.Heading(report.SweepTitle(s) + human.When(simulated, " (SIMULATED, not a real server)"))
	if len(s.Variants) > 0 {
		ranking := report.BriefRanking(s)
		document.Figures(d, ranking)
		d.Field("Note", report.RankingNote(ranking))
	}
	if s.Effects != nil {
		d.Table(report.EffectsTable(s))
		d.Blank()
		d.detail("Note", report.EffectsNote(s)+" The page lists every variant that was tried.")
	}
	d.Field("Note", human.When(slices.ContainsFunc(s.Variants, func(v results.Variant) bool { return v.Predicted }),
		"~ marks a predicted capacity. Raise --budget to measure it."))
	for _, warning := range sweepWarnings(runs) {
		d.detail("Warnings", warning.Subject())
	}
	for _, failure := range report.Failures(s) {
		d.Blank()
		d.Field("Failed", failure.String())
		for _, line := range failure[0].LogTail {
			d.Field("Its log", line)
		}
		d.Field("All of it", failure[0].Log)
	}
	d.Blank()
	d.saved(dir, store.PageFile)
	d.Command("Start it", report.WinnersCommand(s))
	d.answer(s.Answer)
	return d.Print(w)
}

// SweepWarnings writes a line for each kind, in the words of the first variant that had it.
func SweepWarnings(w io.Writer, runs []*results.Run, style Style) {
	for _, warning := range sweepWarnings(runs) {
		style.warn(w, warning)
	}
}

// sweepWarnings are placed by their variants.
func sweepWarnings(runs []*results.Run) (kinds []report.PlacedWarning) {
	variants := map[results.WarningCode][]string{}
	for _, run := range runs {
		for _, warning := range report.Warnings(run) {
			if variants[warning.Code] == nil {
				kinds = append(kinds, warning)
			}
			if !slices.Contains(variants[warning.Code], run.Label) {
				variants[warning.Code] = append(variants[warning.Code], run.Label)
			}
		}
	}
	for i, warning := range kinds {
		names := variants[warning.Code]
		kinds[i].Where = " in " + names[0] + human.When(len(names) > 1, " and %d more", len(names)-1)
	}
	return kinds
}
