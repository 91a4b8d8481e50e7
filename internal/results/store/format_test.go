package store_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/cli"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestAFitOfTheFirstFormatStillPredicts(t *testing.T) {
	text, err := os.ReadFile("testdata/format1/fit.json")
	require.NoError(t, err)
	r := rig.Actual(t)
	r.Write("fit.json", string(text))
	assert.InEpsilon(t, 18.6, *r.Level(0, "predict fit.json -c 1 -n 100").ITL.P50, 0.05)
}

// released holds runs as a release saved them. They must never be made again.
var released, _ = filepath.Abs("testdata/format1")

func parse(r *rig.Rig, text string) (v any) {
	require.NoError(r, json.Unmarshal([]byte(text), &v), text)
	return v
}

func TestRunsOfFormat1OpenWhole(t *testing.T) {
	for _, name := range []string{"mix", "sweep", "capacity", "shard0", "shard1", "merged"} {
		r := rig.Actual(t)
		require.NoError(t, os.CopyFS(name, os.DirFS(filepath.Join(released, name))))
		res := r.Run("report --json --html page.html " + name)
		rig.Keeps(t, name, parse(r, r.Read(name+"/run.json")), parse(r, res.Stdout))
		assert.FileExists(t, "page.html")

		records, i := r.Records(name), 0
		for line := range strings.Lines(r.Read(name + "/requests.jsonl")) {
			again, err := json.Marshal(records[i])
			require.NoError(t, err)
			rig.Keeps(t, name, parse(r, line), parse(r, string(again)))
			i++
		}

		saved, recounted := r.JSON(res.Code, "report "+name), r.JSON(0, "report --slo e2e<1m@p50,errors<50% "+name)
		for i, l := range saved.Levels {
			again := recounted.Levels[i]
			assert.Equal(t, l.Requests, again.Requests)
			assert.Equal(t, []stats.Summary{l.TTFT, l.ITL, l.E2E, l.Gap},
				[]stats.Summary{again.TTFT, again.ITL, again.E2E, again.Gap})
		}
	}
}

func TestShardsOfFormat1StillMerge(t *testing.T) {
	r := rig.Actual(t)
	require.NoError(t, os.CopyFS(".", os.DirFS(released)))
	want, got := r.Level(0, "report merged"), r.Level(0, "merge shard0 shard1")
	assert.Equal(t, []stats.Summary{want.TTFT, want.Gap}, []stats.Summary{got.TTFT, got.Gap})
}

func TestANewerFormatIsRefused(t *testing.T) {
	r := rig.Actual(t)
	r.Write("new/run.json", `{"kind": "run", "format": 2, "levels": "changed"}`)
	for _, line := range []string{"report new", "merge new", "compare new new"} {
		res := r.Run(line)
		assert.Equal(t, 2, res.Code)
		assert.Contains(t, res.Stderr, "has format 2, and this loadtest reads up to 1; install a newer one")
	}
}

func TestASignalEndsTheReadingOfRecords(t *testing.T) {
	r := rig.Actual(t)
	require.NoError(t, os.CopyFS(".", os.DirFS(released)))
	for _, line := range []string{"report --slo ttft<1s mix", "merge shard0 shard1", "compare mix mix"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cli.Signal(2))
		r.Ctx = ctx
		res := r.Run(line)
		assert.Equal(t, rig.Result{Code: 130, Took: res.Took}, res, line)
	}
}

func TestARunOfFormat1IsJudgedByTodaysRules(t *testing.T) {
	r := rig.Actual(t)
	require.NoError(t, os.CopyFS(".", os.DirFS(released)))
	l := r.Level(0, "report merged")
	assert.Equal(t, []int{l.Requests.OK, l.Requests.Sent}, []int{l.Assumed.Within(), l.Assumed.Judged})
	assert.Equal(t, 0, r.Run("compare sweep sweep").Code)
	assert.Contains(t, r.Run("compare sweep mix").Stderr, "the load (")
}
