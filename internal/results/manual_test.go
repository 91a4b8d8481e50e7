package results

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// declared reads the values of a type's constants from the source, so that no second list has to be kept.
func declared(t *testing.T, file, typeName string) []string {
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	values := matches(`(?m)^\t\w+ +`+typeName+` += "(.+)"`, string(source))
	require.NotEmpty(t, values)
	return values
}

// documented gives the names in the first column of the manual's table that has this header.
func documented(t *testing.T, page, header string) (names []string) {
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	_, table, found := strings.Cut(string(text), "\n"+header)
	require.True(t, found, "%s has no table %q", page, header)
	table, _, _ = strings.Cut(table, "\n\n")
	for _, cell := range matches(`(?m)^\|([^|]*)\|`, table) {
		names = append(names, matches("`([^`]+)`", cell)...)
	}
	return names
}

func TestTheManualListsEveryWarningAndNoOther(t *testing.T) {
	t.Parallel()
	ofRuns := documented(t, "metrics.md", "| Code | The figures may mislead because |")
	ofProfiles := documented(t, "profiler.md", "| Code | Meaning |")
	assert.ElementsMatch(t, declared(t, "warning.go", "WarningCode"), slices.Concat(ofRuns, ofProfiles))
}

func TestTheManualListsEveryCauseAndNoOther(t *testing.T) {
	t.Parallel()
	assert.ElementsMatch(t, declared(t, "diagnosis.go", "Cause"), documented(t, "answers.md", "| `cause` |"))
}

func TestEveryCauseHasATitle(t *testing.T) {
	t.Parallel()
	for _, cause := range declared(t, "diagnosis.go", "Cause") {
		assert.NotEmpty(t, Cause(cause).Title(), cause)
	}
}

func TestTheManualListsEveryFigureAndNoOther(t *testing.T) {
	t.Parallel()
	assert.ElementsMatch(t, declared(t, "figure.go", "Figure"), documented(t, "saved-runs.md", "| Key | Figure |"))
}
