//go:build study

package model_test

import (
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/internal/testutil/testfit"
)

// The table has ten levels for each pair of lengths. It is other people's data, so its path comes from a variable.
func TestStudyOfAGPUTable(t *testing.T) {
	path := os.Getenv("LOADTEST_GPU_TABLE")
	if path == "" {
		t.Skip("set LOADTEST_GPU_TABLE")
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	table, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	require.NoError(t, err)
	header, pairs := table[0], slices.Collect(slices.Chunk(table[1:], 10))

	// The first split is the usual one. The others show whether its result was luck.
	for _, fitted := range [][]int{{1, 10, 12}, {0, 9, 14}, {4, 6, 13}} {
		t.Run(fmt.Sprint(fitted), func(t *testing.T) {
			r := rig.Actual(t)
			lines := []string{strings.Join(header, ",")}
			for _, pair := range fitted {
				for _, level := range []int{0, 3, 6} {
					lines = append(lines, strings.Join(pairs[pair][level], ","))
				}
			}
			r.Write("levels.csv", strings.Join(lines, "\n"))
			res := r.Run("fit levels.csv --out fit.json")
			require.Equal(t, 0, res.Code, res.Stderr)

			var score testfit.Score
			for i, pair := range pairs {
				for _, row := range pair[:7] {
					if slices.Contains(fitted, i) {
						break
					}
					line, measured := "predict fit.json --no-save", results.Figures{}
					for column, cell := range row {
						if name := header[column]; strings.Contains(name, "_ms.") {
							measured[results.Figure(name)], _ = strconv.ParseFloat(cell, 64)
						} else if cell != "" && !strings.Contains(name, ".") {
							line += " --" + name + " " + cell
						}
					}
					score.Add(r.Level(0, line), measured)
				}
			}
			t.Logf("fitted in %v\n%s", res.Took, &score)
			assert.Less(t, score.MedianError("ttft_ms.p50"), 0.12)
			assert.Less(t, score.MedianError("itl_ms.p50"), 0.06)
		})
	}
}
