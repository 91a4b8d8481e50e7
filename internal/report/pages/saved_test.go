package pages_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestThePageOfALiveRunIsThatOfItsFiles(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("error-rate=0.05")
		res := r.Run("--rate 10,40 -n 120 --warmup 5 --output-tokens 4..12 --slo ttft<1s@p50,errors<20% --out run")
		require.Equal(r, 0, res.Code, res.Stderr)
		assert.Regexp(r, `Charts +run.report\.html`, res.Stdout)
		live := r.Read("run/report.html")

		require.Equal(r, 0, r.Run("report run --html new/page.html").Code)
		assert.True(r, live == r.Read("new/page.html"))

		require.Equal(r, 1, r.Run("report run --slo ttft<1ms,errors<20% --html strict.html").Code)
		assert.Contains(r, r.Read("strict.html"), "<b>FAIL</b> ttft&lt;1ms@p95 was missed")
	})
}

func TestAnInterruptedOrUnsavedRunHasAPage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.InterruptAfter(time.Second)
		require.Equal(r, 130, r.Run("-c 2 -d 1m --out run").Code)
		assert.Contains(r, r.Read("run/report.html"), "INTERRUPTED")

		require.Equal(r, 0, r.Run("-c 2 -n 4 --no-save --html only.html").Code)
		assert.Contains(r, r.Read("only.html"), "TTFT by percentile")
		assert.NoDirExists(r, "results")
	})
}

func TestAMergedRunHasAPage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.JSON(0, "--rate 10 -n 20 --output-tokens 2 --shard 0/1 --out shard --start-at "+
			time.Now().Add(time.Minute).Format(time.RFC3339))
		r.JSON(0, "merge shard --out whole")
		assert.Contains(r, r.Read("whole/report.html"), "20 of 20 requests ok")
	})
}
