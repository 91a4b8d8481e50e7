package pipeline_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestAnExportThatCannotBeWrittenStopsBeforeAnyLoad(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) { // its server fails the test if it is asked for anything
		r.Write("folder/file", "")
		for line, want := range map[string]string{
			"--html folder": `--html "folder": that is a folder; ` +
				`name a file, as in --html report.html`,
			"--html --json":                    "that is a flag",
			"--junit old/run.json":             "that name belongs to a saved run",
			"--html a --junit ./a":             `--html and --junit both name "./a"`,
			"--csv a.csv --requests-csv a.csv": "--csv and --requests-csv both name",
			"--hdr-log a --no-save":            "--hdr-log is made from the saved run; leave out --no-save",
			"--junit - --json":                 "--json and --junit - would both print",
			"report a b --hdr-log c":           "--hdr-log holds one run, and 2 were named",
		} {
			res := r.Run(line)
			assert.Equal(r, 2, res.Code, line)
			assert.Contains(r, res.Stderr, want)
		}
		res := r.Run("--html folder/file/page.html")
		assert.Equal(r, 3, res.Code)
		assert.Contains(r, res.Stderr, "its folder cannot be written to")
	})
}

func TestAFailedExportLeavesTheOldFile(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.JSON(0, "-c 1 -n 3 --output-tokens 2 --out run")
		r.Write("run/requests.jsonl", "")
		for _, flag := range []string{"--html", "--requests-csv", "--hdr-log"} {
			r.Write("old", "old")
			res := r.Run("report run " + flag + " old")
			assert.Equal(r, 2, res.Code, flag)
			assert.Contains(r, res.Stderr, "the file is incomplete")
			assert.Equal(r, "old", r.Read("old"))
		}
	})
}

func TestAFolderThatCannotBeWritten(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		m := &mock.Server{}
		r.Serve(m)
		r.Write("file", "")
		for _, flags := range []string{"--out file/run", "--csv file/rows.csv"} {
			assert.Equal(r, 3, r.Run("-c 1 "+flags).Code)
			assert.Empty(r, m.Log, "found before any load")
		}

		m.Answer = func(w *mock.Reply, _ int) {
			_ = os.RemoveAll("run")
			w.Stream(2, ms)
		}
		res := r.Run("-c 1 -n 3 --out run")
		assert.Equal(r, 3, res.Code)
		assert.Contains(r, res.Stdout, "3 of 3 requests ok")
		assert.NotContains(r, res.Stdout, "Saved")
		assert.Contains(r, res.Stderr, "the run cannot be saved")
	})
}

const (
	levelsHeader = "concurrency,prompt_tokens,output_tokens,ttft_ms.p50,itl_ms.p50\n"
	// oneLevel gives a fit that is never checked, and wildLevels one that fails its check.
	oneLevel   = levelsHeader + "1,100,20,50,10\n"
	goodLevels = oneLevel + "1,200,20,100,10\n1,400,20,200,10\n"
	wildLevels = oneLevel + "1,100,20,900,90\n1,100,20,5,2\n1,100,20,3000,400\n"
)

// refused requires exit 2 with the reason, and that the file is as it was.
func refused(r *rig.Rig, line, file, reason string) {
	r.Helper()
	before := r.Read(file)
	res := r.Run(line)
	assert.Equal(r, 2, res.Code, line)
	assert.Contains(r, res.Stderr, reason, line)
	assert.Equal(r, before, r.Read(file), line)
}

func TestAnOutputNeverReplacesAnInput(t *testing.T) {
	secure := httptest.NewTLSServer(nil)
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	secure.Close()
	profile := (&rig.Rig{T: t}).Read("../profile/testdata/format1.json")
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.JSON(0, "-c 1 -n 3 --output-tokens 2 --out run")
		r.Write("levels.csv", oneLevel)
		require.Equal(r, 0, r.Run("fit levels.csv --out fit.json").Code)
		r.Serve(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { r.Error("it asked", req.URL) }))
		for name, text := range map[string]string{
			"d.csv": "prompt\nhello there\n", "other.csv": "prompt\nhello again\n", "s.yaml": "concurrency: 1\n",
			"trace.csv":   "timestamp_ms,prompt_tokens,output_tokens\n0,5,5\n1,5,5\n",
			"schema.json": `{"type": "object"}`,
			"tools.json":  `[{"name": "search"}]`, "body.json": `{"top_p": 1}`,
			"named.yaml": "dataset: d.csv\n", "server.sh": "exit\n",
		} {
			r.Write(name, text)
		}
		r.Write("cat.png", "\x89PNG\r\n\x1a\n")
		r.Write("cats.jsonl", `{"prompt": "what is it?", "image": "cat.png"}`)
		r.Write("ca.pem", authority)
		for i, c := range []struct{ line, input string }{
			{"--dataset d.csv", "d.csv"},
			{"run named.yaml", "d.csv"},
			{"run s.yaml", "s.yaml"},
			{"--trace trace.csv", "trace.csv"},
			{"--json-schema schema.json", "schema.json"},
			{"--tools tools.json", "tools.json"},
			{"--extra-body @body.json", "body.json"},
			{"--dataset cats.jsonl", "cat.png"},
			{"--url https://server.invalid --ca-cert ca.pem", "ca.pem"},
			{"--sim=fit.json", "fit.json"},
			{"predict fit.json -c 1", "fit.json"},
			{"predict fit.json -c 1 --dataset d.csv", "d.csv"},
			{"capacity --slo ttft<1s --dataset d.csv", "d.csv"},
			{"sweep --vary dataset=d.csv,other.csv", "other.csv"},
			{"sweep --vary dataset=d.csv,oth*.csv", "other.csv"},
			{"sweep --vary a=server.sh --launch=nonesuch{port}={a}", "server.sh"},
			{"compare --vs other.invalid --dataset d.csv", "d.csv"},
			{"compare run run", "run/requests.jsonl"},
			{"report run", "run/run.json"},
		} {
			hard, soft := fmt.Sprint("hard", i), fmt.Sprint("soft", i)
			require.NoError(r, os.Link(c.input, hard))
			require.NoError(r, os.Symlink(c.input, soft))
			absolute, _ := filepath.Abs(c.input)
			flags, names := []string{"html", "junit", "requests-csv", "hdr-log", "csv"}, []string{hard}
			if strings.HasPrefix(c.line, "compare") || strings.HasPrefix(c.line, "sweep") {
				flags = flags[:1]
			}
			if !strings.HasPrefix(c.input, "run/") { // those names are refused in any case
				names = append(names, c.input, "new/../"+c.input, absolute, soft)
			}
			for j, name := range names {
				flag := flags[(i+j)%len(flags)]
				reason := "would destroy the input"
				if flag == "csv" {
					reason = "csv" // its header may be what is found first
				}
				refused(r, c.line+" --"+flag+"="+name, c.input, reason)
			}
		}
		r.Write("profile.html", profile)
		refused(r, "profile profile.html --html profile.html", "profile.html", "would destroy the input")
		refused(r, "fit --sim=fit.json --out fit.json", "fit.json", "would destroy the input")
		refused(r, "fit levels.csv --out levels.csv", "levels.csv", "not overwritten")

		r.Write("dir/report.html", "hello there\n")
		for _, command := range []string{"", "sweep --vary seed=1,2", "compare --vs other.invalid"} {
			refused(r, command+" --dataset dir/report.html --out dir", "dir/report.html", "would destroy the input")
		}
		require.NoError(r, os.Link("d.csv", "dir/chart.svg"))
		refused(r, "--dataset d.csv --svg dir", "d.csv", "would destroy the input")
		left, _ := filepath.Glob("results/*")
		assert.Empty(r, left)
	})
}

func TestAnOutputNeverReplacesAResultOrAnotherOutput(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		const quick = " -c 1 -n 4 --output-tokens 2 "
		r.JSON(0, quick+"--out run --html run/report.html")
		require.Equal(r, 0, r.Run("sweep --vary seed=1,2 --out sweep"+quick).Code)
		r.Run("compare --vs other.invalid --out pair" + quick)
		r.Write("copy.json", r.Read("run/run.json"))
		require.NoError(r, os.Symlink("run/requests.jsonl", "link"))
		require.NoError(r, os.Symlink("unmade", "dangling"))
		for line, file := range map[string]string{
			"--html copy.json": "copy.json", "--junit link": "link", "--csv=sweep/sweep.json": "sweep/sweep.json",
			"--out sweep": "sweep/report.html", "--out pair": "pair/report.html", "fit --out copy.json": "copy.json",
			"sweep --vary seed=1,2 --out pair":       "pair/report.html",
			"compare --vs other.invalid --out sweep": "sweep/report.html",
		} {
			refused(r, line, file, "overwritten")
		}
		for line, reason := range map[string]string{
			"--html unmade --junit dangling": "both name", "--html x --out x": "in the way",
			"--html y --svg y/z": "in the way", "--out new --csv=new/run.json": "belongs to a saved run",
		} {
			refused(r, line, "copy.json", reason)
		}
		r.JSON(0, "report run --html run/report.html --junit dangling")
		assert.Contains(r, r.Read("unmade"), "<testsuite", "a link is written through")
	})
}

func TestCommandsThatStartTogetherEachGetAFolder(t *testing.T) {
	const quick = " -c 1 -n 4 --output-tokens 2"
	for line, file := range map[string]string{
		quick: "run.json", "compare --vs other.invalid" + quick: "compare.json",
		"sweep --vary seed=1,2" + quick: "sweep.json",
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			r.Serve(&mock.Server{})
			for _, wait := range []func() rig.Result{r.Beside(line), r.Beside(line), r.Beside(line)} {
				res := wait()
				assert.NotContains(r, []int{2, 3}, res.Code, res.Stderr)
			}
			saved, _ := filepath.Glob("results/*/" + file)
			assert.Len(r, saved, 3, line)

			first, second := r.Beside(line+" --out mine"), r.Beside(line+" --out mine")
			a, b := first(), second()
			assert.True(r, (a.Code == 2) != (b.Code == 2), "one is refused: %s %s", a.Stderr, b.Stderr)
			assert.FileExists(r, "mine/"+file)
		})
	}
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("levels.csv", oneLevel)
		for _, wait := range []func() rig.Result{r.Beside("fit levels.csv"), r.Beside("fit levels.csv")} {
			wait()
		}
		saved, _ := filepath.Glob("results/*")
		assert.Equal(r, []string{"results/fit-20000101-000000-2.json", "results/fit-20000101-000000.json"}, saved)
	})
}

func TestAFitNeverReplacesABetterOne(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("good.csv", goodLevels)
		r.Write("one.csv", oneLevel)
		r.Write("wild.csv", wildLevels)
		r.Run("fit wild.csv --out f.json")
		require.True(r, r.SavedFit("f.json").Poor())
		for _, table := range []string{"one.csv", "one.csv", "good.csv", "good.csv"} {
			r.Run("fit --out f.json " + table)
			assert.Contains(r, r.SavedFit("f.json").Method.Command, table, "one that is as good replaces it")
		}
		good := r.Read("f.json")
		for i, table := range []string{"wild.csv", "one.csv"} {
			res, beside := r.Run("fit --out f.json "+table), fmt.Sprintf("f-%d.json", i+2)
			assert.Equal(r, good, r.Read("f.json"))
			assert.Contains(r, r.SavedFit(beside).Method.Command, table)
			assert.Contains(r, rig.OneLine(res.Stdout), "Saved "+beside)
			assert.Contains(r, res.Stderr, "f.json is kept")
		}
	})
}
