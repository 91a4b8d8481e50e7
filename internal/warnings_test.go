package internal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/base/document"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

// wording is a warning's format, as the source has it.
type wording struct {
	file, format string
	// constant names its code. It is empty for a warning that no document keeps.
	constant string
}

// literal joins strings that are added together, or gives the format of a Sprintf. Anything else is empty.
func literal(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value)
		return text
	case *ast.BinaryExpr:
		return literal(e.X) + literal(e.Y)
	case *ast.CallExpr:
		if lastName(e.Fun) == "Sprintf" {
			return literal(e.Args[0])
		}
	}
	return ""
}

func lastName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.SelectorExpr:
		return e.Sel.Name
	case *ast.Ident:
		return e.Name
	}
	return ""
}

// wordingsInSource finds every call that gives a code and then a format, or that warns with a text alone.
// codes has the value of each constant.
func wordingsInSource(t *testing.T) (all []wording, codes map[string]results.WarningCode) {
	codes = map[string]results.WarningCode{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && lastName(spec.Type) == "WarningCode" {
				codes[spec.Names[0].Name] = results.WarningCode(literal(spec.Values[0]))
			}
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			if strings.EqualFold(lastName(call.Fun), "warn") && len(call.Args) == 1 {
				all = append(all, wording{file: path, format: literal(call.Args[0])})
			}
			for i := 1; i < len(call.Args); i++ {
				if name := lastName(call.Args[i-1]); strings.HasPrefix(name, "Warning") {
					all = append(all, wording{path, literal(call.Args[i]), name})
				}
			}
		}
		return nil
	}))
	return all, codes
}

var (
	// A %s that follows a full stop is a sentence that may be left out.
	typicalValues = strings.NewReplacer(".%s", ".", "%s", "12.5 ms", "%q", `"my. name"`,
		"%d", "100", "%.2f", "1.25", "%v", "99.9")
	// findingAndRemedy ends in a sentence that tells the reader what to do.
	findingAndRemedy = regexp.MustCompile(`^warning: .+\. (Add|Check|Delay|Do not|Drop|Fit|Fix|Give|Go by|` +
		`Have|Ignore|Listen|Look|Lower|Make|Measure|Merge|Pass|Point|Raise|Record|Rename|Repeat|Replay|Run|` +
		`Save|See|Set|Split|Start|Stop|Take|Try|Turn|Use|Wait|Write) .+\.\n$`)
)

func TestEveryWarningIsOneShortLineWithItsRemedy(t *testing.T) {
	const widest = 100
	all, codes := wordingsInSource(t)
	require.Contains(t, codes, "WarningBacklog")
	worded := map[string]bool{}
	for _, w := range all {
		if w.format == "" || w.format == "%s" || strings.HasSuffix(w.format, ": %v.") {
			continue // it passes on a warning or an error that is worded elsewhere
		}
		worded[w.constant] = true
		message := typicalValues.Replace(w.format)
		line := "warning: " + message + "\n"
		if w.constant != "" {
			placed := report.PlacedWarning{Warning: results.Warning{Code: codes[w.constant]}}
			if filepath.Base(filepath.Dir(w.file)) == "diagnose" {
				placed.Where = " at concurrency 8"
			}
			var shown strings.Builder
			document.Warn(&shown, placed.Subject(), message, false)
			line = shown.String()
		}
		assert.Regexp(t, findingAndRemedy, line, w.file)
		assert.LessOrEqual(t, len(line)-1, widest, "%s: %s", w.file, line)
	}
	for constant := range codes {
		assert.True(t, worded[constant], "%s must be given with its format, as to results.Warningf", constant)
	}
}
