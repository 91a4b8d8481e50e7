package document

import (
	"slices"

	"github.com/loadtest/loadtest/internal/base/human"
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
	Starred bool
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
		title := t.Groups[column]
		if title != "" {
			span = Span{title, groupSize}
		}
		spans = append(spans, span)
		column += span.Columns
	}
	return spans
}

// Footnote explains the stars, if the tables have any.
func Footnote(tables []Table) string {
	return human.When(slices.ContainsFunc(tables, func(t Table) bool { return t.Starred }),
		"* too few samples: this is only the slowest one")
}

func WithoutEmptyColumns(t Table) Table {
	for i := len(t.Header) - 1; i > 0; i-- {
		if !slices.ContainsFunc(t.Rows, func(row []string) bool { return row[i] != human.Missing }) {
			t.Header = slices.Delete(t.Header, i, i+1)
			for j, row := range t.Rows {
				t.Rows[j] = slices.Delete(row, i, i+1)
			}
		}
	}
	return t
}
