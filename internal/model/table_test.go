package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// truth writes a server to make tables from. more are further terms of its model.
func truth(r *rig.Rig, more string) {
	r.Write("truth.json", `{"kind": "fit", "format": 1, "check": {}, "model": {"step_ms": 10, "per_sequence_ms": 0.5, `+
		`"prefill_token_ms": 0.05, "overhead_ms": 5`+more+`}}`)
}

// tableOf measures the truth under loads that are "PROMPT OUTPUT USERS". change may alter what it measured.
func tableOf(r *rig.Rig, figures []results.Figure, change func(users int, f results.Figures), loads ...string) {
	text := "prompt-tokens,output-tokens,concurrency,requests,requests.failed"
	for _, figure := range figures {
		text += "," + string(figure)
	}
	for _, load := range loads {
		var prompt, output, users int
		_, err := fmt.Sscan(load, &prompt, &output, &users)
		require.NoError(r, err)
		_, run := rig.Answered[results.Run](r, fmt.Sprintf(
			"predict truth.json --no-save --prompt-tokens %d --output-tokens %d -c %d -n %d",
			prompt, output, users, 5*users))
		l := run.Levels[0]
		measured := l.Pick(figures...)
		if change != nil {
			change(users, measured)
		}
		text += fmt.Sprintf("\n%d,%d,%d,%d,%d", prompt, output, users, 5*users, l.Requests.Failed)
		for _, figure := range figures {
			text += fmt.Sprint(",", measured[figure])
		}
	}
	r.Write("t.csv", text)
}

var means = []results.Figure{results.TTFTMean, results.ITLMean}

func TestLimitsAreFoundFromWhateverFiguresATableHas(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	truth(r, `, "slots": 4`)
	for _, figures := range [][]results.Figure{means, {results.TTFTP99, results.TokenRate}} {
		tableOf(r, figures, nil, "100 30 1", "400 30 2", "100 30 4", "100 30 8", "100 30 12")
		f := rig.Decode[results.Fit](r, 0, "fit t.csv")
		assert.Equal(t, results.Limit{Value: 4, Basis: results.Measured}, f.Limits.Slots, figures)
		assert.Len(t, f.Errors, 2, "only what was given has an error")
	}
}

func TestTheWayOfAdmittingIsTheOneThatFits(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	for _, reserves := range []bool{false, true} {
		truth(r, fmt.Sprintf(`, "kv_tokens": 2000, "reserves_replies": %v`, reserves))
		tableOf(r, means, nil, "50 30 1", "400 30 2", "50 30 12", "50 400 2", "50 400 8", "50 400 12")
		m := rig.Decode[results.Fit](r, 0, "fit t.csv").Model
		assert.Equal(t, reserves, m.ReservesReplies)
		assert.InEpsilon(t, 2000, m.KVTokens, 0.15)
	}
}

func TestFailuresInATableShowABoundedQueue(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	truth(r, `, "slots": 4, "max_in_flight": 6`)
	tableOf(r, means, nil, "100 30 1", "400 30 2", "100 30 5", "100 30 8", "100 30 12")
	assert.Equal(t, 6, rig.Decode[results.Fit](r, 0, "fit t.csv --out fit.json").Limits.InFlight.Value)
	assert.Positive(t, r.Level(1, "predict fit.json -c 10 -n 50 --output-tokens 30").Failures("http_503"))
	assert.Zero(t, r.Level(0, "predict fit.json -c 5 -n 50 --output-tokens 30").Requests.Failed)
}

func TestALevelThatTheModelCannotReproduceIsNamed(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	truth(r, "")
	for _, wild := range []results.Figure{results.TTFTMean, results.ITLP99, results.TokenRate} {
		spoil := func(users int, f results.Figures) {
			if users == 4 {
				f[wild] *= 8
			}
		}
		tableOf(r, []results.Figure{results.TTFTMean, results.ITLMean, results.ITLP99, results.TokenRate}, spoil,
			"100 30 1", "400 30 2", "100 30 4", "100 30 8")
		res := r.Run("fit t.csv")
		assert.Equal(t, 4, res.Code, wild)
		assert.Contains(t, rig.OneLine(res.Stdout), "at concurrency 4, 100 in, 30 out, "+wild.Name()+" was")
	}
}

func TestWhatAFitWasNotGivenIsNotPredicted(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	truth(r, "")
	tableOf(r, []results.Figure{results.TTFTMean}, nil, "100 16 1", "100 16 4", "100 16 8")
	said := rig.OneLine(r.Run("fit t.csv --out fit.json").Stdout)
	assert.Contains(t, said, "It was given no ITL or E2E, and predicts none")
	assert.NotContains(t, said, "of the ITL")

	const load = " -c 2 -n 200 --output-tokens 16"
	for _, line := range []string{"predict fit.json --out p" + load, "report p --slo ttft<1s"} {
		l := r.Level(0, line)
		assert.NotNil(t, l.TTFT.P50)
		assert.Empty(t, l.Pick(results.ITLP50, results.E2EP50, results.TokenRate), line)
		assert.Contains(t, rig.Codes(l), "not_measured")
	}
	assert.Equal(t, 3, r.Run("predict fit.json --slo itl<50ms"+load).Code)
	assert.Equal(t, 3, r.Run("predict fit.json --slo itl<50ms --slo ttft<1s --output-tokens 16").Code)
}

func TestAPredictionIsCorrectedByWhatNearbyLevelsLeftUnexplained(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	truth(r, "")
	// No engine has a TTFT that falls as users are added.
	odd := map[int]float64{1: 60, 2: 55, 4: 50, 8: 46, 16: 42}
	tableOf(r, means, func(users int, f results.Figures) { f[results.TTFTMean] = odd[users] },
		"100 30 1", "100 30 2", "100 30 4", "100 30 8", "100 30 16")
	f := rig.Decode[results.Fit](r, 0, "fit t.csv --out fit.json")
	for _, l := range f.Levels {
		assert.Len(t, l.LeftOut, 2, "each level was left out in turn")
	}

	const requests = " --prompt-tokens 100 --output-tokens 30"
	l := r.Level(0, "predict fit.json --out p -c 12 -d 20s"+requests)
	assert.InEpsilon(t, 43.5, *l.TTFT.Mean, 0.05)
	within := l.Ranges[results.TTFTMean]
	assert.True(t, within[0] < 43.5 && 43.5 < within[1], within)
	assert.InEpsilon(t, 12, *l.Throughput.Requests**l.E2E.Mean/1000, 0.03, "the users kept sending to the end")
	assert.Equal(t, l.TTFT, r.Level(0, "report p --slo ttft<1s").TTFT, "the records have the corrected times")

	slo := " --slo itl<16ms@p50" + requests
	most := *r.JSON(0, "predict fit.json --by concurrency"+slo).Capacity.Concurrency
	assert.Equal(t, 0, r.Run(fmt.Sprint("predict fit.json -c ", most, slo)).Code)
	assert.Equal(t, 1, r.Run(fmt.Sprint("predict fit.json -c ", most+1, slo)).Code)
}

func TestAPredictedDiagnosisNamesWhatTheModelKnows(t *testing.T) {
	r := rig.Actual(t)
	truth(r, `, "kv_tokens": 2000, "token_budget": 256`)
	full := r.Level(0, "predict truth.json -c 8 -n 40 --prompt-tokens 100 --output-tokens 400").Diagnosis
	assert.Equal(t, results.CausePreemption, full.Cause)

	truth(r, `, "token_budget": 256`)
	behindPrompts := r.Level(0, "predict truth.json -c 16 -n 80 --prompt-tokens 4000 --output-tokens 30").Diagnosis
	assert.Equal(t, results.CauseQueueing, behindPrompts.Cause)
	assert.False(t, strings.HasPrefix(behindPrompts.Evidence, "0 of"), behindPrompts.Evidence)
	assert.Contains(t, behindPrompts.Evidence, "the model counted")
}

func TestRepeatsOfOneLoadAreNoCheck(t *testing.T) {
	r := rig.Actual(t)
	truth(r, "")
	tableOf(r, means, nil, "100 30 8", "100 30 8", "100 30 8")
	f := rig.Decode[results.Fit](r, 0, "fit t.csv")
	assert.Equal(t, []any{"NOT CHECKED", 0}, []any{f.Answer.Headline.Label, f.Model.Slots})
}

func TestSlotsThatCouldBeAFullKVCacheAreInDoubt(t *testing.T) {
	rig.SkipIfShort(t)
	r := rig.Actual(t)
	truth(r, `, "kv_tokens": 2000, "reserves_replies": true`)
	tableOf(r, means, nil, "400 50 1", "400 50 2", "400 50 4", "400 50 8", "400 50 12")
	r.Run("fit t.csv --out fit.json")
	const small = " -c 12 -n 120 --prompt-tokens 50 --output-tokens 50"
	want, got := *r.Level(0, "predict truth.json"+small).E2E.P50, r.Level(0, "predict fit.json"+small)
	assert.Contains(t, rig.Codes(got), "extrapolated")
	assert.Less(t, got.Ranges[results.E2EP50][0], 1.1*want)
}

func TestRepliesOfOneTokenTellNoITL(t *testing.T) {
	r := rig.Actual(t)
	truth(r, "")
	tableOf(r, []results.Figure{results.TTFTMean, results.E2EMean}, nil, "100 1 1", "400 1 2", "100 1 4")
	r.Run("fit t.csv --out fit.json")
	assert.Nil(t, r.Level(0, "predict fit.json -c 1 -n 20").ITL.P50)
}

func TestARowInWhichAllFailedIsLeftOutAndStillCounts(t *testing.T) {
	r := rig.Actual(t)
	truth(r, "")
	tableOf(r, means, nil, "100 30 1", "400 30 2", "100 30 4")
	r.Write("t.csv", r.Read("t.csv")+"\n100,30,8,40,40,,")
	f := rig.Decode[results.Fit](r, 0, "fit t.csv")
	assert.Equal(t, []int{3, 40}, []int{len(f.Levels), f.Faults.Failed})
}
