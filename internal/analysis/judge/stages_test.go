package judge_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

// writeSpike writes a long calm, a spike with these further keys, and a recovery.
func writeSpike(r *rig.Rig, more string) {
	r.Write("spike.yaml", `output-tokens: 8
slo: ttft<300ms@p50
stages:
  - {name: calm, rate: 20/s, duration: 25s}
  - {name: spike, rate: 150/s, duration: 2s`+more+`}
  - {name: after, rate: 5/s, duration: 10s}
`)
}

func TestACalmDoesNotHideASpikeThatMissed(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=20ms")
		writeSpike(r, "")
		run := r.JSON(1, "run spike.yaml --out run --junit slos.xml")
		l := run.Levels[0]
		require.True(r, *l.SLOs[0].Met, "the sum of the stages passes")
		assert.Equal(r, `ttft<300ms@p50 was missed in the stage "spike"`, rig.Said(run.Answer, "FAIL"))
		assert.Contains(r, rig.Said(run.Answer, "Met"), `in "calm"; missed in "spike"`)
		assert.Regexp(r, `stage spike"[^>]*>\s*<failure`, r.Read("slos.xml"))
		assert.Contains(r, r.Run("list .").Stdout, " fail")

		assert.Equal(r, `a backlog in the stage "spike", which then cleared`, l.Diagnosis.Backlog)
		assert.NotEqual(r, stats.Violated, l.Little.Verdict)
		res := r.Run("report run")
		assert.NotRegexp(r, "GROWING|was growing", res.Stdout+res.Stderr+r.Read("run/report.html"))
	})
}

func TestTheAnswerIsAboutOneStageThatClearlyMissed(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("slots=8,step=20ms,freeze-every=40s,freeze-for=3s")
		r.Write("s.yaml", `output-tokens: 20
slo: ttft<1s@p97
stages:
  - {name: evening, rate: 4/s, duration: 50s}
  - {name: spike, rate: 25/s, duration: 6s}
  - {name: morning, rate: 4/s, duration: 10s}
`)
		a := r.JSON(1, "run s.yaml").Answer
		require.Contains(r, rig.Said(a, "Met"), `missed in "evening", "spike"`, "a freeze hit the evening")
		assert.Contains(r, rig.Said(a, "FAIL"), `"spike"`)
		assert.Contains(r, rig.Said(a, "Sure?"), `"spike"`)
		assert.Regexp(r, `^[6-9]\d`, rig.Said(a, "How far"))
		assert.Regexp(r, "^queueing", rig.Said(a, "Why"))
	})
}

func TestABacklogThatTheLastStageBuildsIsStillGrowing(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=20ms")
		r.Write("s.yaml",
			"output-tokens: 8\nstages: [{rate: 5/s, duration: 5s}, {name: peak, rate: 45/s, duration: 10s}]")
		assert.Equal(r, `a backlog in the stage "peak", and the queue was still growing at the end`,
			r.Level(0, "run s.yaml").Diagnosis.Backlog)
	})
}

func TestAStageMayHaveItsOwnSLOOrNone(t *testing.T) {
	const stages = `output-tokens: 2
slo: ttft<300ms
stages:
  - {name: calm, rate: 5/s, duration: 6s}
  - {name: flood, rate: 40/s, duration: 3s, slo: %s}
`
	for own, code := range map[string]int{
		"None": 0, "[ttft<5s, errors<90%]": 0, "ttft<5s@p10": 1, "[ttft<500ms, errors<90%]": 1,
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			// In the flood it is slow, and fails one request in four.
			began := time.Now()
			r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
				if time.Since(began) > 6*time.Second && n%4 == 0 {
					http.Error(w, "busy", http.StatusServiceUnavailable)
					return
				} else if time.Since(began) > 6*time.Second {
					w.Sleep(time.Second)
				}
				w.Stream(2, ms)
			}})
			own := strings.Replace(own, "ttft<5s,", "ttft<5s@p50,", 1)
			r.Write("s.yaml", strings.Replace(stages, "%s", own, 1))
			l := r.Level(code, "run s.yaml --warmup 0 --out run")
			assert.Equal(r, l.Stages[0].Requests.Sent, l.SLOs[0].Judged, "the run's SLO holds only in the calm")
			assert.Equal(r, code, r.Run("report run --slo e2e<400ms").Code, own)
		})
	}
	r := rig.Actual(t)
	r.Write("s.yaml", strings.Replace(stages, "%s", "[none, ttft<1s]", 1))
	assert.Contains(t, r.Run("run s.yaml --sim").Stderr, "s.yaml:5: slo: none contradicts")
}

func TestAStageWithTooFewRequestsCannotFailTheRun(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			if n <= 3 {
				w.Sleep(time.Second)
			}
			w.Stream(2, ms)
		}})
		r.Write("s.yaml", "slo: ttft<300ms\nstages: [{name: start, rate: 1/s, duration: 3s}, {name: rest, rate: "+
			"20/s, duration: 10s}]")
		run := r.JSON(0, "run s.yaml --arrivals even --warmup 0 --output-tokens 2")
		require.False(r, *run.Levels[0].Stages[0].SLOs[0].Met)
		assert.Equal(r, `in "rest"; too few requests to tell in "start"`, rig.Said(run.Answer, "Met"))

		r.Write("s.yaml", "stages: [{rate: 1/s, duration: 3s, slo: ttft<1us}]")
		assert.Contains(r, rig.Said(r.JSON(4, "run s.yaml --arrivals even").Answer, "UNDECIDED"),
			"no stage had enough requests")
	})
}

func TestAClassesSLOHoldsInEachStage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=20ms")
		writeSpike(r, "")
		r.Write("mix.yaml", strings.Replace(r.Read("spike.yaml"), "slo: ttft<300ms@p50",
			"classes: [{name: a}, {name: b, slo: ttft<300ms@p50}]", 1))
		assert.Equal(r, `b: ttft<300ms@p50 was missed in the stage "spike"`,
			rig.Said(r.JSON(1, "run mix.yaml").Answer, "FAIL"))
	})
}

func TestAPassSaysWhenLaterStagesNeverRan(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("step=20ms")
		writeSpike(r, "")
		a := r.JSON(0, "run spike.yaml -d 3s").Answer
		assert.Contains(r, rig.Said(a, "PASS"), "cut the stages short")
		assert.Equal(r, `in "calm"; no request was sent in "spike", "after"`, rig.Said(a, "Met"))
		assert.Contains(r, rig.Said(r.JSON(0, "run spike.yaml -n 100").Answer, "PASS"), "cut the stages short")
	})
}
