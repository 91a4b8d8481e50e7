// Package scenarios embeds the ready tests.
package scenarios

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

//go:embed *.yaml
var files embed.FS

// Names lists the scenarios.
func Names() (names []string) {
	entries, _ := files.ReadDir(".")
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".yaml"))
	}
	slices.Sort(names)
	return names
}

// Read returns a scenario's text.
func Read(name string) ([]byte, bool) {
	text, err := files.ReadFile(name + ".yaml")
	return text, err == nil
}

// List has a line about each scenario.
func List() string {
	var lines []string
	for _, name := range Names() {
		text, _ := Read(name)
		lines = append(lines, fmt.Sprintf("  %-15s%s", name, regexp.MustCompile(`description: (.*)`).FindSubmatch(text)[1]))
	}
	return strings.Join(lines, "\n")
}
