package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/loadtest/loadtest/internal/results"
)

// These hold that what fails never beats what passes, and that only like work is compared.

func TestANewSideThatFailsItsOwnRunNeverPasses(t *testing.T) {
	virtual(t, func(r *rig) {
		for requests, code := range map[int]int{40: 4, 300: 1} {
			line := fmt.Sprint("-c 4", small, " -n ", requests, " --out ", requests)
			r.simulate("slots=4")
			r.json(0, line+"-base")
			r.simulate("slots=4,error-rate=0.1,seed=3")
			r.json(1, line+"-new")
			for _, more := range []string{"", " --metric itl"} {
				c := decode[results.Comparison](r, code, fmt.Sprintf("compare %d-base %[1]d-new", requests)+more)
				assert.Contains(r, c.Answer.Headline.Text, "the new side misses errors<5%")
			}
		}
		assert.Equal(r, 0, r.run("compare 40-base 40-new --no-fail").code)
		assert.Contains(r, said(decode[results.Comparison](r, 0, "compare 300-new 300-new").Answer, "Both miss"), "errors<5%")
	})
}

func TestAlternationMeetsPausesAndShowsTheSidesOwnFigures(t *testing.T) {
	skipIfShort(t)
	for _, period := range []string{"25s", "30s"} {
		for _, phase := range []time.Duration{0, 9 * time.Second, 18 * time.Second} {
			virtual(t, func(r *rig) {
				const server = "step=20ms"
				servers := r.serveTwo(r.simulator(server), r.simulator(server+",freeze-for=4s,freeze-every="+period))
				time.Sleep(phase)
				c := decode[results.Comparison](r, 1, "compare --rate 10/s --slo ttft<500ms@p95 --out pair"+small+servers)
				var ttfts []float64
				for _, record := range r.records("pair/new") {
					ttft, _ := record.TTFT()
					ttfts = append(ttfts, ttft.Ms())
				}
				require.Equal(r, "ttft_ms.p95", c.Changes[1].Metric)
				assert.InEpsilon(r, stat.Quantile(0.95, stat.Empirical, slices.Sorted(slices.Values(ttfts)), nil), *c.Changes[1].New, 0.02)
			})
		}
	}
}

func TestPausesAreNoPassWithoutAnSLOEither(t *testing.T) {
	virtual(t, func(r *rig) {
		servers := r.serveTwo(r.simulator("step=20ms"), r.simulator("step=20ms,freeze-for=4s,freeze-every=20s"))
		res := r.run("compare --rate 5/s" + small + servers)
		assert.Contains(r, []int{1, 4}, res.code)
		assert.Regexp(r, `(REGRESSION|UNDECIDED) .*TTFT p95 went from [\d.]+ ms to [\d.]+ s`, oneLine(res.stdout))
	})
}

func TestAnyFlagOfTheLoadMakesRunsUnlike(t *testing.T) {
	virtual(t, func(r *rig) {
		r.simulate("slots=2,step=2ms")
		const line = "-c 8 -n 16 --output-tokens 10 -q --out "
		r.json(0, line+"base")
		for i, flag := range []string{"--stagger 2s", "--warmup 0", "--grace 1m", "--timeout 1m", "--max-rate 50", "--session-header X-Id", "--turns 2"} {
			r.json(0, fmt.Sprint(line, i, " ", flag))
			res := r.run(fmt.Sprint("compare base ", i))
			assert.Equal(r, 2, res.code, flag)
			assert.Contains(r, res.stderr, "the runs differ in "+strings.Fields(flag)[0])
		}
		r.json(0, line+"same --seed 2 --prompt-tokens 128 --timeout 5m --turns 1 --slo ttft<1m")
		assert.Equal(r, 0, r.run("compare base same").code, "a default that is spelled out is no difference")
	})
}

func shortening(tokens int) *mock {
	return &mock{answer: func(w *reply, _ int) { w.stream(min(tokens, w.MaxTokens), 5*ms) }}
}

func TestRepliesOfAnotherLengthAreUnlikeWork(t *testing.T) {
	virtual(t, func(r *rig) {
		urls := r.serveEach(shortening(40), shortening(5), shortening(34))
		const load = " -c 4 -n 40 --output-tokens 40 --slo ttft<1s"
		s := decode[results.Sweep](r, 0, "sweep --out s"+load+varyURL(urls))
		assert.Equal(r, []int{2, 0, 1}, ranks(s))
		assert.Contains(r, said(s.Answer, "No rank"), "its replies had 5 tokens, not 40")

		res := r.run("compare", s.Variants[0].Run, s.Variants[1].Run)
		assert.Equal(r, 2, res.code)
		assert.Contains(r, res.stderr, "the length of their replies (40 against 5 tokens)")
		assert.Equal(r, 0, r.run("compare --force", s.Variants[0].Run, s.Variants[1].Run).code)
		assert.Equal(r, 4, r.run("compare --url "+urls[0]+" --vs "+urls[1]+load).code)
	})
}

func TestAVariantThatFailsNeverOutranksOneThatPasses(t *testing.T) {
	virtual(t, func(r *rig) {
		urls := r.simulateEach("step=4ms", "step=2ms,error-rate=0.3")
		for _, slo := range []string{"", " --slo errors<1%", " --slo ttft<1s@p50"} {
			s := decode[results.Sweep](r, 0, "sweep -c 4 -n 60"+small+varyURL(urls)+slo)
			assert.Equal(r, []int{1, 0}, ranks(s), slo)
			assert.False(r, *s.Variants[1].Best.Met)
		}

		// The second has the best goodput of all, with two users, but misses with eight.
		urls = r.simulateEach("step=40ms", "step=4ms,slots=1,prefill=0")
		s := decode[results.Sweep](r, 0, "sweep -c 2,8 -n 40 --slo ttft<100ms@p90"+small+varyURL(urls))
		assert.Greater(r, *s.Variants[1].Score, *s.Variants[0].Score)
		assert.Equal(r, []int{1, 2}, ranks(s))
		assert.Equal(r, 2, *s.Variants[1].Best.Load.Concurrency)
	})
}

func TestAServerWithNoCapacityHasNoRank(t *testing.T) {
	skipIfShort(t)
	for fault, slo := range map[string]string{"freeze-every=20s,freeze-for=3s": "ttft<1s@p95", "error-rate=0.03": "errors<1%,ttft<1s@p95"} {
		virtual(t, func(r *rig) {
			urls := r.simulateEach("step=40ms,"+fault, "step=100ms")
			s := decode[results.Sweep](r, 0, "sweep --slo "+slo+small+varyURL(urls))
			assert.Equal(r, []int{0, 1}, ranks(s), fault)
			assert.Equal(r, []bool{false, true}, []bool{*s.Variants[0].Best.Met, *s.Variants[1].Best.Met}, fault)
		})
	}
}

func TestAWorkloadIsNoWinner(t *testing.T) {
	virtual(t, func(r *rig) {
		urls := r.simulateEach("step=10ms", "step=5ms")
		const line = "sweep --vary prompt-tokens=64,512 -c 1,8 -n 16 --output-tokens 5"
		res := r.run(line + " --out s --url " + urls[0])
		assert.Equal(r, 0, res.code)
		assert.Regexp(r, `prompt-tokens=64 [\d.]+ .* prompt-tokens=512 [\d.]+ .* MEASURED 2 kinds of work, which differ in --prompt-tokens`, oneLine(res.stdout))
		assert.NotContains(r, res.stdout+r.read("s/report.html"), "WINNER")
		assert.Contains(r, r.read("s/report.html"), "TTFT p95 by length")

		s := decode[results.Sweep](r, 0, line+varyURL(urls))
		assert.Equal(r, []int{2, 1, 2, 1}, ranks(s), "the servers are ranked at each length")
	})
}

func TestASweepIsNotResumedOnAFileThatHasChanged(t *testing.T) {
	virtual(t, func(r *rig) {
		urls := r.simulateEach(tenMs, tenMs)
		rows := strings.Repeat("one more question\n", 1500)
		r.write("prompts.txt", rows)
		const line = "sweep --dataset prompts.txt -c 1 -n 3 --output-tokens 2 --resume"
		require.Equal(r, 0, r.run(line+varyURL(urls[:1])).code)
		for _, changed := range []string{"a new first question\n" + rows, rows + "a new last question\n"} {
			r.write("prompts.txt", changed)
			res := r.run(line + varyURL(urls))
			assert.Equal(r, 2, res.code)
			assert.Regexp(r, "would differ in the file's (later )?rows", res.stderr)
		}
		r.write("prompts.txt", rows)
		assert.Equal(r, 0, r.run(line+varyURL(urls)).code)
	})
}

func TestANewSideThatFallsBehindIsARegressionWithNoSLO(t *testing.T) {
	virtual(t, func(r *rig) {
		for _, slots := range []string{"8", "2"} {
			r.simulate("step=50ms,slots=" + slots)
			r.json(0, "--rate 12/s -d 8s --out "+slots+small)
		}
		assert.Contains(r, said(decode[results.Comparison](r, 1, "compare 8 2").Answer, "REGRESSION"), "TTFT p50 went from")
	})
}

func TestOnePauseOfTheNewSideIsNoPass(t *testing.T) {
	virtual(t, func(r *rig) {
		once := &mock{answer: func(w *reply, n int) {
			w.tokens(2, 5*ms)
			if n == 50 {
				w.sleep(3 * time.Second)
			}
			w.tokens(3, 5*ms)
			w.finish(w.words(), 5, 0)
		}}
		line := "compare --rate 10 -n 200 --slo e2e<1s@p95 --out pair" + small + r.serveTwo(shortening(5), once)
		assert.Contains(r, said(decode[results.Comparison](r, 4, line).Answer, "UNDECIDED"), "stood still for 3.0")
		assert.Equal(r, 0, r.run("report pair/new --slo e2e<1s@p99").code, "its blocks are judged together")
	})
}
