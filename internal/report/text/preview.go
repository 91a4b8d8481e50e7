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
func Preview(w io.Writer, p *results.Preview) error {
	var page document.Terminal
	page.Heading("Dry run: nothing was sent")
	page.Blank()
	for _, summary := range p.Files {
		page.Field("File", summary)
	}
	for _, c := range p.Method.Workload {
		page.Field("Workload", report.Class(c))
	}
	for _, warning := range p.Method.FileWarnings {
		page.Field("Warning", string(warning.Code)+": "+warning.Message)
	}
	page.Field("Note", "A real run first asks the server for its model, fits prompts to its tokenizer, "+
		"and adds what forces a reply's length.")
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
