package report

import (
	"slices"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Table is rows of cells under a header.
type Table struct {
	Header []string
	Rows   [][]string
	// Groups, if set, has a title for the column at which each group of percentiles starts.
	Groups map[int]string
	// Text is the number of leading columns that hold text, and align left. The first always does.
	Text int
	// starred says that some percentile is no more than the slowest sample.
	starred bool
}

// groupSize is the columns in a group: p50, p95 and p99.
const groupSize = 3

// IsText reports whether a column aligns left.
func (t Table) IsText(column int) bool { return column < max(1, t.Text) }

// Span is a title over some columns. It is empty over a column that is in no group.
type Span struct {
	Title   string
	Columns int
}

// Spans covers all the columns, from the left. It is nil for a table without groups.
func (t Table) Spans() (spans []Span) {
	for column := 0; t.Groups != nil && column < len(t.Header); {
		span := Span{Columns: 1}
		if title := t.Groups[column]; title != "" {
			span = Span{title, groupSize}
		}
		spans = append(spans, span)
		column += span.Columns
	}
	return spans
}

// percentiles gives the cells of p50, p95 and p99.
func (t *Table) percentiles(s stats.Summary, format func(*float64) string) []string {
	return []string{format(s.P50), t.tail(s, s.P95, 20, format), t.tail(s, s.P99, 100, format)}
}

// tail stars a percentile that has fewer samples than it needs.
func (t *Table) tail(s stats.Summary, p *float64, needs int, format func(*float64) string) string {
	if p == nil || s.Count >= needs {
		return format(p)
	}
	t.starred = true
	return format(p) + "*"
}

// footnote explains the stars, if the tables have any.
func footnote(tables []Table) string {
	return when(slices.ContainsFunc(tables, func(t Table) bool { return t.starred }), "* too few samples: this is only the slowest one")
}
