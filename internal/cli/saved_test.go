package cli

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (r *rig) read(path string) string {
	data, err := os.ReadFile(path)
	require.NoError(r, err)
	return string(data)
}

func (r *rig) write(path, text string) {
	require.NoError(r, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(r, os.WriteFile(path, []byte(text), 0o666))
}

func (r *rig) rows(text string) (rows []map[string]string) {
	table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	require.NoError(r, err)
	for _, cells := range table[1:] {
		row := map[string]string{}
		for i, name := range table[0] {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func TestASavedRunGivesTheSameReportAndCanBeJudgedAgain(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("error-rate=0.02")
		live := r.run("--rate 10,40 -n 150 --output-tokens 10..60 --slo ttft<1s --out run --json")
		require.Equal(r, 0, live.code)
		assert.True(r, strings.HasPrefix(live.stdout, "{\n  \"kind\": \"run\",\n  \"format\": 1,"))
		assert.Equal(r, live.stdout, r.read("run/run.json"))
		assert.Equal(r, live.stdout, r.run("report run --json").stdout)
		assert.Equal(r, live.stdout, r.run("report run/run.json --json --slo ttft<1s").stdout, "counted again from the records")

		strict := r.level(1, "report run --slo ttft<1ms")
		assert.Equal(r, []float64{0, 0}, []float64{*strict.SLOs[0].Attainment, *strict.Goodput})
		assert.Equal(r, live.stdout, r.read("run/run.json"), "a report changes nothing")

		var record map[string]any
		first, _, _ := strings.Cut(r.read("run/requests.jsonl"), "\n")
		require.NoError(r, json.Unmarshal([]byte(first), &record))
		for key := range strings.FieldsSeq(`level seq due_ms sent_ms first_ms last_ms end_ms connect_ms outcome error_kind
			prompt_tokens output_tokens cached_tokens chunks max_gap_ms`) {
			assert.Contains(r, record, key)
		}
		assert.NotContains(r, record, "prompt")
	})
}

func TestWhereRunsAreSaved(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		const quick = "-c 1 -n 1 --output-tokens 2 "
		r.json(0, quick+"--no-save")
		assert.NoDirExists(r, "results")

		r.json(0, quick+"--label ../a/b")
		r.json(0, quick+"--label ../a/b")
		dirs, _ := filepath.Glob("results/a-b-*/run.json")
		assert.Len(r, dirs, 2, "two runs in one second")

		r.json(0, quick+"--out mine --save-text")
		assert.Equal(r, " re re", r.records("mine")[0].Reply)
		before := r.read("mine/run.json")
		assert.Equal(r, 2, r.run(quick+"--out mine").code)
		assert.Equal(r, before, r.read("mine/run.json"))
	})
}

func TestCSV(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		const quick = "-n 4 --output-tokens 2 --no-save "
		r.json(0, quick+"--label np1 -c 1,2 --csv")
		r.json(0, quick+"--label np1 --rate 3 --csv --slo ttft<1s,errors<1%")
		rows := r.rows(r.read("results/np1.csv"))
		require.Len(r, rows, 3)
		assert.Subset(r, rows[1], map[string]string{"label": "np1", "load.concurrency": "2", "load.rate": "", "ttft_ms.p50": "1", "goodput_per_s": ""})
		assert.Subset(r, rows[2], map[string]string{"load.rate": "3", "slos.met": "true;true", "requests.ok": "4"})

		printed := r.run(quick+"-c 1 --csv - --label", `=cmd|"x",1`).stdout
		assert.Equal(r, `'=cmd|"x",1`, r.rows(printed)[0]["label"])

		// As a spreadsheet saves it, and with the fewer columns of an older version.
		header := strings.Join(strings.Split(printed, ",")[:12], ",")
		r.write("old.csv", "\ufeff"+header+"\r\nold,,,,,,,,,,,")
		r.json(0, quick+"-c 1 --csv old.csv")
		assert.Equal(r, "4", r.rows(r.read("old.csv"))[1]["requests.sent"])

		r.write("other.csv", "a,b\n1,2\n")
		res := r.run(quick + "-c 1 --csv other.csv")
		assert.Equal(r, 2, res.code)
		assert.Contains(r, res.stderr, "its header is not loadtest's")
		assert.Equal(r, "a,b\n1,2\n", r.read("other.csv"))
	})
}

func TestADamagedRunIsRefused(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		r.json(0, "-c 1 -n 3 --output-tokens 2 --out good")
		run, records := r.read("good/run.json"), r.read("good/requests.jsonl")
		_, fewer, _ := strings.Cut(records, "\n")
		for want, files := range map[string][2]string{
			"is damaged, or is not a saved run":   {run[:100], records},
			`its kind is "probe"`:                 {strings.Replace(run, `"run"`, `"probe"`, 1), records},
			"has format 2, and this loadtest":     {strings.Replace(run, `"format": 1`, `"format": 2`, 1), records},
			"requests.jsonl:1 is damaged":         {run, "{oops\n" + records},
			"requests.jsonl:4 is not a record of": {run, records + `{"level":5,"outcome":"ok"}`},
			"has 2 records of level 0, but":       {run, fewer},
		} {
			r.write("bad/run.json", files[0])
			r.write("bad/requests.jsonl", files[1])
			res := r.run("report bad --slo ttft<1s")
			assert.Equal(r, 2, res.code, want)
			assert.Contains(r, res.stderr, want)
		}
	})
}
