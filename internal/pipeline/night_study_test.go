//go:build study

package pipeline_test

import (
	"cmp"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// nightServer answers with two tokens, and keeps nothing. Early in the night it freezes for three seconds,
// and then it fails for ten.
func nightServer(night time.Duration) http.HandlerFunc {
	const (
		token = `data: {"choices":[{"delta":{"content":" re"}}]}` + "\n\n"
		end   = `data: {"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":8,"completion_tokens":2}}` +
			"\n\ndata: [DONE]\n\n"
	)
	freeze, outage := time.Now().Add(night/10), time.Now().Add(night/5)
	var served atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.URL.Path != "/v1/chat/completions":
			http.NotFound(w, r)
			return
		case time.Since(outage) >= 0 && time.Since(outage) < 10*time.Second:
			w.WriteHeader(http.StatusBadGateway)
			return
		case time.Since(freeze) >= 0:
			time.Sleep(3*time.Second - time.Since(freeze))
		}
		// Times differ, as a real server's do. Equal ones would hide memory that grows with each new time.
		const prime = 7919
		time.Sleep(time.Duration(served.Add(1)*prime) % (2 * time.Millisecond))
		for _, event := range []string{token, token + end} {
			time.Sleep(20 * time.Millisecond)
			_, _ = io.WriteString(w, event)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

// TestStudyANight runs 100 requests a second through HTTP in virtual time, for two hours or for NIGHT, such as 12h.
// With -artifacts the run is kept, so that loadtest report can be timed on it.
func TestStudyANight(t *testing.T) {
	night, err := time.ParseDuration(cmp.Or(os.Getenv("NIGHT"), "2h"))
	require.NoError(t, err)
	dir := filepath.Join(t.ArtifactDir(), "night")
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(nightServer(night))
		wait := r.Beside("--rate 100 --model m --prompt-tokens 8 --output-tokens 2 --slo ttft<1s@p99 -q -d " +
			night.String() + " --out " + dir)
		const looks, megabyte = 24, 1e6
		var heaps []float64
		for range looks {
			time.Sleep(night / (looks + 1))
			runtime.GC()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			heaps = append(heaps, float64(memory.HeapAlloc)/megabyte)
		}
		res := wait()
		require.Equal(r, 0, res.Code, res.Stderr)
		page := float64(len(r.Read(filepath.Join(dir, "report.html")))) / megabyte
		r.Logf("live heap in MB: %.1f\npage: %.2f MB\n%s", heaps, page, res.Stdout)

		// Buffers of a fixed size fill up in the first half. One of 16 MB is made at the first error message.
		assert.Less(r, slices.Max(heaps[looks/2:])-slices.Max(heaps[:looks/2]), 4.0)
		assert.Less(r, page, 5.0)
		found := r.Level(0, "report "+dir).Incidents
		require.Len(r, found, 2)
		assert.Equal(r, results.IncidentStall, found[0].Kind)
		assert.Equal(r, results.IncidentOutage, found[1].Kind)
	})
}
