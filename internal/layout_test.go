// Package internal has no code of its own. Its test holds the direction of imports.
package internal

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/loadtest/loadtest/"

// layers are as in CONTRIBUTING.md. A package may import only from its own layer and from those below it.
var layers = []string{
	"bench", "cmd", "internal/cli", "pkg/loadtest", "internal/pipeline",
	"internal/report/text", "internal/report/pages", "internal/report/svg", "internal/report/exports",
	"internal/report/charts", "internal/report/sketch", "internal/report",
	"internal/experiment",
	"internal/live", "internal/sim", "internal/model", "internal/analysis", "internal/level", "internal/scenario",
	"internal/profile/report", "internal/profile", "internal/workload", "internal/results",
	"internal/model/servermodel", // the terms alone, which a saved fit holds
	"scenarios", "pkg", "internal/base",
}

// forbidden are layers further down that some must not reach either, even through others.
var forbidden = map[string][]string{
	// Of analysis, a report may ask only the judge. All else there rests on tally.
	"internal/report": {
		"internal/experiment", "internal/live", "internal/sim", "internal/model/engine", "internal/analysis/tally",
		"internal/scenario",
	},
	// What chooses levels must not know which backend runs them. Only probe and selftest need a real server.
	"internal/experiment":          {"internal/live", "internal/sim"},
	"internal/experiment/probe":    nil,
	"internal/experiment/selftest": nil,
	// A prediction contacts nothing, and a measurement owes nothing to a fit.
	"internal/live":     {"internal/model/fleet", "internal/model/fit"},
	"internal/analysis": {"internal/scenario"},
	// It must share no parsing or statistics with the client that it tests.
	"internal/sim": {"pkg", "internal/results"},
}

// layerOf returns the layer with the longest name that holds path, or -1.
func layerOf(path string) int {
	found := -1
	for i, layer := range layers {
		if within(path, layer) && (found < 0 || len(layer) > len(layers[found])) {
			found = i
		}
	}
	return found
}

// forbiddenTo goes by the nearest folder that has a rule.
func forbiddenTo(folder string) []string {
	for ; folder != "."; folder = path.Dir(folder) {
		if rule, ok := forbidden[folder]; ok {
			return rule
		}
	}
	return nil
}

func within(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

func TestImportsPointOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f",
		`{{if .GoFiles}}{{.ImportPath}} {{join .Deps " "}}{{end}}`, module+"...").Output()
	require.NoError(t, err)
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		if within(from, "internal/testutil") {
			continue
		}
		require.NotEqual(t, -1, layerOf(from), "%s is in no layer", from)
		for _, path := range paths[1:] {
			to, ours := strings.CutPrefix(path, module)
			if !ours {
				continue
			}
			checked++
			assert.GreaterOrEqual(t, layerOf(to), layerOf(from), "%s depends on %s", from, to)
			for _, folder := range forbiddenTo(from) {
				assert.False(t, within(to, folder), "%s depends on %s", from, to)
			}
		}
	}
	assert.Positive(t, checked)
}

func TestThereAreFewFoldersAtTheTop(t *testing.T) {
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	isNoPartOfTheProduct := func(e os.DirEntry) bool { return !e.IsDir() || e.Name() == "testutil" }
	assert.LessOrEqual(t, len(slices.DeleteFunc(entries, isNoPartOfTheProduct)), 14)
}
