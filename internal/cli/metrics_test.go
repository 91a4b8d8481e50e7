package cli

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withMetrics replaces a server's /metrics.
func withMetrics(server http.Handler, metrics http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", server)
	mux.Handle("/metrics", metrics)
	return mux
}

const scraped = "-c 6 -d 20s --output-tokens 4 --prefix-tokens 128"

func TestTheServersCountsAreSavedAndHeldAgainstOurs(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("slots=2,step=100ms")
		l := r.level(0, scraped)
		require.NotNil(r, l.Server)
		assert.GreaterOrEqual(r, len(l.Samples), 20)
		assert.InDelta(r, 2, l.Server.Running, 0.1)
		assert.InDelta(r, 6, *l.Little.ServerInSystem, 0.2)
		assert.InDelta(r, *l.Lengths.CachedShare, *l.Server.PrefixHits, 0.02)
		assert.Contains(r, l.Diagnosis.Evidence, "the server counted")
		assert.NotContains(r, codes(l), "server_mismatch")
		assert.Empty(r, r.level(0, scraped+" --metrics-url off").Samples)

		r.serve(withMetrics(r.simulator("slots=2,step=100ms"), func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "tgi_batch_current_size 2\ntgi_queue_size 30\n")
		}))
		assert.Contains(r, oneLine(r.run(scraped).stderr), "the server counted 32: something else is using it")
	})
}

func TestASlowOrMissingEndpointChangesNothing(t *testing.T) {
	virtual(t, func(r *rig) {
		const spec = "slots=2,step=100ms,jitter=0"
		r.simulate(spec)
		want := r.level(0, scraped)
		for name, metrics := range map[string]http.HandlerFunc{
			"missing": http.NotFound,
			"silent":  func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() },
			"reset":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		} {
			r.serve(withMetrics(r.simulator(spec), metrics))
			got := r.level(0, scraped)
			assert.Equal(r, []any{want.TTFT, want.Duration, codes(want)}, []any{got.TTFT, got.Duration, codes(got)}, name)
			assert.Nil(r, got.Server, name)
		}
		res := r.run(scraped + " --metrics-url server.invalid/wrong?key=SECRET")
		assert.Contains(r, res.stderr, "no_metrics")
		assert.NotContains(r, r.everything(res), "SECRET")
	})
}
