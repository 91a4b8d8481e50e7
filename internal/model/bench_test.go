package model_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/cli"
)

// BenchmarkModel holds the speed targets, which are for one core: taskset -c 0 go test -run none -bench Model
// -benchtime 1x
func BenchmarkModel(b *testing.B) {
	table := os.Getenv("LOADTEST_GPU_TABLE")
	if table == "" {
		b.Skip("set LOADTEST_GPU_TABLE")
	}
	table, err := filepath.Abs(table)
	require.NoError(b, err)
	b.Chdir(b.TempDir())
	for _, c := range []struct {
		name, line string
		seconds    float64
	}{
		{"fit", "fit --out fit.json " + table, 20},
		{"hour", "predict fit.json --rate 50/s -d 1h", 2},
		{"fleet", "predict fit.json rag --target-rate 1500/s", 10},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				app := cli.App{Stdout: io.Discard, Stderr: io.Discard, Getenv: os.Getenv}
				// The whole table has a few levels that the model cannot reproduce, and so its fit is poor.
				require.Contains(b, []int{0, 4}, app.Run(b.Context(), strings.Fields(c.line)))
			}
			if took := b.Elapsed().Seconds() / float64(b.N); took > c.seconds {
				b.Errorf("%.1f s misses the target of %v s", took, c.seconds)
			}
		})
	}
}
