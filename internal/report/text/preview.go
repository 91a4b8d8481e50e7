package text

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

// Preview writes what a run would send. Each body has a line to itself, so that it can be copied.
func Preview(w io.Writer, p *results.Preview, style Style) error {
	var page document.Terminal
	page.Heading("Dry run: nothing was sent")
	page.Blank()
	for _, summary := range p.Files {
		page.Field("File", summary)
	}
	for _, c := range p.Method.Workload {
		page.Field("Workload", report.Class(c))
	}
	for _, l := range p.Levels {
		page.Field("Load", human.Join(", ", l.Load.String(), lasting(l.Shortest, l.Longest)))
		previewStages(&page, l.Load.Stages)
	}
	page.Field("Time", totalTime(p))
	page.Field("SLOs", joined(p.Method.Goals()))
	page.Field("Note", "A real run first asks the server for its model"+
		human.When(!p.Method.HasAudio(), ", fits prompts to its tokenizer, and adds what forces a reply's length")+".")
	Warnings(&page, p.Method.FileWarnings, style)
	for i, r := range p.Requests {
		page.Blank()
		page.Text("%s", human.Join(", ", fmt.Sprintf("Request %d to %s", i+1, r.URL),
			human.When(r.Class != "", "class %s", r.Class),
			human.IfKnown(r.Due, func(d time.Duration) string { return human.Ms(d.Seconds() * 1000) }, "due at %s"),
			human.When(r.Turns > 1, "the first of %d turns", r.Turns)))
		page.WriteString(printableJSON(r.Body) + "\n")
	}
	return page.Print(w)
}

func previewStages(page *document.Terminal, stages []results.Stage) {
	var start time.Duration
	for _, s := range stages {
		page.Field("Stage", human.Join(", ",
			fmt.Sprintf("%q at %s", s.Name, human.Duration(start)),
			human.Number(s.Rate)+human.When(s.EndRate != s.Rate, " to %s", human.Number(s.EndRate))+"/s for "+
				human.Duration(time.Duration(s.Duration)),
			human.When(s.Unjudged(), "not judged"), human.When(len(s.SLOs) > 0, "held to %s", joined(s.SLOs))))
		start += time.Duration(s.Duration)
	}
}

func joined[T fmt.Stringer](objectives []T) string {
	var texts []string
	for _, o := range objectives {
		texts = append(texts, o.String())
	}
	return strings.Join(texts, ", ")
}

// lasting is empty if no bound is known.
func lasting(shortest, longest time.Duration) string {
	rounded := func(d time.Duration) string { return human.Duration(max(time.Second, d.Round(time.Second))) }
	switch {
	case longest == 0:
		return ""
	case shortest == longest:
		return rounded(longest)
	case shortest == 0:
		return "up to " + rounded(longest)
	}
	return rounded(shortest) + " to " + rounded(longest)
}

func totalTime(p *results.Preview) string {
	if p.Levels == nil {
		return ""
	}
	var shortest, longest time.Duration
	for _, l := range p.Levels {
		if l.Longest == 0 {
			return "that depends on the server's speed; --duration sets a limit"
		}
		shortest += time.Duration(p.Repeats) * l.Shortest
		longest += time.Duration(p.Repeats) * l.Longest
	}
	return fmt.Sprintf("%s of load in all%s; an outage of %s ends the run", lasting(shortest, longest),
		human.When(p.Repeats > 1, ", in %d runs", p.Repeats), human.Duration(p.Levels[0].MaxOutage))
}

// printableJSON escapes what JSON allows in a string but a terminal would act on.
func printableJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
