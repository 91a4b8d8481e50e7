package text

import (
	"io"
	"path/filepath"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

// Plan writes the choices, what they rest on, and last the answer. dir is where it is saved, if it is.
func Plan(w io.Writer, p *results.Plan, dir string, markdown bool) error {
	d := document.New(markdown)
	d.Heading(report.PlanTitle(p))
	document.Figures(d, report.ChoiceTable(p)...)
	document.Facts(d, report.PlanFacts(p))
	d.Field("Saved", dir)
	d.Field("Charts", human.When(dir != "", "%s", filepath.Join(dir, store.PageFile)))
	d.Command("Repeat", p.Method.Command)
	answer(d, p.Answer)
	return d.Print(w)
}
