// Package webpage is the frame that all HTML reports share: one file that works offline.
// Whatever users or servers wrote goes through html/template, and so stays text.
package webpage

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"strings"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/base/human"
)

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed assets/page.css
	pageCSS string
)

// Page is a report. Its Templates, CSS and Script must be ours.
type Page struct {
	Title string
	// Templates has a folder "templates". Its files may use those of parts.html, and Funcs besides the common ones.
	Templates fs.FS
	Funcs     template.FuncMap
	// Template names the file that makes the body, from View.
	Template string
	View     any
	// Data is for the script, in the element with the id "data".
	Data        any
	CSS, Script string
}

var commonFuncs = template.FuncMap{
	"line":             human.Line,
	"printableCommand": human.PrintableCommand,
	"listed":           listed,
	"footnote":         document.Footnote,
	"cssPercent":       CSSPercent,
}

// Write writes the whole file.
func (p Page) Write(w io.Writer) error {
	const files = "templates/*.html"
	templates := template.Must(template.New("").Funcs(commonFuncs).Funcs(p.Funcs).ParseFS(templateFiles, files))
	template.Must(templates.ParseFS(p.Templates, files))
	var body strings.Builder
	if err := templates.ExecuteTemplate(&body, p.Template, p.View); err != nil {
		return err
	}
	// A browser hashes the script after it has dropped carriage returns.
	script := strings.ReplaceAll(p.Script, "\r", "")
	hash := sha256.Sum256([]byte(script))
	return templates.ExecuteTemplate(w, "page.html", map[string]any{
		"Title": human.Line(p.Title), "Body": template.HTML(body.String()), "Data": p.Data,
		"CSS": template.CSS(pageCSS + p.CSS), "Script": template.JS(script),
		"ScriptHash": base64.StdEncoding.EncodeToString(hash[:]),
	})
}

// Tile is one headline figure.
type Tile struct{ Name, Figure, Note string }

// listed leaves out empty facts, and gives a name only to the first of several that share it.
func listed(facts []document.Fact) (shown []document.Fact) {
	var last string
	for _, f := range facts {
		if f.Text != "" {
			shown = append(shown, document.Fact{
				Name: human.When(f.Name != last, "%s", f.Name), Text: human.Line(f.Text),
			})
			last = f.Name
		}
	}
	return shown
}

func CSSPercent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }
