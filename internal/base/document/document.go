// Package document lays out text, facts and tables for a terminal or as Markdown.
package document

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
)

// Document is what a report is written to: a terminal's page, or Markdown.
type Document interface {
	Heading(text string)
	Text(format string, args ...any)
	Field(name, text string)
	Command(name, command string)
	Table(Table)
	// Answer writes the lines that a report ends with. The first is the headline.
	Answer([]Fact)
	Blank()
	Print(io.Writer) error
}

// New starts an empty document.
func New(markdown bool) Document {
	if markdown {
		return new(markdownPage)
	}
	return new(Terminal)
}

// Fact is a name and its text.
type Fact struct {
	Name, Text string
	// Detail says that it is seldom wanted, so that a terminal shows it only with --verbose.
	Detail bool
}

// Facts writes each as a field.
func Facts(d Document, list []Fact) {
	for _, f := range list {
		d.Field(f.Name, f.Text)
	}
}

// Figures writes tables, and the footnote that they need.
func Figures(d Document, tables ...Table) {
	for _, t := range tables {
		d.Blank()
		d.Table(t)
	}
	note := Footnote(tables)
	if note != "" {
		d.Text("%s", note)
	}
	d.Blank()
}

// outerSentences finds the first sentence and the last. A full stop within quotes does not end the first.
var outerSentences = regexp.MustCompile(`^((?:"(?:\\.|[^"\\])*"|[^"])*?\. ).*\. (.*)$`)

// Warn writes a line for each line of a warning. One that cannot be written is no reason to stop.
// Unless it is to be whole, it keeps only its first sentence, which is the finding, and its last, which is the remedy.
func Warn(w io.Writer, subject, message string, whole bool) {
	for line := range strings.Lines(message) {
		if line = human.Line(line); !whole {
			line = outerSentences.ReplaceAllString(line, "$1$2")
		}
		_, _ = fmt.Fprintf(w, "warning: %s: %s\n", human.Line(subject), line)
	}
}
