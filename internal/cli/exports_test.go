package cli_test

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

func TestRunsThatShareACSVWriteOneHeaderAndWholeRows(t *testing.T) {
	r := rig.Actual(t)
	require.Equal(t, 0, r.Run("--sim -c 1 -n 1 --output-tokens 1 --warmup 0 --out run").Code)
	header, row, _ := strings.Cut(r.Run("report run --csv -").Stdout, "\n")
	const rounds, runs = 20, 8
	for round := range rounds {
		file := fmt.Sprintf("%d.csv", round)
		var wg sync.WaitGroup
		for range runs {
			own := *r
			wg.Go(func() { own.Run("report run --csv=" + file) })
		}
		wg.Wait()
		require.Equal(t, header+"\n"+strings.Repeat(row, runs), r.Read(file))
	}
}

func TestThePageOfALiveRunIsThatOfItsFiles(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("error-rate=0.05")
		res := r.Run("--rate 10,40 -n 120 --warmup 5 --output-tokens 4..12 --slo ttft<1s@p50,errors<20% --out run")
		require.Equal(r, 0, res.Code, res.Stderr)
		assert.Regexp(r, `Charts +run.report\.html`, res.Stdout)
		live := r.Read("run/report.html")

		require.Equal(r, 0, r.Run("report run --html new/page.html").Code)
		assert.True(r, live == r.Read("new/page.html"))

		require.Equal(r, 1, r.Run("report run --slo ttft<1ms,errors<20% --html strict.html").Code)
		assert.Contains(r, r.Read("strict.html"), "<b>FAIL</b> ttft&lt;1ms@p95 was missed")
	})
}

func TestAnInterruptedOrUnsavedRunHasAPage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.InterruptAfter(time.Second)
		require.Equal(r, 130, r.Run("-c 2 -d 1m --out run").Code)
		assert.Contains(r, r.Read("run/report.html"), "INTERRUPTED")

		require.Equal(r, 0, r.Run("-c 2 -n 4 --no-save --html only.html").Code)
		assert.Contains(r, r.Read("only.html"), "TTFT by percentile")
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
func junit(r *rig.Rig, code int, line string) (suite junitSuite, cases []string) {
	r.Helper()
	res := r.Run(line + " --no-save --junit -")
	require.Equal(r, code, res.Code, res.Stderr)
	var all struct {
		Suite junitSuite `xml:"testsuite"`
	}
	require.NoError(r, xml.Unmarshal([]byte(res.Stdout), &all))
	for _, c := range all.Suite.Cases {
		cases = append(cases, c.Name+map[[2]bool]string{
			{true, false}: " failed", {false, true}: " erred",
		}[[2]bool{c.Failure != nil, c.Error != nil}])
	}
	return all.Suite, cases
}

func TestJUnitAgreesWithTheExitCode(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate("slots=1")
		const quick = "-n 20 --output-tokens 8 "
		suite, cases := junit(r, 1, quick+"-c 1,8 --slo ttft<100ms")
		assert.Equal(r, []string{"verdict failed", "ttft<100ms@p95 at concurrency 1",
			"ttft<100ms@p95 at concurrency 8 failed"}, cases)
		assert.Equal(r, []int{3, 2, 0}, []int{suite.Tests, suite.Failures, suite.Errors})

		_, cases = junit(r, 0, quick+"-c 1")
		assert.Equal(r, []string{"verdict"}, cases)
		_, cases = junit(r, 3, "-c 1 -n 3 --output-tokens 1 --slo itl<1s")
		assert.Equal(r, []string{"verdict erred", "itl<1s@p95 at concurrency 1 erred"}, cases)
		_, cases = junit(r, 4, quick+"-c 1 --settle --slo ttft<1s")
		assert.Equal(r, []string{"verdict erred", "ttft<1s@p95 at concurrency 1 erred"}, cases)
		_, cases = junit(r, 0, "capacity --by concurrency --output-tokens 2 --slo ttft<60ms@p50")
		assert.Equal(r, []string{"verdict"}, cases, "a search's trials are meant to miss")

		r.InterruptAfter(time.Second)
		_, cases = junit(r, 130, "-c 1 -d 1m --output-tokens 8 --slo ttft<1s")
		assert.Equal(r, []string{"verdict erred", "ttft<1s@p95 at concurrency 1"}, cases)
	})
}

func TestExportsHoldTheFiguresOfTheRun(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("error-rate=0.02")
		run := r.JSON(0,
			"--rate 10,40 -n 100 --output-tokens 4..12 --slo errors<50% --hdr-log run.hlog --requests-csv rows.csv")

		sums, reader := map[string]*hdr.Histogram{}, hdr.NewHistogramLogReader(strings.NewReader(r.Read("run.hlog")))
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
		rows := r.Rows(r.Read("rows.csv"))
		assert.Len(r, rows, 200)
		for i, l := range run.Levels {
			for metric, want := range map[string]stats.Summary{
				"ttft": l.TTFT, "itl": l.ITL, "e2e": l.E2E, "gap": l.Gap,
			} {
				h := sums[fmt.Sprintf("level%d.%s", i, metric)]
				assert.EqualValues(r, want.Count, h.TotalCount(), metric)
				assert.InEpsilon(r, *want.P50, float64(h.ValueAtPercentile(50))/1e6, 0.001, metric)
				assert.InEpsilon(r, *want.Max, float64(h.Max())/1e6, 0.001, metric)
				if metric == "gap" {
					continue
				}
				var values []float64
				for _, row := range rows {
					if v, err := strconv.ParseFloat(row[metric+"_ms"],
						64); err == nil && row["level"] == strconv.Itoa(i) && row["outcome"] == "ok" {
						values = append(values, v)
					}
				}
				assert.Equal(r, []any{want.Count, *want.Min, *want.Max},
					[]any{len(values), slices.Min(values), slices.Max(values)}, metric)
			}
		}
		failed := rows[slices.IndexFunc(rows, func(row map[string]string) bool { return row["outcome"] == "failed" })]
		assert.Subset(r, failed, map[string]string{"error_kind": "http_500", "ttft_ms": "", "prompt_tokens": ""})
	})
}

func TestForeignTextStaysTextAndSecretsStayOut(t *testing.T) {
	const label, secret = "=1+1 </script><b>[a](b)|]]>", "sk-hush-0123456789"
	rig.Virtual(t, func(r *rig.Rig) {
		r.Env["LOADTEST_API_KEY"] = secret
		r.Serve(&mock.Server{Answer: func(w *mock.Reply, n int) {
			if n%2 == 1 {
				w.Stream(2, ms)
				return
			}
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = fmt.Fprintf(w, `{"error":{"message":"@SUM(A1);=2+2 <img src=x> \u0007 %s"}}`, secret)
		}})
		res := r.Run("-c 1 -n 6 --warmup 0 --out run --markdown --junit j.xml --requests-csv rows.csv"+
			" --hdr-log run.hlog --label", label, "--note", "<i>=```")
		require.Equal(r, 1, res.Code, res.Stderr)

		prose, command, _ := strings.Cut(res.Stdout, "\n``````sh\n")
		assert.Contains(r, command, "\n``````\n")
		assert.Contains(r, prose, `### =1+1 &lt;/script&gt;&lt;b&gt;\[a\](b)\|\]\]&gt;: mock`)
		assert.NotContains(r, strings.ReplaceAll(prose, "<!-- -->", ""), "<")

		assert.Subset(r, r.Rows(r.Read("rows.csv"))[1], map[string]string{"label": "'" + label})
		assert.Contains(r, r.Read("rows.csv"), "'@SUM(A1);'=2+2")

		var all struct {
			Suite junitSuite `xml:"testsuite"`
		}
		require.NoError(r, xml.Unmarshal([]byte(r.Read("j.xml")), &all))
		assert.Equal(r, "loadtest."+label, all.Suite.Name)

		page := r.Read("run/report.html")
		assert.Contains(r, page, "&lt;img src=x&gt;")
		assert.Empty(r, regexp.MustCompile(`<img|<i>|<b>\[`).FindString(page))
		assert.Equal(r, 2, strings.Count(page, "</script>"))
		assert.False(r, strings.Contains(res.Stdout+page+r.Read("j.xml")+r.Read("rows.csv")+r.Read("run.hlog"), secret))
	})
}

func TestAMergedRunHasAPage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		r.JSON(0, "--rate 10 -n 20 --output-tokens 2 --shard 0/1 --out shard --start-at "+
			time.Now().Add(time.Minute).Format(time.RFC3339))
		r.JSON(0, "merge shard --out whole")
		assert.Contains(r, r.Read("whole/report.html"), "20 of 20 requests ok")
	})
}

func TestCSV(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Serve(&mock.Server{})
		const quick = "-n 4 --output-tokens 2 --no-save "
		r.JSON(0, quick+"--label np1 -c 1,2 --csv")
		r.JSON(0, quick+"--label np1 --rate 3 --csv --slo ttft<1s,errors<1%")
		rows := r.Rows(r.Read("results/np1.csv"))
		require.Len(r, rows, 3)
		assert.Subset(r, rows[1], map[string]string{
			"label": "np1", "load.concurrency": "2", "load.rate": "", "ttft_ms.p50": "1", "goodput_per_s": "",
		})
		assert.Subset(r, rows[2], map[string]string{"load.rate": "3", "slos.met": "true;true", "requests.ok": "4"})

		printed := r.Run(quick+"-c 1 --csv - --label", `=cmd|"x",1`).Stdout
		assert.Equal(r, `'=cmd|"x",1`, r.Rows(printed)[0]["label"])

		// As a spreadsheet saves it, and with the fewer columns of an older version.
		header := strings.Join(strings.Split(printed, ",")[:12], ",")
		r.Write("old.csv", "\ufeff"+header+"\r\nold,,,,,,,,,,,")
		r.JSON(0, quick+"-c 1 --csv old.csv")
		assert.Equal(r, "4", r.Rows(r.Read("old.csv"))[1]["requests.sent"])

		r.Write("other.csv", "a,b\n1,2\n")
		res := r.Run(quick + "-c 1 --csv other.csv")
		assert.Equal(r, 2, res.Code)
		assert.Contains(r, res.Stderr, "its header is not loadtest's")
		assert.Equal(r, "a,b\n1,2\n", r.Read("other.csv"))
	})
}

func TestEveryChartIsAnSVGInWhichTextStaysText(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate(mock.TenMs)
		const label = `</text><script>&"`
		r.Run("-c 1,2 -n 30 --out a --slo ttft<1s"+rig.Small, "--label", label)
		r.Run("-c 1,2 -n 30 --out b" + rig.Small)
		require.Equal(r, 0, r.Run("report a b --svg charts").Code)
		files, _ := filepath.Glob("charts/*.svg")
		assert.Greater(r, len(files), 20)
		for _, file := range files {
			assert.NotRegexp(r, "<script|NaN|Inf", r.Read(file), file)
			var err error
			for document := xml.NewDecoder(strings.NewReader(r.Read(file))); err == nil; {
				_, err = document.Token()
			}
			assert.ErrorIs(r, err, io.EOF, file)
		}
		assert.Contains(r, r.Read("charts/speed-for-each-user-against-the-server.svg"), "within the SLOs")
	})
}
