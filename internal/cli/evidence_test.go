package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
)

// buffering streams one reply in so many. The others take ten times as long, and arrive all at once.
func buffering(oneIn int) *mock {
	return &mock{answer: func(w *reply, n int) {
		if n%oneIn == 0 {
			w.stream(w.MaxTokens, 5*ms)
			return
		}
		w.sleep(time.Duration(w.MaxTokens) * 50 * ms)
		w.stream(w.MaxTokens, 0)
	}}
}

func TestRequestsThatCouldNotBeJudgedLeaveTheVerdictOpen(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(buffering(4))
		const line = "-c 8 -n 40 --warmup 0 --output-tokens 20 --slo "
		run := r.json(4, line+"itl<10ms@p95")
		l, v := run.Levels[0], run.Levels[0].SLOs[0]
		assert.Equal(r, []int{10, 30}, []int{v.Judged, v.Unknown})
		assert.Nil(r, v.Met)
		assert.InDelta(r, 10, *l.Goodput*l.Duration, 1e-6)
		assert.Contains(r, said(run.Answer, "UNDECIDED"), "30 of 40 requests could not be judged against itl<10ms@p95")
		assert.Contains(r, said(run.Answer, "Why"), "buffering")

		assert.Equal(r, 0, r.run(line+"itl<10ms@p20").code, "it holds whatever the others did")
		assert.Equal(r, 1, r.run(line+"itl<1ms@p95").code, "it is missed whatever the others did")
		assert.Equal(r, 0, r.run(line+"itl<10ms@p95 --no-fail").code)
		assert.Nil(r, r.json(4, "capacity --output-tokens 20 --slo itl<10ms").Capacity.Rate)
	})
}

func TestRequestsThatAnSLODoesNotApplyToLeaveItDecided(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(tenMs)
		for _, more := range []string{"--output-tokens 1..4", "--output-tokens 10 --abandon 50%@30ms"} {
			v := r.level(0, "-c 4 -n 60 --slo itl<50ms "+more).SLOs[0]
			assert.Positive(r, v.Unjudged, more)
		}
	})
}

func TestRepliesThatWereCutPassNoSLO(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(tenMs)
		r.write("long.json", `{"type":"object","required":["aaa","bbb"],"properties":{"aaa":{"type":"string"},"bbb":{"type":"array","minItems":30}}}`)
		for _, slo := range []string{"e2e<1s", "ttft<1s", "errors<1%"} {
			run := r.json(4, "--json-schema long.json --output-tokens 2 -c 4 -n 40 --slo "+slo)
			require.Equal(r, 40, run.Levels[0].Requests.CutByLimit)
			assert.Contains(r, said(run.Answer, "Why"), "raise --output-tokens")
		}
	})
}

func TestErrorsAreLimitedUnlessAnSLOOnErrorsSaysOtherwise(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate(tenMs + ",error-rate=0.3")
		const line = "-c 4 -n 100 --slo ttft<1s@p50" + small
		assert.Contains(r, said(r.json(1, line).Answer, "FAIL"), "errors<5% is assumed")
		r.json(0, line+" --slo errors<50%")
	})
}

func TestAListOfLoadsSaysWhereItBeginsToMiss(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("quick")
		run := r.json(1, "--rate 24,16,8,4 -d 3s --slo ttft<200ms@p95 --out run")
		assert.Equal(r, "ttft<200ms@p95 was missed at rate 16/s", said(run.Answer, "FAIL"))
		assert.Equal(r, "up to 8 requests a second; missed from 16", said(run.Answer, "Met"))
		assert.False(r, run.Levels[0].Diagnosis.Knee || run.Levels[1].Diagnosis.Knee, "a load that missed is no knee")

		// Every view has the same lines: last in the terminal, and first on the page.
		text, page := oneLine(r.run("report run").stdout), r.read("run/report.html")
		var lines []string
		for _, line := range run.Answer.All() {
			lines = append(lines, line.Label+" "+line.Text)
		}
		assert.True(r, strings.HasSuffix(text, strings.Join(lines, " ")), text)
		assert.Regexp(r, `(?s)</h1>.{0,300}<b>FAIL</b> ttft&lt;200ms@p95 was missed at rate 16/s.{0,40}<dt>Met</dt><dd>up to 8 `, page)
		assert.Contains(r, r.run("report run --markdown").stdout, "- **Met:** up to 8 requests a second; missed from 16")
	})
}

// hasNoCapacity requires that a search names no load and no fleet.
func (r *rig) hasNoCapacity(run *results.Run) {
	r.Helper()
	c := run.Capacity
	assert.Equal(r, []any{(*float64)(nil), (*float64)(nil), (*int)(nil)}, []any{c.Rate, c.Low, c.Replicas})
	assert.NotRegexp(r, "CAPACITY|replicas", run.Answer.Headline.String()+said(run.Answer, "Fleet"))
}

func TestAnSLOThatNoLoadMeetsHasNoCapacity(t *testing.T) {
	skipIfShort(t)
	const server, requests = "step=30ms,per-sequence=2ms,", " --prompt-tokens 16 --output-tokens 10 --target-rate 200/s -q"
	virtual(t, func(r *rig) {
		r.simulate(server + "error-rate=0.03")
		run := r.json(1, "capacity --slo errors<1%"+requests)
		r.hasNoCapacity(run)
		assert.Contains(r, said(run.Answer, "FAIL"), "no load meets the SLOs")
	})
	for _, budget := range []string{"", " --budget 50s", " --budget 2m"} {
		virtual(t, func(r *rig) {
			r.simulate(server + "freeze-every=20s,freeze-for=3s")
			r.hasNoCapacity(r.json(4, "capacity --slo ttft<1s@p95"+requests+budget))
		})
	}
}
