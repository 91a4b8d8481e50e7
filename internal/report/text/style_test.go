package text_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/testutil/rig"
)

func TestAPlainRunShowsOnlyWhatIsWantedAndThePageHasTheRest(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("jitter=0")
		plain := r.Run("-c 2 -n 24 --output-tokens 8 -q --out run")
		assert.LessOrEqual(r, strings.Count(plain.Stdout, "\n"), 21, plain.Stdout)
		assert.Equal(r, "warning: few_samples: p99 needs more than 24 samples. Run longer.\n", plain.Stderr)

		verbose, markdown := r.Run("report run --verbose"), r.Run("report run --markdown")
		assert.Contains(r, verbose.Stderr, "A p99 needs 100")
		for _, detail := range []string{"output 8 (asked 8)", "timed from when", "8 tokens out", "loadtest -c 2"} {
			assert.NotContains(r, plain.Stdout, detail)
			assert.Contains(r, verbose.Stdout, detail)
			assert.Contains(r, strings.ReplaceAll(markdown.Stdout, `\`, ""), detail)
			assert.Contains(r, r.Read("run/report.html"), detail)
		}
		assert.Contains(r, r.Run("report run --chain 5").Stdout, "Of chains of 5", "it was asked for")
	})
}

func TestOfSeveralLoadsOnlyThoseThatNeedAttentionGetLines(t *testing.T) {
	rig.Fileless(t, func(r *rig.Rig) {
		r.Simulate("jitter=0,slots=1")
		out := r.Run("-c 1,8 -n 24 --output-tokens 8 --slo ttft<100ms -q").Stdout
		assert.NotContains(r, out, "concurrency 1: ")
		assert.Regexp(r, `concurrency 8: .*\nSLO +ttft<100ms@p95 MISSED`, out)
	})
}

func TestAWarningAboutAFileKeepsEveryFinding(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("jitter=0")
		r.Write("a. b (c.csv", "prompt,\"No. 1. \"\"colour\",model\nask,red,other\n")
		res := r.Run("-c 1,2 -n 2 --output-tokens 2 -q --out run --dataset", "a. b (c.csv")
		const want = `warning: unused_fields: Fields not used: "No. 1. \"colour", model. Give a role with --map.
warning: unused_fields: The rows' model was not used. Add --row-models.
`
		assert.Contains(r, res.Stderr, want, "no load is named, since all had it")
		assert.Contains(r, res.Stderr, "warning: opening_burst at concurrency 2: ")
		assert.Contains(r, r.Run("--dry-run --dataset", "a. b (c.csv").Stdout, want)
		assert.Contains(r, r.Run("report run --verbose").Stderr, "They are in a. b (c.csv.")
	})
}

func TestTheReportOfASweepIsItsRanking(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach("jitter=0,step=20ms", "jitter=0,step=2ms,overhead=40ms")
		first := r.Run("sweep -c 1 -n 8 --output-tokens 8 --slo e2e<1s -q --out s" + rig.VaryURL(urls))
		assert.Equal(r, 1, strings.Count(first.Stderr, "warning: few_samples"), "once for all the variants")
		for _, path := range []string{"s", "s/sweep.json"} {
			again := r.Run("report", path)
			assert.Equal(r, first.Stderr+first.Stdout, again.Stderr+again.Stdout)
		}
		assert.Contains(r, first.Stdout, "WINNER    url="+urls[1])

		strict := r.Run("report s --slo ttft<45ms")
		assert.Equal(r, 0, strict.Code, "some variant meets it")
		assert.Contains(r, strict.Stdout, "WINNER    url="+urls[0])
		assert.Equal(r, 2, strings.Count(r.Run("report s --verbose").Stdout, "8 of 8 requests ok"))
		assert.Equal(r, 2, strings.Count(r.Run("report s --json").Stdout, `"kind": "run"`))
	})
}

func TestTheReportOfASweepWritesTheSweepsOwnPage(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach("jitter=0,step=20ms", "jitter=0,step=2ms,overhead=40ms")
		r.Run("sweep -c 1 -n 8 --output-tokens 8 --slo e2e<1s -q --out s" + rig.VaryURL(urls))
		own := r.Read("s/report.html")
		assert.Equal(r, 0, r.Run("report s --html s/again.html").Code)
		assert.Contains(r, own, `id="ranking"`)
		assert.True(r, own == r.Read("s/again.html"))

		r.Run("report s --slo ttft<45ms --html strict.html")
		assert.Contains(r, r.Read("strict.html"), "url="+urls[0]+", with a goodput")
		assert.Contains(r, r.Read("strict.html"), `href="s/`, "its links lead from where it is")
	})
}

func TestATableSaysMissedOnlyOfAnSLO(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach("jitter=0", "jitter=0,garble-rate=0.5", "jitter=0,error-rate=0.3")
		sweep := "sweep -c 4 -n 100 --output-tokens 16 -q" + rig.VaryURL(urls)
		out := r.Run(sweep + " --out s").Stdout
		assert.Regexp(r, `(?s) Verdict\n.* bad replies\n.* errors\n`, out)
		assert.NotContains(r, out, "MISSED")
		assert.Regexp(r, `(?s) SLO\n.* met\n.* bad replies\n.* MISSED\n`, r.Run("report s --slo e2e<9s").Stdout)

		r.Run("-c 1,4 -n 100 --output-tokens 4 -q --out loads --url " + urls[2])
		assert.Len(r, regexp.MustCompile(`>errors</td>`).FindAllString(r.Read("loads/report.html"), -1), 2)
		assert.False(r, strings.Contains(r.Read("loads/report.html"), ">MISSED</"))
	})
}
