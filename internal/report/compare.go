package report

import (
	"fmt"
	"io"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

func comparison(r *results.Comparison) (heading string, loads []string, tables []Table, conclusion string) {
	for _, c := range r.Changes {
		for c.Level >= len(tables) {
			loads, tables = append(loads, c.Load), append(tables, Table{Header: []string{"", "base", "new", "ratio", "likely range", "verdict"}})
		}
		format := map[results.Unit]func(*float64) string{
			results.Milliseconds: ms, results.PerSecond: number, results.Share: func(p *float64) string { return or(p, human.Percent) },
		}[c.Unit]
		verdict := c.Verdict
		if verdict == results.Worse {
			verdict = "WORSE"
		}
		t := &tables[c.Level]
		t.Rows = append(t.Rows, []string{c.Name, format(c.Base), format(c.New), or(c.Ratio, ratio), likelyRange(c), verdict})
	}
	conclusion = "NO REGRESSION SHOWN"
	if r.Count(results.Worse) > 0 {
		conclusion = "REGRESSION"
	}
	return fmt.Sprintf("%s against %s", r.New, r.Base), loads, tables, fmt.Sprintf(
		"%s: %d worse, %d better, %d the same and %d undecided, at a threshold of %s.%s", conclusion,
		r.Count(results.Worse), r.Count(results.Better), r.Count(results.Same), r.Count(results.Unclear), human.Percent(r.Threshold),
		when(r.Count(results.Unclear) > 0, " Longer runs decide more."))
}

func ratio(v float64) string { return fmt.Sprintf("%.2f", v) }

// likelyRange words a ratio's interval, which a small sample leaves open at one end or both.
func likelyRange(c results.Change) string {
	hasLow, hasHigh := c.Low != nil && *c.Low >= 0.005, c.High != nil
	switch {
	case hasLow && hasHigh:
		return ratio(*c.Low) + " to " + ratio(*c.High)
	case hasLow:
		return "at least " + ratio(*c.Low)
	case hasHigh:
		return "at most " + ratio(*c.High)
	}
	return "too few to tell"
}

// Compare writes a comparison.
func Compare(w io.Writer, r *results.Comparison, markdown bool) error {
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
