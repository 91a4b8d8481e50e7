package pipeline_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/experiment/capacity"
	"github.com/loadtest/loadtest/internal/experiment/probes"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/model"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// Each way to choose levels is written once. Here each runs on both backends, and must find the same known answer.
// The server has one slot, and makes a token every 10 ms. So a request of two tokens takes 20 ms.

type backend struct {
	*rig.Rig
	open level.Open
}

func onBothBackends(t *testing.T, test func(backend)) {
	t.Run("live", func(t *testing.T) {
		rig.Virtual(t, func(r *rig.Rig) {
			r.ModelFile(1)
			r.Simulate("fit.json")
			test(backend{r, live.Open})
		})
	})
	t.Run("modelled", func(t *testing.T) {
		rig.Virtual(t, func(r *rig.Rig) { // the rig's own server fails the test at any request
			r.ModelFile(1)
			server := &model.Server{Fit: r.SavedFit("fit.json"), Replicas: 1}
			test(backend{r, server.Open})
		})
	})
}

func (b backend) job(flags string) pipeline.Job {
	s, out := scenario.New(), &pipeline.Output{Stdout: io.Discard, Stderr: io.Discard}
	getenv := func(name string) string { return b.Env[name] }
	all := scenario.NewFlags("")
	for _, group := range pipeline.Flags(s, out, getenv) {
		all.AddFlagSet(group)
	}
	require.NoError(b, all.Parse(strings.Fields("--api chat --prompt-tokens 16 --output-tokens 2 "+flags)))
	return pipeline.Job{
		Scenario: s, Output: out, Backend: b.open, Measured: func() {},
		Env: level.Env{Getenv: getenv, Gate: new(redact.Gate), Dial: b.Dial, VirtualTime: true},
	}
}

func (b backend) run(job pipeline.Job) *results.Run {
	saved, err := pipeline.Run(b.Context(), job)
	require.NoError(b, err)
	require.Empty(b, saved[0].Error)
	return saved[0].Run
}

func TestAListRunsOnEitherBackend(t *testing.T) {
	onBothBackends(t, func(b backend) {
		levels := b.run(b.job("-c 1,3 -n 30 --no-save")).Levels
		require.Len(b, levels, 2)
		for i, e2e := range []float64{20, 60} {
			assert.Equal(b, 30, levels[i].Requests.OK)
			assert.InEpsilon(b, e2e, *levels[i].E2E.P50, 0.01)
		}
		assert.GreaterOrEqual(b, (levels[1].Start - levels[0].Start).Ms(), 30*20.0, "one follows the other")
	})
}

func TestALevelSettlesOnEitherBackend(t *testing.T) {
	onBothBackends(t, func(b backend) {
		levels := b.run(b.job("-c 1,4 -d 1m --settle --min-time 3s --slo e2e<50ms --no-save")).Levels
		for _, l := range levels {
			assert.Equal(b, results.StoppedSettled, l.Stopped)
		}
		met, missed := levels[0], levels[1]
		assert.True(b, *met.SLOs[0].Met)
		assert.InDelta(b, 3.25, met.Duration, 0.25, "a pass waits for the least time")
		assert.False(b, *missed.SLOs[0].Met)
		assert.Less(b, missed.Duration, 3.0, "a miss does not")
	})
}

func TestASearchFindsTheCapacityOnEitherBackend(t *testing.T) {
	rig.SkipIfShort(t)
	onBothBackends(t, func(b backend) {
		search := func(slo string, o capacity.Options) *results.Capacity {
			job := b.job("--min-time 2s --no-save --slo " + slo)
			job.Scenario.Searching = true
			job.Drive = func(ctx context.Context, e *experiment.Experiment) error {
				return capacity.Run(ctx, e, o, time.Now().Add(time.Hour))
			}
			c := b.run(job).Capacity
			require.Equal(b, results.Found, c.Outcome)
			return c
		}
		assert.Equal(b, 2, *search("e2e<50ms", capacity.Options{By: results.SearchUsers}).Concurrency)

		// With even arrivals nothing waits until the slot is always busy, at 50 a second.
		c := search("e2e<50ms --arrivals even", capacity.Options{})
		assert.True(b, *c.Low <= 50 && 50 < *c.High && *c.High < 1.3**c.Low, "%v to %v", *c.Low, *c.High)
	})
}

func TestAComparisonAlternatesOnEitherBackend(t *testing.T) {
	onBothBackends(t, func(b backend) {
		vs := pipeline.Versus{URL: b.Env["LOADTEST_URL"]}
		sides, err := pipeline.Alternate(b.Context(), b.job("-c 2 -n 32"), vs, "pair")
		require.NoError(b, err)
		require.Len(b, sides, 2)
		assert.NotEmpty(b, sides[0].Method.PairID)
		assert.Equal(b, sides[0].Method.PairID, sides[1].Method.PairID)
		for _, side := range sides {
			require.Len(b, side.Levels, 8)
			for i, l := range side.Levels {
				assert.Equal(b, []int{i + 1, 4}, []int{l.Block, l.Requests.OK})
				assert.InEpsilon(b, 40, *l.E2E.Max, 0.01)
			}
		}
	})
}

func TestASweepRanksOnEitherBackend(t *testing.T) {
	onBothBackends(t, func(b backend) {
		const shared = "-c 2 -n 100 --min-time 1s --slo e2e<50ms --out sweep"
		doc, err := pipeline.RunSweep(b.Context(), &pipeline.SweepJob{
			Job:   b.job(shared),
			Sweep: &scenario.Sweep{Vary: []scenario.Dimension{{Name: "seed", Values: []string{"1", "2"}}}},
			Variant: func(varied []scenario.Setting) (*scenario.Scenario, error) {
				return b.job(shared + " --seed " + varied[0].Value).Scenario, nil
			},
			Check: func() error { return nil },
		})
		require.NoError(b, err)
		assert.Equal(b, []int{1, 1}, rig.Ranks(doc), "equals share a rank")
		for _, v := range doc.Variants {
			assert.Len(b, b.Records(v.Run), 100)
		}
	})
}

func TestTheProbesOfAFitFindTheModelOnEitherBackend(t *testing.T) {
	rig.SkipIfShort(t)
	onBothBackends(t, func(b backend) {
		job := b.job("--max-in-flight 16 --context 1024 --no-save")
		e, err := experiment.Start(b.Context(), job.Scenario, job.Env, job.Backend)
		require.NoError(b, err)
		defer e.Discard()
		found, err := probes.Fit(b.Context(), e, time.Now().Add(30*time.Second), false)
		require.NoError(b, err)
		assert.Equal(b, 1, found.Model.Slots)
		assert.InEpsilon(b, 10, found.Model.Step, 0.05)
	})
}
