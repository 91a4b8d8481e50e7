package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/compare"
	"github.com/loadtest/loadtest/internal/base/human"
)

var metricNames = strings.NewReplacer(
	"ttft_ms.", "TTFT ", "itl_ms.", "ITL ", "e2e_ms.", "E2E ", "throughput.output_tokens_per_s", "Tokens/s", "error_share", "Errors",
	"attainment(", "", ")", "")

func comparison(r *compare.Report) (heading string, loads []string, tables []Table, conclusion string) {
	for _, c := range r.Changes {
		for c.Level >= len(tables) {
			loads, tables = append(loads, c.Load), append(tables, Table{Header: []string{"", "base", "new", "ratio", "interval", "verdict"}})
		}
		format := func(p *float64) string { return or(p, human.Percent) }
		if strings.Contains(c.Metric, "_ms.") {
			format = ms
		} else if strings.HasPrefix(c.Metric, "throughput") {
			format = number
		}
		ratio := func(v float64) string { return fmt.Sprintf("%.2f", v) }
		t := &tables[c.Level]
		t.Rows = append(t.Rows, []string{
			metricNames.Replace(c.Metric), format(c.Base), format(c.New), or(c.Ratio, ratio),
			or(c.Low, ratio) + " to " + strings.Replace(or(c.High, ratio), missing, "any", 1), strings.Replace(c.Verdict, compare.Worse, "WORSE", 1),
		})
	}
	conclusion = "NO REGRESSION SHOWN"
	if r.Count(compare.Worse) > 0 {
		conclusion = "REGRESSION"
	}
	return fmt.Sprintf("%s against %s", r.New, r.Base), loads, tables, fmt.Sprintf(
		"%s: %d worse, %d better, %d the same and %d undecided, at a threshold of %s.%s", conclusion,
		r.Count(compare.Worse), r.Count(compare.Better), r.Count(compare.Same), r.Count(compare.Undecided), human.Percent(r.Threshold),
		when(r.Count(compare.Undecided) > 0, " Longer runs decide more."))
}

// Compare writes a comparison.
func Compare(w io.Writer, r *compare.Report, markdown bool) error {
	heading, loads, tables, conclusion := comparison(r)
	d := newDocument(markdown)
	d.Heading(heading)
	for i, t := range tables {
		d.Blank()
		d.Text("%s", loads[i])
		d.Table(t)
	}
	d.Blank()
	for _, note := range r.Notes {
		d.Field("Note", note)
	}
	d.Blank()
	d.Text("%s", conclusion)
	return d.Print(w)
}
