package report

import (
	"io"

	"github.com/loadtest/loadtest/internal/results"
)

// Probe writes a column for each condition, and leaves out the rows that the server gave nothing for.
func Probe(w io.Writer, r *results.Probe) error {
	t := Table{Header: []string{"Median"}}
	for _, c := range r.Conditions {
		t.Header = append(t.Header, c.Name)
	}
	type of = func(results.Condition) *float64
	for _, row := range []struct {
		name   string
		value  of
		format func(*float64) string
	}{
		{"Prompt tokens", func(c results.Condition) *float64 { return c.PromptTokens }, number},
		{"Of those, cached", func(c results.Condition) *float64 { return c.CachedTokens }, number},
		{"TTFT", func(c results.Condition) *float64 { return c.TTFT.P50 }, ms},
		{"Server's load", func(c results.Condition) *float64 { return c.Server.Load }, ms},
		{"Server's prefill", func(c results.Condition) *float64 { return c.Server.Prefill }, ms},
		{"First to last token", func(c results.Condition) *float64 { return c.Decode }, ms},
		{"Server's decode", func(c results.Condition) *float64 { return c.Server.Decode }, ms},
		{"Network and client", func(c results.Condition) *float64 { return c.Overhead }, ms},
		{"ITL", func(c results.Condition) *float64 { return c.ITL.P50 }, ms},
		{"Decode tok/s", func(c results.Condition) *float64 { return c.DecodeTPS.P50 }, number},
		{"Prefill tok/s", func(c results.Condition) *float64 { return c.PrefillTPS }, number},
	} {
		cells, some := []string{row.name}, false
		for _, c := range r.Conditions {
			cells, some = append(cells, row.format(row.value(c))), some || row.value(c) != nil
		}
		if some {
			t.Rows = append(t.Rows, cells)
		}
	}
	var p Page
	p.Text("%s", title(&results.Run{Label: "probe", Method: r.Method}))
	figures(&p, t)
	for _, warning := range r.Warnings {
		p.Field("Warning", warning.Message)
	}
	facts(&p, methodFacts(&r.Method))
	p.Command("Repeat", r.Method.Command)
	return p.Print(w)
}
