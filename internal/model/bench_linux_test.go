package model_test

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/cli"
)

// BenchmarkPlan holds the targets of a day at 200 requests a second, and at ten times that. It goes by CPU time.
// The memory is the whole process's, so run each benchmark by itself.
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
			target = 10 * holdTo(b, target, 500*mean/200, "plan", fit, "day.yaml")
		})
	}
}

// BenchmarkPlanOfATrace has the same load in a trace, whose windows are simulated whole.
func BenchmarkPlanOfATrace(b *testing.B) {
	fit, err := filepath.Abs("testdata/gpu.json")
	require.NoError(b, err)
	b.Chdir(b.TempDir())
	rng, rows := rand.New(rand.NewPCG(1, 1)), []byte("timestamp_s,prompt_tokens,output_tokens\n")
	const day = 86_400
	for at := 0.0; at < day; at += rng.ExpFloat64() / (2 - 1.2*math.Cos(2*math.Pi*at/day)) {
		rows = fmt.Appendf(rows, "%.3f,%d,%d\n", at, 500+rng.IntN(2500), 100+rng.IntN(300))
	}
	require.NoError(b, os.WriteFile("day.csv", rows, 0o666))
	holdTo(b, 60, 500, "plan", fit, "--trace", "day.csv", "--scale", "100", "--slo", "ttft<1s@p95")
}

// holdTo runs a command, and gives its CPU time.
func holdTo(b *testing.B, seconds, megabytes float64, args ...string) (took float64) {
	// The collector is set as cmd/loadtest sets it.
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	defer runtime.KeepAlive(make([]byte, 96<<20))
	before, _ := used(b)
	for b.Loop() {
		app := cli.App{Stdout: io.Discard, Stderr: io.Discard, Getenv: os.Getenv}
		require.Zero(b, app.Run(b.Context(), args))
	}
	after, peak := used(b)
	took = (after - before) / float64(b.N)
	b.ReportMetric(took, "cpu-s")
	b.ReportMetric(peak, "peak-MB")
	if took > seconds || peak > megabytes {
		b.Errorf("%.1f s and %.0f MB miss the target of %.0f s and %.0f MB", took, peak, seconds, megabytes)
	}
	return took
}

// used is the process's CPU time so far, and the most memory that it has had.
func used(b *testing.B) (seconds, megabytes float64) {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9, float64(usage.Maxrss) / 1000
}
