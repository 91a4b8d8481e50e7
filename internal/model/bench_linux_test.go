package model_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/cli"
)

// BenchmarkPlan holds the targets of a day at 200 requests a second, and at ten times that. It goes by CPU time.
func BenchmarkPlan(b *testing.B) {
	fit, err := filepath.Abs("testdata/gpu.json")
	require.NoError(b, err)
	b.Chdir(b.TempDir())
	target := 60.0
	for _, mean := range []float64{200, 2000} {
		day := fmt.Sprintf(`{prompt-tokens: 500..3000, output-tokens: 100..400, slo: ttft<1s@p95, stages: [
			{rate: %[1]v, duration: 6h}, {ramp-to: %[2]v, duration: 4h}, {rate: %[2]v, duration: 6h},
			{ramp-to: %[1]v, duration: 8h}]}`, 0.4*mean, 1.6*mean)
		require.NoError(b, os.WriteFile("day.yaml", []byte(day), 0o666))
		b.Run(fmt.Sprint(mean), func(b *testing.B) {
			before, _ := used(b)
			for b.Loop() {
				app := cli.App{Stdout: io.Discard, Stderr: io.Discard, Getenv: os.Getenv}
				require.Zero(b, app.Run(b.Context(), []string{"plan", fit, "day.yaml"}))
			}
			after, megabytes := used(b)
			took := (after - before) / float64(b.N)
			b.ReportMetric(took, "cpu-s")
			b.ReportMetric(megabytes, "peak-MB")
			if took > target || mean == 200 && megabytes > 500 {
				b.Errorf("%.1f s and %.0f MB miss the target of %.0f s, or of 500 MB", took, megabytes, target)
			}
			target = 10 * took
		})
	}
}

// used is the process's CPU time so far, and the most memory that it has had.
func used(b *testing.B) (seconds, megabytes float64) {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9, float64(usage.Maxrss) / 1000
}
