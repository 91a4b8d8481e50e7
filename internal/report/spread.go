package report

import (
	"cmp"
	"io"
	"slices"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Spread shows how the runs of one --repeat differ. For any other runs it writes nothing.
func Spread(w io.Writer, runs []*results.Run, markdown bool) error {
	first := runs[0]
	if len(runs) < 2 || slices.ContainsFunc(runs, func(r *results.Run) bool {
		return r.Method.Repetition == 0 || r.Method.Command != first.Method.Command
	}) {
		return nil
	}
	d := newDocument(markdown)
	d.Heading(first.Label + ": " + human.Counted(len(runs), "run") + " side by side")
	if first.Capacity != nil {
		t := spreadTable()
		t.addSpread("Capacity, requests/s", runs, number, func(r *results.Run) *float64 { return cmp.Or(r.Capacity, new(results.Capacity)).RequestRate })
		figures(d, t)
	}
	for i := 0; first.Capacity == nil && i < len(first.Levels); i++ {
		d.Blank()
		d.Text("%s", first.Levels[i].Load)
		d.Table(levelSpread(runs, i))
	}
	if a := judge.Repeats(runs); a != nil {
		d.Answer(a)
	}
	if _, err := io.WriteString(w, "\n"); err != nil {
		return err
	}
	return d.Print(w)
}

func spreadTable() Table { return Table{Header: []string{"", "median", "lowest", "highest"}} }

func levelSpread(runs []*results.Run, level int) Table {
	t := spreadTable()
	add := func(name string, format func(*float64) string, of func(*results.Level) *float64) {
		t.addSpread(name, runs, format, func(r *results.Run) *float64 {
			if level >= len(r.Levels) {
				return nil
			}
			return of(r.Levels[level])
		})
	}
	add("TTFT p50", ms, func(l *results.Level) *float64 { return l.TTFT.P50 })
	add("TTFT p95", ms, func(l *results.Level) *float64 { return l.TTFT.P95 })
	add("ITL p50", ms, func(l *results.Level) *float64 { return l.ITL.P50 })
	add("ITL p95", ms, func(l *results.Level) *float64 { return l.ITL.P95 })
	add("E2E p95", ms, func(l *results.Level) *float64 { return l.E2E.P95 })
	add(workUnit(runs[0].Levels), number, func(l *results.Level) *float64 { return l.Throughput.Work() })
	return t
}

func (t *Table) addSpread(name string, runs []*results.Run, format func(*float64) string, of func(*results.Run) *float64) {
	var values []float64
	for _, run := range runs {
		if v := of(run); v != nil {
			values = append(values, *v)
		}
	}
	if n := len(values); n > 0 {
		slices.Sort(values)
		median := (values[(n-1)/2] + values[n/2]) / 2
		t.Rows = append(t.Rows, []string{name, format(&median), format(&values[0]), format(&values[n-1])})
	}
}
