package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

const (
	pageWidth = 80
	margin    = 12 // the width of a field's name
)

// Page builds terminal text that fits 80 columns. All that it is given is
// cleaned, since a saved run can hold anything.
type Page struct {
	strings.Builder
	lastField string
}

// terminal measures text in columns. Characters of ambiguous width count as one in every locale, so that reports are the same everywhere.
var terminal = runewidth.Condition{}

func width(s string) int { return terminal.StringWidth(s) }

func pad(s string, n int) string { return terminal.FillRight(s, n) }

// cut shortens text to at most n columns.
func cut(s string, n int) string { return terminal.Truncate(s, n, "…") }

// Print writes the page.
func (p *Page) Print(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}

// Blank starts a new block.
func (p *Page) Blank() {
	p.lastField = ""
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteByte('\n')
	}
}

// Heading writes a title.
func (p *Page) Heading(text string) { p.Text("%s", text) }

// Text writes a wrapped paragraph.
func (p *Page) Text(format string, args ...any) {
	p.wrap("", "", strings.Fields(human.Line(fmt.Sprintf(format, args...))), "")
}

// Field writes a name and, beside it, wrapped text. Empty text writes nothing.
func (p *Page) Field(name, text string) {
	if text == "" {
		return
	}
	first := when(name != p.lastField, "%s ", human.Line(name))
	p.lastField = name
	p.wrap(pad(first, margin), pad("", margin), strings.Fields(human.Line(text)), "")
}

// Answer writes the judge's lines as a block of their own, with their labels in a column.
func (p *Page) Answer(a *results.Answer) {
	p.Blank()
	column := 10
	for _, line := range a.All() {
		column = max(column, width(line.Label)+2)
	}
	for _, line := range a.All() {
		p.wrap(pad(line.Label, column), pad("", column), strings.Fields(human.Line(line.Text)), "")
	}
}

// Command writes a shell command so that it can still be pasted.
func (p *Page) Command(name, command string) {
	if command == "" {
		return
	}
	var words []string
	awaitsValue := false
	for _, word := range human.ShellWords(human.PrintableCommand(command)) {
		isFlag := strings.HasPrefix(word, "-")
		if awaitsValue && !isFlag { // a flag stays on one line with its value
			words[len(words)-1] += " " + word
		} else {
			words = append(words, word)
		}
		awaitsValue = isFlag
	}
	p.wrap(pad(name, margin), pad("", margin), words, ` \`)
}

// wrap never breaks a word, so that a path or a URL can be copied.
func (p *Page) wrap(first, indent string, words []string, continued string) {
	line, empty := first, true
	for _, word := range words {
		if !empty && width(line)+1+width(word)+len(continued) > pageWidth {
			p.WriteString(line + continued + "\n")
			line, empty = indent, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	p.WriteString(line + "\n")
}

// Table writes a table, as loosely as fits. If need be, the first column is cut.
func (p *Page) Table(t Table) {
	rows := append([][]string{t.Header}, t.Rows...)
	widths, total := make([]int, len(t.Header)), 0
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], width(human.Line(cell)))
		}
	}
	for _, w := range widths {
		total += w
	}
	gap := min(max((pageWidth-total)/max(1, len(widths)-1), 1), 3)
	widths[0] = min(widths[0], max(8, pageWidth-total+widths[0]-gap*(len(widths)-1)))

	if t.Groups != nil {
		line, at := "", 0
		for i, w := range widths {
			if title := t.Groups[i]; title != "" {
				line = pad(line, at+max(0, w-width(t.Header[i]))) + title
			}
			at += w + gap
		}
		p.WriteString(line + "\n")
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cell = cut(human.Line(cell), widths[i])
			if t.IsText(i) {
				cells[i] = pad(cell, widths[i])
			} else {
				cells[i] = terminal.FillLeft(cell, widths[i])
			}
		}
		p.WriteString(strings.TrimRight(strings.Join(cells, pad("", gap)), " ") + "\n")
	}
}
