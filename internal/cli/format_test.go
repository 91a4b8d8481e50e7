package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/pkg/stats"
)

// released holds runs as a release saved them. They must never be made again.
var released, _ = filepath.Abs("testdata/format1")

// keeps checks that now has all that was saved. It may have more.
func keeps(t *testing.T, path string, saved, now any) {
	switch saved := saved.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for key, value := range saved {
			if assert.Contains(t, fields, key, path) {
				keeps(t, path+"."+key, value, fields[key])
			}
		}
	case []any:
		if items, _ := now.([]any); assert.Len(t, items, len(saved), path) {
			for i := range saved {
				keeps(t, fmt.Sprint(path, ".", i), saved[i], items[i])
			}
		}
	default:
		assert.Equal(t, saved, now, path)
	}
}

func (r *rig) parse(text string) (v any) {
	require.NoError(r, json.Unmarshal([]byte(text), &v), text)
	return v
}

func TestRunsOfFormat1OpenWhole(t *testing.T) {
	for _, name := range []string{"mix", "sweep", "capacity", "shard0", "shard1", "merged"} {
		r := actual(t)
		require.NoError(t, os.CopyFS(name, os.DirFS(filepath.Join(released, name))))
		res := r.run("report --json --html page.html " + name)
		keeps(t, name, r.parse(r.read(name+"/run.json")), r.parse(res.stdout))
		assert.FileExists(t, "page.html")

		records, i := r.records(name), 0
		for line := range strings.Lines(r.read(name + "/requests.jsonl")) {
			again, err := json.Marshal(records[i])
			require.NoError(t, err)
			keeps(t, name, r.parse(line), r.parse(string(again)))
			i++
		}

		saved, recounted := r.json(res.code, "report "+name), r.json(0, "report --slo e2e<1m@p50,errors<50% "+name)
		for i, l := range saved.Levels {
			again := recounted.Levels[i]
			assert.Equal(t, l.Requests, again.Requests)
			assert.Equal(t, []stats.Summary{l.TTFT, l.ITL, l.E2E, l.Gap}, []stats.Summary{again.TTFT, again.ITL, again.E2E, again.Gap})
		}
	}
}

func TestShardsOfFormat1StillMerge(t *testing.T) {
	r := actual(t)
	require.NoError(t, os.CopyFS(".", os.DirFS(released)))
	want, got := r.level(0, "report merged"), r.level(0, "merge shard0 shard1")
	assert.Equal(t, []stats.Summary{want.TTFT, want.Gap}, []stats.Summary{got.TTFT, got.Gap})
}

func TestANewerFormatIsRefused(t *testing.T) {
	r := actual(t)
	r.write("new/run.json", `{"kind": "run", "format": 2, "levels": "changed"}`)
	for _, line := range []string{"report new", "merge new", "compare new new"} {
		res := r.run(line)
		assert.Equal(t, 2, res.code)
		assert.Contains(t, res.stderr, "has format 2, and this loadtest reads up to 1; install a newer one")
	}
}

func TestASignalEndsTheReadingOfRecords(t *testing.T) {
	r := actual(t)
	require.NoError(t, os.CopyFS(".", os.DirFS(released)))
	for _, line := range []string{"report --slo ttft<1s mix", "merge shard0 shard1", "compare mix mix"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(Signal(2))
		r.ctx = ctx
		res := r.run(line)
		assert.Equal(t, result{code: 130, took: res.took}, res, line)
	}
}

func TestARunOfFormat1IsJudgedByTodaysRules(t *testing.T) {
	r := actual(t)
	require.NoError(t, os.CopyFS(".", os.DirFS(released)))
	l := r.level(0, "report merged")
	assert.Equal(t, []int{l.Requests.OK, l.Requests.Sent}, []int{l.Assumed.Within(), l.Assumed.Judged})
	assert.Equal(t, 0, r.run("compare sweep sweep").code)
	assert.Contains(t, r.run("compare sweep mix").stderr, "the load (")
}
