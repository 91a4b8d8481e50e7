package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/loadtest/loadtest/internal/base/human"
)

// This file is the frame that all pages share: one file that works offline.
// Whatever users or servers wrote goes through html/template, and so stays text.

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed assets/page.css
	pageCSS string
)

// templates are parsed on first use, which keeps that off the start of every run.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"line": human.Line, "printableCommand": human.PrintableCommand, "listed": listed, "footnote": footnote,
		"milliseconds": human.Ms, "portion": portion, "kindName": kindName, "cssPercent": cssPercent,
		"flexGrow": func(share float64) string { return fmt.Sprintf("%.0f", 1e6*share) },
	}).ParseFS(templateFiles, "templates/*.html"))
})

// webPage is a report. css and script must be ours.
type webPage struct {
	title       string
	template    string
	view        any // for the template
	data        any // for the script, in the element with the id "data"
	css, script string
}

func (p webPage) write(w io.Writer) error {
	var body strings.Builder
	if err := templates().ExecuteTemplate(&body, p.template, p.view); err != nil {
		return err
	}
	// A browser hashes the script after it has dropped carriage returns.
	script := strings.ReplaceAll(p.script, "\r", "")
	hash := sha256.Sum256([]byte(script))
	return templates().ExecuteTemplate(w, "page.html", map[string]any{
		"Title": human.Line(p.title), "Body": template.HTML(body.String()), "Data": p.data,
		"CSS": template.CSS(pageCSS + p.css), "Script": template.JS(script), "ScriptHash": base64.StdEncoding.EncodeToString(hash[:]),
	})
}

// tile is one headline figure.
type tile struct{ Name, Figure, Note string }

// listed leaves out empty facts, and gives a name only to the first of several that share it.
func listed(facts []fact) (shown []fact) {
	var last string
	for _, f := range facts {
		if f.Text != "" {
			shown = append(shown, fact{when(f.Name != last, "%s", f.Name), human.Line(f.Text)})
			last = f.Name
		}
	}
	return shown
}

func cssPercent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }
