package document

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
)

type markdownPage struct{ Terminal }

// Marks that would make text a link, a mention, HTML or emphasis.
var markup = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`, "#", `\#`, "$", `\$`,
	"&", "&amp;", "<", "&lt;", ">", "&gt;", "://", `\://`, "www.", `www\.`, "@", "@<!-- -->")

func escape(text string) string { return markup.Replace(human.Line(text)) }

func (m *markdownPage) block(text string) {
	m.Blank()
	m.WriteString(text + "\n\n")
}

func (m *markdownPage) Heading(text string) { m.block("### " + escape(text)) }

func (m *markdownPage) Text(format string, args ...any) {
	m.block(escape(fmt.Sprintf(format, args...)))
}

func (m *markdownPage) Field(name, text string) {
	if text != "" {
		m.WriteString("- **" + escape(name) + ":** " + escape(text) + "\n")
	}
}

func (m *markdownPage) Answer(lines []Fact) {
	m.block("**" + escape(lines[0].Name) + ":** " + escape(lines[0].Text))
	for _, line := range lines[1:] {
		m.Field(line.Name, line.Text)
	}
}

// Command uses a fence longer than any run of backticks inside it.
func (m *markdownPage) Command(_, command string) {
	if command == "" {
		return
	}
	fence := "```" + strings.Join(regexp.MustCompile("`+").FindAllString(command, -1), "")
	m.block(fence + "sh\n" + human.PrintableCommand(command) + "\n" + fence)
}

func (m *markdownPage) Table(t Table) {
	m.Blank()
	rule := "|"
	for i := range t.Header {
		if t.IsText(i) {
			rule += " :-- |"
		} else {
			rule += " --: |"
		}
	}
	// Markdown has no spanning cells, so each column repeats its group's title.
	header := slices.Clone(t.Header)
	for start, title := range t.Groups {
		for i := start; i < start+groupSize; i++ {
			header[i] = title + " " + header[i]
		}
	}
	for i, row := range append([][]string{header}, t.Rows...) {
		for _, cell := range row {
			m.WriteString("| " + escape(cell) + " ")
		}
		m.WriteString("|\n" + human.When(i == 0, "%s\n", rule))
	}
	m.Blank()
}
