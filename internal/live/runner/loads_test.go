package runner_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestStreamsLeftOpenDoNotSlowAClosedLoop(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) {
			w.Stream(2, 50*ms)
			w.Send("[DONE]")
			w.Sleep(time.Minute)
		}})
		assert.InEpsilon(t, 10, *r.Level(0, "-c 1 -n 20 --output-tokens 2").Throughput.Requests, 0.02)
	})
}

func TestAnOpenLoopShowsTheFreezeThatAClosedLoopHides(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(mock.OneSlot + ",freeze-every=50s,freeze-for=10s")
		closed := r.Level(0, "-c 1 -d 100s --output-tokens 1")
		open := r.Level(0, "--rate 5/s -d 100s --output-tokens 1")
		assert.InDelta(r, 100, *closed.TTFT.P99, 1)
		assert.InDelta(r, 10_100, *closed.TTFT.Max, 1)
		assert.Greater(r, *open.TTFT.P95, 5000.0)
	})
}

func TestLimits(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]struct {
		sent    int
		stopped string
	}{
		"-c 1 --output-tokens 1":                  {300, "duration"}, // 30 s
		"-c 1 --output-tokens 10":                 {100, "duration"}, // 100 requests
		"-c 1 --output-tokens 100":                {30, "duration"},  // 5 minutes
		"-c 1 --output-tokens 100 -n 40":          {40, "requests"},
		"-c 1 --output-tokens 1 -n 40 -d 1050ms":  {11, "duration"},
		"-c 1 --output-tokens 1 -n 4 -d 1s":       {4, "requests"},
		"--rate 5 --arrivals even -d 2s":          {10, "duration"},
		"--rate 1 --arrivals even":                {100, "duration"},
		"-c 4 --max-rate 2 -d 4900ms --warmup 3s": {10, "duration"},
	} {
		rig.Fileless(t, func(r *rig.Rig) {
			r.Simulate(strings.Replace(mock.OneSlot, "100ms", "100001us", 1))
			if !strings.Contains(line, "--output-tokens") {
				line += " --output-tokens 1"
			}
			l := r.Level(0, line)
			assert.Equal(r, want.sent, l.Requests.Sent, line)
			assert.Equal(r, want.stopped, l.Stopped, line)
		})
	}
}

func TestTheWaitForACapIsLatency(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate(strings.Replace(mock.OneSlot, "100ms", "500ms", 1))
		l := r.Level(0, "--rate 10/s --arrivals even -c 1 -n 8 --output-tokens 1")
		assert.Equal(r, 3300.0, *l.TTFT.Max)
		assert.Equal(r, 2800.0, *l.SendLag.Max)
		assert.Contains(r, rig.Codes(l), "cap_binding")
		assert.NotContains(r, rig.Codes(l), "client_limited")

		l = r.Level(1, "--rate 10/s --arrivals even -c 1 -d 1950ms --output-tokens 1")
		assert.Equal(r, stats.Requests{Sent: 4, OK: 4, Unsent: 16}, l.Requests)
	})
}

func TestRepliesThatEndAtTheDeadlineStartNothingHalfBuilt(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(2, 5*ms) }})
		for range 10 {
			for _, l := range r.JSON(0,
				"-c 16,16,16 --stagger 1ns -d 10ms --output-tokens 2 --warmup 0 --no-save -q").Levels {
				assert.Equal(r, l.Requests.Sent, l.Requests.OK)
			}
		}
	})
}

func TestAnOpenLoopWithNoWarmUpStillConnectsAhead(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(64, 20*time.Millisecond) }})
		l := r.Level(0, "--rate 50/s --arrivals even -n 200 --output-tokens 64 --warmup 0")
		require.Greater(r, l.PeakInFlight, 20)
		assert.Zero(r, l.Connect.Count)
	})
}
