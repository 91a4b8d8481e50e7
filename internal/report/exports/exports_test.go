package exports_test

import (
	"encoding/xml"
	"fmt"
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

func TestMain(m *testing.M) { rig.Main(m) }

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
			last = h.StartTimeMs()
			if sums[h.Tag()] == nil {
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
					v, err := strconv.ParseFloat(row[metric+"_ms"], 64)
					if err == nil && row["level"] == strconv.Itoa(i) && row["outcome"] == "ok" {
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
