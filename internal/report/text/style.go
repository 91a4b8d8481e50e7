package text

import (
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

// This file has what all the reports share.

// Style is how a report is written. A plain one has the table, the answer and what needs attention.
type Style struct {
	// Markdown is read far from its page, and so has the details too.
	Markdown bool
	// Verbose adds the details, and gives each warning whole.
	Verbose bool
}

// sheet is a report that is being written.
type sheet struct {
	document.Document
	hasDetails bool
}

func (s Style) newSheet() sheet { return sheet{document.New(s.Markdown), s.Verbose || s.Markdown} }

// wanted leaves out the details, unless they were asked for.
func (d sheet) wanted(facts []document.Fact) []document.Fact {
	return slices.DeleteFunc(slices.Clone(facts), func(f document.Fact) bool { return f.Detail && !d.hasDetails })
}

func (d sheet) facts(facts []document.Fact) { document.Facts(d, d.wanted(facts)) }

func (d sheet) detail(name, text string) { d.Field(name, human.When(d.hasDetails, "%s", text)) }

func (d sheet) repeat(command string) { d.Command("Repeat", human.When(d.hasDetails, "%s", command)) }

// saved names the folder, if there is one, and its page, if it has that.
func (d sheet) saved(dir, page string) {
	d.Field("Saved", dir)
	if _, err := os.Stat(filepath.Join(dir, page)); err == nil && dir != "" {
		d.Field("Charts", filepath.Join(dir, page))
	}
}

func (d sheet) answer(a *results.Answer) {
	var lines []document.Fact
	for _, line := range a.All() {
		lines = append(lines, document.Fact{Name: line.Label, Text: line.Text})
	}
	d.Answer(lines)
}

// Warnings writes a line for each.
func Warnings(w io.Writer, warnings []results.Warning, style Style) {
	for _, warning := range warnings {
		style.warn(w, report.PlacedWarning{Warning: warning})
	}
}

func (s Style) warn(w io.Writer, warning report.PlacedWarning) {
	document.Warn(w, warning.Subject(), warning.Message, s.Verbose)
}
