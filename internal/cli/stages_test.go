package cli

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/stats"
)

// said is the text of an answer's line with that label.
func said(a *results.Answer, label string) string {
	var texts []string
	for _, line := range a.All() {
		if line.Label == label {
			texts = append(texts, line.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// writeSpike writes a long calm, a spike with these further keys, and a recovery.
func (r *rig) writeSpike(more string) {
	r.write("spike.yaml", `output-tokens: 8
slo: ttft<300ms@p50
stages:
  - {name: calm, rate: 20/s, duration: 25s}
  - {name: spike, rate: 150/s, duration: 2s`+more+`}
  - {name: after, rate: 5/s, duration: 10s}
`)
}

func TestACalmDoesNotHideASpikeThatMissed(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("step=20ms")
		r.writeSpike("")
		run := r.json(1, "run spike.yaml --out run --junit slos.xml")
		l := run.Levels[0]
		require.True(r, *l.SLOs[0].Met, "the sum of the stages passes")
		assert.Equal(r, `ttft<300ms@p50 was missed in the stage "spike"`, said(run.Answer, "FAIL"))
		assert.Contains(r, said(run.Answer, "Met"), `in "calm"; missed in "spike"`)
		assert.Regexp(r, `stage spike"[^>]*>\s*<failure`, r.read("slos.xml"))
		assert.Contains(r, r.run("list .").stdout, " fail")

		assert.Equal(r, `a backlog in the stage "spike", which then cleared`, l.Diagnosis.Backlog)
		assert.NotEqual(r, stats.Violated, l.Little.Verdict)
		res := r.run("report run")
		assert.NotRegexp(r, "GROWING|was growing", res.stdout+res.stderr+r.read("run/report.html"))
	})
}

func TestABacklogThatTheLastStageBuildsIsStillGrowing(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("step=20ms")
		r.write("s.yaml", "output-tokens: 8\nstages: [{rate: 5/s, duration: 5s}, {name: peak, rate: 45/s, duration: 10s}]")
		assert.Equal(r, `a backlog in the stage "peak", and the queue was still growing at the end`, r.level(0, "run s.yaml").Diagnosis.Backlog)
	})
}

func TestAStageMayHaveItsOwnSLOOrNone(t *testing.T) {
	const stages = `output-tokens: 2
slo: ttft<300ms
stages:
  - {name: calm, rate: 5/s, duration: 6s}
  - {name: flood, rate: 40/s, duration: 3s, slo: %s}
`
	for own, code := range map[string]int{"None": 0, "[ttft<5s, errors<90%]": 0, "ttft<5s@p10": 1, "[ttft<500ms, errors<90%]": 1} {
		virtual(t, func(r *rig) {
			// In the flood it is slow, and fails one request in four.
			began := time.Now()
			r.serve(&mock{answer: func(w *reply, n int) {
				if time.Since(began) > 6*time.Second && n%4 == 0 {
					http.Error(w, "busy", http.StatusServiceUnavailable)
					return
				} else if time.Since(began) > 6*time.Second {
					w.sleep(time.Second)
				}
				w.stream(2, ms)
			}})
			own := strings.Replace(own, "ttft<5s,", "ttft<5s@p50,", 1)
			r.write("s.yaml", strings.Replace(stages, "%s", own, 1))
			l := r.level(code, "run s.yaml --warmup 0 --out run")
			assert.Equal(r, l.Stages[0].Requests.Sent, l.SLOs[0].Judged, "the run's SLO holds only in the calm")
			assert.Equal(r, code, r.run("report run --slo e2e<400ms").code, own)
		})
	}
	r := actual(t)
	r.write("s.yaml", strings.Replace(stages, "%s", "[none, ttft<1s]", 1))
	assert.Contains(t, r.run("run s.yaml --sim").stderr, "s.yaml:5: slo: none contradicts")
}

func TestAStageWithTooFewRequestsCannotFailTheRun(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, n int) {
			if n <= 3 {
				w.sleep(time.Second)
			}
			w.stream(2, ms)
		}})
		r.write("s.yaml", "slo: ttft<300ms\nstages: [{name: start, rate: 1/s, duration: 3s}, {name: rest, rate: 20/s, duration: 10s}]")
		run := r.json(0, "run s.yaml --arrivals even --warmup 0 --output-tokens 2")
		require.False(r, *run.Levels[0].Stages[0].SLOs[0].Met)
		assert.Equal(r, `in "rest"; too few requests to tell in "start"`, said(run.Answer, "Met"))

		r.write("s.yaml", "stages: [{rate: 1/s, duration: 3s, slo: ttft<1us}]")
		assert.Contains(r, said(r.json(4, "run s.yaml --arrivals even").Answer, "UNDECIDED"), "no stage had enough requests")
	})
}

func TestAClassesSLOHoldsInEachStage(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("step=20ms")
		r.writeSpike("")
		r.write("mix.yaml", strings.Replace(r.read("spike.yaml"), "slo: ttft<300ms@p50", "classes: [{name: a}, {name: b, slo: ttft<300ms@p50}]", 1))
		assert.Equal(r, `b: ttft<300ms@p50 was missed in the stage "spike"`, said(r.json(1, "run mix.yaml").Answer, "FAIL"))
	})
}

func TestAPassSaysWhenLaterStagesNeverRan(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("step=20ms")
		r.writeSpike("")
		a := r.json(0, "run spike.yaml -d 3s").Answer
		assert.Contains(r, said(a, "PASS"), "cut the stages short")
		assert.Equal(r, `in "calm"; no request was sent in "spike", "after"`, said(a, "Met"))
		assert.Contains(r, said(r.json(0, "run spike.yaml -n 100").Answer, "PASS"), "cut the stages short")
	})
}
