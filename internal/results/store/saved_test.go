package store_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestASavedRunGivesTheSameReportAndCanBeJudgedAgain(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("error-rate=0.02")
		live := r.Run("--rate 10,40 -n 150 --output-tokens 10..60 --slo ttft<1s --out run --json")
		require.Equal(r, 0, live.Code)
		assert.True(r, strings.HasPrefix(live.Stdout, "{\n  \"kind\": \"run\",\n  \"format\": 1,"))
		assert.Equal(r, live.Stdout, r.Read("run/run.json"))
		assert.Equal(r, live.Stdout, r.Run("report run --json").Stdout)
		assert.Equal(r, live.Stdout, r.Run("report run/run.json --json --slo ttft<1s").Stdout,
			"counted again from the records")

		strict := r.Level(1, "report run --slo ttft<1ms")
		assert.Equal(r, []float64{0, 0}, []float64{*strict.SLOs[0].Attainment, *strict.Goodput})
		assert.Equal(r, live.Stdout, r.Read("run/run.json"), "a report changes nothing")

		var record map[string]any
		first, _, _ := strings.Cut(r.Read("run/requests.jsonl"), "\n")
		require.NoError(r, json.Unmarshal([]byte(first), &record))
		for key := range strings.FieldsSeq(
			`level seq due_ms sent_ms first_ms last_ms end_ms connect_ms outcome error_kind
			prompt_tokens output_tokens cached_tokens chunks max_gap_ms`) {
			assert.Contains(r, record, key)
		}
		assert.NotContains(r, record, "prompt")
	})
}

func TestWhereRunsAreSaved(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		const quick = "-c 1 -n 1 --output-tokens 2 "
		r.JSON(0, quick+"--no-save")
		assert.NoDirExists(r, "results")

		r.JSON(0, quick+"--label ../a/b")
		r.JSON(0, quick+"--label ../a/b")
		dirs, _ := filepath.Glob("results/a-b-*/run.json")
		assert.Len(r, dirs, 2, "two runs in one second")

		r.JSON(0, quick+"--out mine --save-text")
		assert.Equal(r, " re re", r.Records("mine")[0].Reply)
		before := r.Read("mine/run.json")
		assert.Equal(r, 2, r.Run(quick+"--out mine").Code)
		assert.Equal(r, before, r.Read("mine/run.json"))
	})
}

func TestADamagedRunIsRefused(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.JSON(0, "-c 1 -n 3 --output-tokens 2 --out good")
		run, records := r.Read("good/run.json"), r.Read("good/requests.jsonl")
		_, fewer, _ := strings.Cut(records, "\n")
		for want, files := range map[string][2]string{
			"is damaged, or is not a saved run":   {run[:100], records},
			`its kind is "probe"`:                 {strings.Replace(run, `"run"`, `"probe"`, 1), records},
			"has format 2, and this loadtest":     {strings.Replace(run, `"format": 1`, `"format": 2`, 1), records},
			"requests.jsonl:1 is damaged":         {run, "{oops\n" + records},
			"requests.jsonl:4 is not a record of": {run, records + `{"level":5,"outcome":"ok"}`},
			"has 2 records of level 0, but":       {run, fewer},
		} {
			r.Write("bad/run.json", files[0])
			r.Write("bad/requests.jsonl", files[1])
			res := r.Run("report bad --slo ttft<1s")
			assert.Equal(r, 2, res.Code, want)
			assert.Contains(r, res.Stderr, want)
		}
	})
}
