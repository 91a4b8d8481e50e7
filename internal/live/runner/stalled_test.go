package runner_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestAStalledRequestIsAFailure(t *testing.T) {
	for _, afterTokens := range []int{2, 0} {
		rig.Virtual(t, func(r *rig.Rig) {
			const line = "--rate 10/s -d 10s --grace 2s" + rig.Small
			r.Serve(mock.Paced(func(time.Duration, int) time.Duration { return 100 * ms }))
			r.JSON(0, line+" --out healthy")
			r.Serve(mock.Hanging(4, afterTokens, 100*ms))
			l := r.Level(1, line+" --out hung")
			assert.Equal(r, results.CauseStalls, l.Diagnosis.Cause)
			assert.InDelta(r, l.Requests.Sent/4, l.Failures(stats.KindStalled), 1)
			assert.Zero(r, l.Requests.Cancelled)
			for _, v := range r.Level(1, "report hung --slo ttft<1s,itl<1s,errors<10%").SLOs {
				assert.InDelta(r, 0.75, *v.Attainment, 0.02, v.Objective)
			}
			assert.Equal(r, results.Worse,
				rig.Verdicts(rig.Decode[results.Comparison](r, 1, "compare healthy hung"))["error_share"])
		})
	}
}

func TestARequestThatWasOnlyUnfinishedIsNot(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]func() *mock.Server{
		"slow": func() *mock.Server {
			return mock.Paced(func(time.Duration, int) time.Duration { return 3 * time.Second })
		},
		"queued": func() *mock.Server { return mock.Queueing(1, time.Second, mock.OldestFirst) },
		"paused": func() *mock.Server { return mock.Pausing(11*time.Second, 8*time.Second, 10*ms) },
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Serve(server())
			l := r.Level(0, "--rate 2/s -d 21s --grace 0 --warmup 0"+rig.Small)
			assert.Zero(r, l.Requests.Failed, name)
			assert.Positive(r, l.Requests.Cancelled, name)
		})
	}
}

func TestOneSlowSuccessDoesNotExcuseManyHangs(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			w.Tokens(2, 50*ms)
			if n == 5 {
				w.Sleep(6 * time.Second)
			} else if n%4 == 0 {
				<-w.Ctx.Done()
			}
			w.Stream(3, 50*ms)
		}})
		assert.Equal(r, results.CauseStalls, r.Level(1, "--rate 10 -d 10s --grace 2s"+rig.Small).Diagnosis.Cause)
	})
}
