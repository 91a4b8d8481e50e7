// Package document lays out text, facts and tables for a terminal or as Markdown.
package document

import (
	"io"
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
type Fact struct{ Name, Text string }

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

// Warn writes a warning for a terminal. One that cannot be written is no reason to stop.
func Warn(w io.Writer, text string) {
	var p Terminal
	p.Field("warning:", text)
	_ = p.Print(w)
}
