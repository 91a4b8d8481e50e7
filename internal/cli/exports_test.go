package cli

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/pkg/stats"
)

func TestThePageOfALiveRunIsThatOfItsFiles(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("error-rate=0.05")
		res := r.run("--rate 10,40 -n 120 --warmup 5 --output-tokens 4..12 --slo ttft<1s@p50,errors<20% --out run")
		require.Equal(r, 0, res.code, res.stderr)
		assert.Regexp(r, `Charts +run.report\.html`, res.stdout)
		live := r.read("run/report.html")

		require.Equal(r, 0, r.run("report run --html new/page.html").code)
		assert.True(r, live == r.read("new/page.html"))

		require.Equal(r, 1, r.run("report run --slo ttft<1ms,errors<20% --html strict.html").code)
		assert.Contains(r, r.read("strict.html"), "<b>FAIL</b> ttft&lt;1ms@p95 was missed")
	})
}

func TestAnInterruptedOrUnsavedRunHasAPage(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		r.interruptAfter(time.Second)
		require.Equal(r, 130, r.run("-c 2 -d 1m --out run").code)
		assert.Contains(r, r.read("run/report.html"), "INTERRUPTED")

		require.Equal(r, 0, r.run("-c 2 -n 4 --no-save --html only.html").code)
		assert.Contains(r, r.read("only.html"), "TTFT by percentile")
		assert.NoDirExists(r, "results")
	})
}

type junitSuite struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Cases    []struct {
		Name    string  `xml:"name,attr"`
		Failure *string `xml:"failure"`
		Error   *string `xml:"error"`
	} `xml:"testcase"`
}

// junit runs a command, and gives each case's name and result.
func (r *rig) junit(code int, line string) (suite junitSuite, cases []string) {
	r.Helper()
	res := r.run(line + " --no-save --junit -")
	require.Equal(r, code, res.code, res.stderr)
	var all struct {
		Suite junitSuite `xml:"testsuite"`
	}
	require.NoError(r, xml.Unmarshal([]byte(res.stdout), &all))
	for _, c := range all.Suite.Cases {
		cases = append(cases, c.Name+map[[2]bool]string{{true, false}: " failed", {false, true}: " erred"}[[2]bool{c.Failure != nil, c.Error != nil}])
	}
	return all.Suite, cases
}

func TestJUnitAgreesWithTheExitCode(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("slots=1")
		const quick = "-n 20 --output-tokens 8 "
		suite, cases := r.junit(1, quick+"-c 1,8 --slo ttft<100ms")
		assert.Equal(r, []string{"verdict failed", "ttft<100ms@p95 at concurrency 1", "ttft<100ms@p95 at concurrency 8 failed"}, cases)
		assert.Equal(r, []int{3, 2, 0}, []int{suite.Tests, suite.Failures, suite.Errors})

		_, cases = r.junit(0, quick+"-c 1")
		assert.Equal(r, []string{"verdict"}, cases)
		_, cases = r.junit(3, "-c 1 -n 3 --output-tokens 1 --slo itl<1s")
		assert.Equal(r, []string{"verdict erred", "itl<1s@p95 at concurrency 1 erred"}, cases)
		_, cases = r.junit(4, quick+"-c 1 --settle --slo ttft<1s")
		assert.Equal(r, []string{"verdict erred", "ttft<1s@p95 at concurrency 1 erred"}, cases)
		_, cases = r.junit(0, "capacity --by concurrency --output-tokens 2 --slo ttft<60ms@p50")
		assert.Equal(r, []string{"verdict"}, cases, "a search's trials are meant to miss")

		r.interruptAfter(time.Second)
		_, cases = r.junit(130, "-c 1 -d 1m --output-tokens 8 --slo ttft<1s")
		assert.Equal(r, []string{"verdict erred", "ttft<1s@p95 at concurrency 1"}, cases)
	})
}

func TestExportsHoldTheFiguresOfTheRun(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("error-rate=0.02")
		run := r.json(0, "--rate 10,40 -n 100 --output-tokens 4..12 --slo errors<50% --hdr-log run.hlog --requests-csv rows.csv")

		sums, reader := map[string]*hdr.Histogram{}, hdr.NewHistogramLogReader(strings.NewReader(r.read("run.hlog")))
		for last := run.Method.StartedAt.UnixMilli(); ; {
			h, err := reader.NextIntervalHistogram()
			require.NoError(r, err)
			if h == nil {
				break
			}
			assert.GreaterOrEqual(r, h.StartTimeMs(), last-1)
			if last = h.StartTimeMs(); sums[h.Tag()] == nil {
				sums[h.Tag()] = h
			} else {
				assert.InDelta(r, 1000, h.EndTimeMs()-h.StartTimeMs(), 1)
				sums[h.Tag()].Merge(h)
			}
		}
		rows := r.rows(r.read("rows.csv"))
		assert.Len(r, rows, 200)
		for i, l := range run.Levels {
			for metric, want := range map[string]stats.Summary{"ttft": l.TTFT, "itl": l.ITL, "e2e": l.E2E, "gap": l.Gap} {
				h := sums[fmt.Sprintf("level%d.%s", i, metric)]
				assert.EqualValues(r, want.Count, h.TotalCount(), metric)
				assert.InEpsilon(r, *want.P50, float64(h.ValueAtPercentile(50))/1e6, 0.001, metric)
				assert.InEpsilon(r, *want.Max, float64(h.Max())/1e6, 0.001, metric)
				if metric == "gap" {
					continue
				}
				var values []float64
				for _, row := range rows {
					if v, err := strconv.ParseFloat(row[metric+"_ms"], 64); err == nil && row["level"] == strconv.Itoa(i) && row["outcome"] == "ok" {
						values = append(values, v)
					}
				}
				assert.Equal(r, []any{want.Count, *want.Min, *want.Max}, []any{len(values), slices.Min(values), slices.Max(values)}, metric)
			}
		}
		failed := rows[slices.IndexFunc(rows, func(row map[string]string) bool { return row["outcome"] == "failed" })]
		assert.Subset(r, failed, map[string]string{"error_kind": "http_500", "ttft_ms": "", "prompt_tokens": ""})
	})
}

func TestForeignTextStaysTextAndSecretsStayOut(t *testing.T) {
	const label, secret = "=1+1 </script><b>[a](b)|]]>", "sk-hush-0123456789"
	virtual(t, func(r *rig) {
		r.env["LOADTEST_API_KEY"] = secret
		r.serve(&mock{answer: func(w *reply, n int) {
			if n%2 == 1 {
				w.stream(2, ms)
				return
			}
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = fmt.Fprintf(w, `{"error":{"message":"@SUM(A1);=2+2 <img src=x> \u0007 %s"}}`, secret)
		}})
		res := r.run("-c 1 -n 6 --warmup 0 --out run --markdown --junit j.xml --requests-csv rows.csv --hdr-log run.hlog --label", label, "--note", "<i>=```")
		require.Equal(r, 1, res.code, res.stderr)

		prose, command, _ := strings.Cut(res.stdout, "\n``````sh\n")
		assert.Contains(r, command, "\n``````\n")
		assert.Contains(r, prose, `### =1+1 &lt;/script&gt;&lt;b&gt;\[a\](b)\|\]\]&gt;: mock`)
		assert.NotContains(r, strings.ReplaceAll(prose, "<!-- -->", ""), "<")

		assert.Subset(r, r.rows(r.read("rows.csv"))[1], map[string]string{"label": "'" + label})
		assert.Contains(r, r.read("rows.csv"), "'@SUM(A1);'=2+2")

		var all struct {
			Suite junitSuite `xml:"testsuite"`
		}
		require.NoError(r, xml.Unmarshal([]byte(r.read("j.xml")), &all))
		assert.Equal(r, "loadtest."+label, all.Suite.Name)

		page := r.read("run/report.html")
		assert.Contains(r, page, "&lt;img src=x&gt;")
		assert.Empty(r, regexp.MustCompile(`<img|<i>|<b>\[`).FindString(page))
		assert.Equal(r, 2, strings.Count(page, "</script>"))
		assert.False(r, strings.Contains(res.stdout+page+r.read("j.xml")+r.read("rows.csv")+r.read("run.hlog"), secret))
	})
}

func TestAnExportThatCannotBeWrittenStopsBeforeAnyLoad(t *testing.T) {
	virtual(t, func(r *rig) { // its server fails the test if it is asked for anything
		r.write("folder/file", "")
		for line, want := range map[string]string{
			"--html folder":                    `--html "folder": that is a folder; name a file, as in --html report.html`,
			"--html --json":                    "that is a flag",
			"--junit old/run.json":             "that name belongs to a saved run",
			"--html a --junit ./a":             `--html and --junit both name "./a"`,
			"--csv a.csv --requests-csv a.csv": "--csv and --requests-csv both name",
			"--hdr-log a --no-save":            "--hdr-log is made from the saved run; leave out --no-save",
			"--junit - --json":                 "--json and --junit - would both print",
			"report a b --hdr-log c":           "--hdr-log holds one run, and 2 were named",
		} {
			res := r.run(line)
			assert.Equal(r, 2, res.code, line)
			assert.Contains(r, res.stderr, want)
		}
		res := r.run("--html folder/file/page.html")
		assert.Equal(r, 3, res.code)
		assert.Contains(r, res.stderr, "its folder cannot be written to")
	})
}

func TestAFailedExportLeavesTheOldFile(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		r.json(0, "-c 1 -n 3 --output-tokens 2 --out run")
		r.write("run/requests.jsonl", "")
		for _, flag := range []string{"--html", "--requests-csv", "--hdr-log"} {
			r.write("old", "old")
			res := r.run("report run " + flag + " old")
			assert.Equal(r, 2, res.code, flag)
			assert.Contains(r, res.stderr, "the file is incomplete")
			assert.Equal(r, "old", r.read("old"))
		}
	})
}

func TestPipedProgressIsOccasionalPlainLines(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, 15*ms) }})
		const load = "--rate 10 --arrivals even -d 35s --warmup 0 --no-save --slo ttft<1s"
		progress, warnings, _ := strings.Cut(r.run(load).stderr, "warning:")
		lines := strings.Split(strings.TrimSpace(progress), "\n")
		require.Len(r, lines, 3)
		assert.Regexp(r, `^rate 10/s, 20s, 15s left; [01] in flight, (19\d|20\d) ok, (9\.9\d|10|10\.1) req/s, (19\.\d|20|20\.\d) tok/s; `+
			`TTFT p50 15.0 ms, p95 15.0 ms; ITL p50 15.0 ms, p95 15.0 ms; ttft<1s@p95 met so far, 100% within it$`, lines[1])
		assert.Equal(r, "warning:"+warnings, r.run(load+" --quiet").stderr, "only warnings are left")
	})
}

func TestATrialHasNoMoreTimeLeftThanItsSearch(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{answer: func(w *reply, _ int) { w.stream(2, 2*time.Second) }})
		progress := r.run("capacity --slo e2e<10s --budget 40s --warmup 0 --no-save").stderr
		assert.Regexp(r, `\(trial 1\), \d+s, \d+s left`, progress, "its 200 requests would take 13 minutes")
	})
}

func TestAMergedRunHasAPage(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serve(&mock{})
		r.json(0, "--rate 10 -n 20 --output-tokens 2 --shard 0/1 --out shard --start-at "+time.Now().Add(time.Minute).Format(time.RFC3339))
		r.json(0, "merge shard --out whole")
		assert.Contains(r, r.read("whole/report.html"), "20 of 20 requests ok")
	})
}
