package cli

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
)

const (
	levelsHeader = "concurrency,prompt_tokens,output_tokens,ttft_ms.p50,itl_ms.p50\n"
	// oneLevel gives a fit that is never checked, and wildLevels one that fails its check.
	oneLevel   = levelsHeader + "1,100,20,50,10\n"
	goodLevels = oneLevel + "1,200,20,100,10\n1,400,20,200,10\n"
	wildLevels = oneLevel + "1,100,20,900,90\n1,100,20,5,2\n1,100,20,3000,400\n"
)

// refused requires exit 2 with the reason, and that the file is as it was.
func (r *rig) refused(line, file, reason string) {
	r.Helper()
	before := r.read(file)
	res := r.run(line)
	assert.Equal(r, 2, res.code, line)
	assert.Contains(r, res.stderr, reason, line)
	assert.Equal(r, before, r.read(file), line)
}

func TestAnOutputNeverReplacesAnInput(t *testing.T) {
	secure := httptest.NewTLSServer(nil)
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	secure.Close()
	profile := (&rig{T: t}).read("../profile/testdata/format1.json")
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		r.json(0, "-c 1 -n 3 --output-tokens 2 --out run")
		r.write("levels.csv", oneLevel)
		require.Equal(r, 0, r.run("fit levels.csv --out fit.json").code)
		r.serve(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { r.Error("it asked", req.URL) }))
		for name, text := range map[string]string{
			"d.csv": "prompt\nhello there\n", "other.csv": "prompt\nhello again\n", "s.yaml": "concurrency: 1\n",
			"trace.csv": "timestamp,prompt_tokens,output_tokens\n0,5,5\n1,5,5\n", "schema.json": `{"type": "object"}`,
			"tools.json": `[{"name": "search"}]`, "body.json": `{"top_p": 1}`,
			"named.yaml": "dataset: d.csv\n", "server.sh": "exit\n",
		} {
			r.write(name, text)
		}
		r.write("cat.png", "\x89PNG\r\n\x1a\n")
		r.write("cats.jsonl", `{"prompt": "what is it?", "image": "cat.png"}`)
		r.write("ca.pem", authority)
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
				r.refused(c.line+" --"+flag+"="+name, c.input, reason)
			}
		}
		r.write("profile.html", profile)
		r.refused("profile profile.html --html profile.html", "profile.html", "would destroy the input")
		r.refused("fit --sim=fit.json --out fit.json", "fit.json", "would destroy the input")
		r.refused("fit levels.csv --out levels.csv", "levels.csv", "not overwritten")

		r.write("dir/report.html", "hello there\n")
		for _, command := range []string{"", "sweep --vary seed=1,2", "compare --vs other.invalid"} {
			r.refused(command+" --dataset dir/report.html --out dir", "dir/report.html", "would destroy the input")
		}
		require.NoError(r, os.Link("d.csv", "dir/chart.svg"))
		r.refused("--dataset d.csv --svg dir", "d.csv", "would destroy the input")
		left, _ := filepath.Glob("results/*")
		assert.Empty(r, left)
	})
}

func TestAnOutputNeverReplacesAResultOrAnotherOutput(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		const quick = " -c 1 -n 4 --output-tokens 2 "
		r.json(0, quick+"--out run --html run/report.html")
		require.Equal(r, 0, r.run("sweep --vary seed=1,2 --out sweep"+quick).code)
		r.run("compare --vs other.invalid --out pair" + quick)
		r.write("copy.json", r.read("run/run.json"))
		require.NoError(r, os.Symlink("run/requests.jsonl", "link"))
		require.NoError(r, os.Symlink("unmade", "dangling"))
		for line, file := range map[string]string{
			"--html copy.json": "copy.json", "--junit link": "link", "--csv=sweep/sweep.json": "sweep/sweep.json",
			"--out sweep": "sweep/report.html", "--out pair": "pair/report.html", "fit --out copy.json": "copy.json",
			"sweep --vary seed=1,2 --out pair":       "pair/report.html",
			"compare --vs other.invalid --out sweep": "sweep/report.html",
		} {
			r.refused(line, file, "overwritten")
		}
		for line, reason := range map[string]string{
			"--html unmade --junit dangling": "both name", "--html x --out x": "in the way",
			"--html y --svg y/z": "in the way", "--out new --csv=new/run.json": "belongs to a saved run",
		} {
			r.refused(line, "copy.json", reason)
		}
		r.json(0, "report run --html run/report.html --junit dangling")
		assert.Contains(r, r.read("unmade"), "<testsuite", "a link is written through")
	})
}

func TestCommandsThatStartTogetherEachGetAFolder(t *testing.T) {
	const quick = " -c 1 -n 4 --output-tokens 2"
	for line, file := range map[string]string{
		quick: "run.json", "compare --vs other.invalid" + quick: "compare.json",
		"sweep --vary seed=1,2" + quick: "sweep.json",
	} {
		virtual(t, func(r *rig) {
			r.serve(&mock{})
			for _, wait := range []func() result{r.beside(line), r.beside(line), r.beside(line)} {
				res := wait()
				assert.NotContains(r, []int{2, 3}, res.code, res.stderr)
			}
			saved, _ := filepath.Glob("results/*/" + file)
			assert.Len(r, saved, 3, line)

			first, second := r.beside(line+" --out mine"), r.beside(line+" --out mine")
			a, b := first(), second()
			assert.True(r, (a.code == 2) != (b.code == 2), "one is refused: %s %s", a.stderr, b.stderr)
			assert.FileExists(r, "mine/"+file)
		})
	}
	virtual(t, func(r *rig) {
		r.write("levels.csv", oneLevel)
		for _, wait := range []func() result{r.beside("fit levels.csv"), r.beside("fit levels.csv")} {
			wait()
		}
		saved, _ := filepath.Glob("results/*")
		assert.Equal(r, []string{"results/fit-20000101-000000-2.json", "results/fit-20000101-000000.json"}, saved)
	})
}

func (r *rig) savedFit(path string) *results.Fit {
	f, err := store.ReadFit(path)
	require.NoError(r, err)
	return f
}

func TestAFitNeverReplacesABetterOne(t *testing.T) {
	virtual(t, func(r *rig) {
		r.write("good.csv", goodLevels)
		r.write("one.csv", oneLevel)
		r.write("wild.csv", wildLevels)
		r.run("fit wild.csv --out f.json")
		require.True(r, r.savedFit("f.json").Poor())
		for _, table := range []string{"one.csv", "one.csv", "good.csv", "good.csv"} {
			r.run("fit --out f.json " + table)
			assert.Contains(r, r.savedFit("f.json").Method.Command, table, "one that is as good replaces it")
		}
		good := r.read("f.json")
		for i, table := range []string{"wild.csv", "one.csv"} {
			res, beside := r.run("fit --out f.json "+table), fmt.Sprintf("f-%d.json", i+2)
			assert.Equal(r, good, r.read("f.json"))
			assert.Contains(r, r.savedFit(beside).Method.Command, table)
			assert.Contains(r, oneLine(res.stdout), "Saved "+beside)
			assert.Contains(r, res.stderr, "f.json is kept")
		}
	})
}

func TestAFitThatBreaksOffSavesWhatWasMeasured(t *testing.T) {
	skipIfShort(t)
	virtual(t, func(r *rig) {
		r.simulate(slowServer)
		for i, after := range []time.Duration{15 * time.Second, 100 * time.Second} {
			r.interruptAfter(after)
			res := r.run("fit --out f.json")
			assert.Equal(r, []any{130, after}, []any{res.code, res.took})
			f := r.savedFit([]string{"f.json", "f-2.json"}[i])
			assert.True(r, f.Poor())
			assert.Contains(r, oneLine(res.stderr), "the measuring was interrupted")
			assert.InEpsilon(r, 40, f.Levels[0].Measured["itl_ms.p50"], 0.1)
			assert.InEpsilon(r, 40, f.Levels[0].Predicted["itl_ms.p50"], 0.1)
		}

		r.interruptAfter(ms)
		assert.Equal(r, 130, r.run("fit --out nothing.json").code)
		assert.NoFileExists(r, "nothing.json")

		healthy, dies := r.simulator(slowServer), time.Now().Add(20*time.Second)
		r.serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if time.Now().After(dies) {
				panic(http.ErrAbortHandler)
			}
			healthy.ServeHTTP(w, req)
		}))
		assert.NotEqual(r, 0, r.run("fit --out lost.json").code)
		assert.True(r, r.savedFit("lost.json").Poor())
	})
}
