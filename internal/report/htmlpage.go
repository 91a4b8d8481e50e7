package report

import (
	"fmt"
	"html"
	"strings"

	"github.com/loadtest/loadtest/internal/base/human"
)

// htmlPage is a document whose markup comes only from the formats given to put.
type htmlPage struct{ Page }

// put writes markup of ours, with the texts escaped into it.
func (h *htmlPage) put(markup string, texts ...string) {
	escaped := make([]any, len(texts))
	for i, text := range texts {
		escaped[i] = html.EscapeString(human.Line(text))
	}
	_, _ = fmt.Fprintf(h, markup+"\n", escaped...)
}

func (h *htmlPage) Blank() { h.lastField = "" }

func (h *htmlPage) Heading(text string) { h.put("<h3>%s</h3>", text) }

func (h *htmlPage) Text(format string, args ...any) {
	h.put(`<p class="soft">%s</p>`, fmt.Sprintf(format, args...))
}

func (h *htmlPage) Field(name, text string) {
	if text != "" {
		h.put("<dl><dt>%s</dt><dd>%s</dd></dl>", when(name != h.lastField, "%s", name), text)
		h.lastField = name
	}
}

func (h *htmlPage) Command(name, command string) {
	// put would collapse the spaces inside quotes.
	_, _ = fmt.Fprintf(h, "<dl><dt>%s</dt><dd><pre>%s</pre></dd></dl>\n", name, html.EscapeString(human.PrintableCommand(command)))
}

func (h *htmlPage) Table(t Table) {
	h.put(`<div class="scroll"><table><thead>`)
	if t.Groups != nil {
		h.put("<tr>")
		for i := 0; i < len(t.Header); {
			span := 1
			for i+span < len(t.Header) && t.Groups[i+span] == "" && strings.HasPrefix(t.Header[i+span], "p") {
				span++
			}
			h.put(`<th colspan="%s" class="group">%s</th>`, fmt.Sprint(span), t.Groups[i])
			i += span
		}
		h.put("</tr>")
	}
	row := func(tag string, cells []string) {
		h.put("<tr>")
		for i, cell := range cells {
			h.put("<"+tag+when(i < max(1, t.Text), ` class="text"`)+">%s</"+tag+">", cell)
		}
		h.put("</tr>")
	}
	row("th", t.Header)
	h.put("</thead><tbody>")
	for _, cells := range t.Rows {
		row("td", cells)
	}
	h.put("</tbody></table></div>")
}
