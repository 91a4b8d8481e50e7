package text

import (
	"fmt"
	"io"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Selftest writes the instrument's error at each load.
func Selftest(w io.Writer, r *results.Selftest) error {
	var p document.Terminal
	p.Text("Our figures minus a reference server's own record, with a TTFT of %v and 128 tokens %v apart.",
		r.Setup.TTFT, r.Setup.Gap)
	p.Blank()
	signed := func(v float64) string { return fmt.Sprintf("%+.2f ms", v) }
	t := document.Table{Header: []string{"Rate", "Streams", "TTFT p50", "TTFT p99", "ITL", "Send lag p99", "Trust"}}
	for _, s := range r.Steps {
		t.Rows = append(t.Rows, []string{
			human.Number(s.Rate) + "/s", human.Count(s.Streams),
			human.Maybe(s.TTFT50, signed), human.Maybe(s.TTFT99, signed),
			human.Maybe(s.ITL, func(v float64) string { return fmt.Sprintf("%+.2f%%", 100*v) }),
			human.MaybeMs(s.SendLag),
			map[bool]string{true: "yes", false: "no"}[s.Trustworthy],
		})
	}
	p.Table(t)
	p.Blank()
	bounds := fmt.Sprintf("TTFT within %v ms at p50 and %v ms at p99, and ITL within %v%%",
		r.Setup.MedianTolerance, r.Setup.TailTolerance, 100*r.Setup.ITLTolerance)
	if r.Highest == nil {
		p.Text("No load gave %s. Stop other work on this machine, and try again.", bounds)
		return p.Print(w)
	}
	p.Text("Trust this machine up to %s requests a second, or %s at once: %s. %s",
		human.Number(r.Highest.Rate), human.Counted(r.Highest.Streams, "stream"), bounds, map[string]string{
			"client":    "The reference server ran here too, so against a remote server the limit is likely higher.",
			"reference": "The reference server gave out first, so the client's limit may be higher.",
			"none":      "No higher load was tried.",
		}[r.Limit])
	return p.Print(w)
}
