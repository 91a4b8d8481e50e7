package judge_test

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
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// These hold that what fails never beats what passes, and that only like work is compared.

func TestANewSideThatFailsItsOwnRunNeverPasses(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for requests, code := range map[int]int{40: 4, 300: 1} {
			line := fmt.Sprint("-c 4", rig.Small, " -n ", requests, " --out ", requests)
			r.Simulate("slots=4")
			r.JSON(0, line+"-base")
			r.Simulate("slots=4,error-rate=0.1,seed=3")
			r.JSON(1, line+"-new")
			for _, more := range []string{"", " --metric itl"} {
				c := rig.Decode[results.Comparison](r, code, fmt.Sprintf("compare %d-base %[1]d-new", requests)+more)
				assert.Contains(r, c.Answer.Headline.Text, "the new side misses errors<5%")
			}
		}
		assert.Equal(r, 0, r.Run("compare 40-base 40-new --no-fail").Code)
		assert.Contains(r, rig.Said(rig.Decode[results.Comparison](r, 0, "compare 300-new 300-new").Answer,
			"Both miss"), "errors<5%")
	})
}

func TestAlternationMeetsPausesAndShowsTheSidesOwnFigures(t *testing.T) {
	rig.SkipIfShort(t)
	for _, period := range []string{"25s", "30s"} {
		for _, phase := range []time.Duration{0, 9 * time.Second, 18 * time.Second} {
			rig.Virtual(t, func(r *rig.Rig) {
				const server = "step=20ms"
				servers := r.ServeTwo(r.Simulator(server), r.Simulator(server+",freeze-for=4s,freeze-every="+period))
				time.Sleep(phase)
				c := rig.Decode[results.Comparison](r, 1,
					"compare --rate 10/s --slo ttft<500ms@p95 --out pair"+rig.Small+servers)
				var ttfts []float64
				for _, record := range r.Records("pair/new") {
					ttft, _ := record.TTFT()
					ttfts = append(ttfts, ttft.Ms())
				}
				require.Equal(r, "ttft_ms.p95", c.Changes[1].Metric)
				assert.InEpsilon(r, stat.Quantile(0.95, stat.Empirical, slices.Sorted(slices.Values(ttfts)), nil),
					*c.Changes[1].New, 0.02)
			})
		}
	}
}

func TestPausesAreNoPassWithoutAnSLOEither(t *testing.T) {
	t.Parallel()
	rig.Fileless(t, func(r *rig.Rig) {
		servers := r.ServeTwo(r.Simulator("step=20ms"), r.Simulator("step=20ms,freeze-for=4s,freeze-every=20s"))
		res := r.Run("compare --rate 5/s" + rig.Small + servers)
		assert.Contains(r, []int{1, 4}, res.Code)
		assert.Regexp(r, `(REGRESSION|UNDECIDED) .*TTFT p95 went from [\d.]+ ms to [\d.]+ s`, rig.OneLine(res.Stdout))
	})
}

func TestAnyFlagOfTheLoadMakesRunsUnlike(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Simulate("slots=2,step=2ms")
		const line = "-c 8 -n 16 --output-tokens 10 -q --out "
		r.JSON(0, line+"base")
		for i, flag := range []string{
			"--stagger 2s", "--warmup 0", "--grace 1m", "--timeout 1m", "--max-rate 50", "--session-header X-Id",
			"--turns 2",
		} {
			r.JSON(0, fmt.Sprint(line, i, " ", flag))
			res := r.Run(fmt.Sprint("compare base ", i))
			assert.Equal(r, 2, res.Code, flag)
			assert.Contains(r, res.Stderr, "the runs differ in "+strings.Fields(flag)[0])
		}
		r.JSON(0, line+"same --seed 2 --prompt-tokens 128 --timeout 5m --turns 1 --slo ttft<1m")
		assert.Equal(r, 0, r.Run("compare base same").Code, "a default that is spelled out is no difference")
	})
}

func shortening(tokens int) *mock.Server {
	return &mock.Server{Answer: func(w *mock.Reply, _ int) { w.Stream(min(tokens, w.MaxTokens), 5*ms) }}
}

func TestRepliesOfAnotherLengthAreUnlikeWork(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.ServeEach(shortening(40), shortening(5), shortening(34))
		const load = " -c 4 -n 40 --output-tokens 40 --slo ttft<1s"
		s := rig.Decode[results.Sweep](r, 0, "sweep --out s"+load+rig.VaryURL(urls))
		assert.Equal(r, []int{2, 0, 1}, rig.Ranks(s))
		assert.Contains(r, rig.Said(s.Answer, "No rank"), "its replies had 5 tokens, not 40")

		res := r.Run("compare", s.Variants[0].Run, s.Variants[1].Run)
		assert.Equal(r, 2, res.Code)
		assert.Contains(r, res.Stderr, "the length of their replies (40 against 5 tokens)")
		assert.Equal(r, 0, r.Run("compare --force", s.Variants[0].Run, s.Variants[1].Run).Code)
		assert.Equal(r, 4, r.Run("compare --url "+urls[0]+" --vs "+urls[1]+load).Code)
	})
}

func TestAVariantThatFailsNeverOutranksOneThatPasses(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach("step=4ms", "step=2ms,error-rate=0.3")
		for _, slo := range []string{"", " --slo errors<1%", " --slo ttft<1s@p50"} {
			s := rig.Decode[results.Sweep](r, 0, "sweep -c 4 -n 60"+rig.Small+rig.VaryURL(urls)+slo)
			assert.Equal(r, []int{1, 0}, rig.Ranks(s), slo)
			assert.False(r, *s.Variants[1].Best.Met)
		}

		// The second has the best goodput of all, with two users, but misses with eight.
		urls = r.SimulateEach("step=40ms", "step=4ms,slots=1,prefill=0")
		s := rig.Decode[results.Sweep](r, 0, "sweep -c 2,8 -n 40 --slo ttft<100ms@p90"+rig.Small+rig.VaryURL(urls))
		assert.Greater(r, *s.Variants[1].Score, *s.Variants[0].Score)
		assert.Equal(r, []int{1, 2}, rig.Ranks(s))
		assert.Equal(r, 2, *s.Variants[1].Best.Load.Concurrency)
	})
}

func TestAServerWithNoCapacityHasNoRank(t *testing.T) {
	rig.SkipIfShort(t)
	for fault, slo := range map[string]string{
		"freeze-every=20s,freeze-for=3s": "ttft<1s@p95", "error-rate=0.03": "errors<1%,ttft<1s@p95",
	} {
		rig.Virtual(t, func(r *rig.Rig) {
			urls := r.SimulateEach("step=40ms,"+fault, "step=100ms")
			s := rig.Decode[results.Sweep](r, 0, "sweep --slo "+slo+rig.Small+rig.VaryURL(urls))
			assert.Equal(r, []int{0, 1}, rig.Ranks(s), fault)
			assert.Equal(r, []bool{false, true}, []bool{*s.Variants[0].Best.Met, *s.Variants[1].Best.Met}, fault)
		})
	}
}

func TestAWorkloadIsNoWinner(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach("step=10ms", "step=5ms")
		const line = "sweep --vary prompt-tokens=64,512 -c 1,8 -n 16 --output-tokens 5"
		res := r.Run(line + " --out s --url " + urls[0])
		assert.Equal(r, 0, res.Code)
		assert.Regexp(r, `prompt-tokens=64 [\d.]+ .* prompt-tokens=512 [\d.]+ .* MEASURED 2 kinds of work, `+
			`which differ in --prompt-tokens`, rig.OneLine(res.Stdout))
		assert.NotContains(r, res.Stdout+r.Read("s/report.html"), "WINNER")
		assert.Contains(r, r.Read("s/report.html"), "TTFT p95 by length")

		res = r.Run("sweep --vary prompt-tokens=64,512 --vary output-tokens=4,8 -c 2 -n 4 --out m --url " + urls[0])
		assert.Contains(r, rig.OneLine(res.Stdout), "differ in --output-tokens, --prompt-tokens,")
		assert.Contains(r, r.Read("m/report.html"), "output-tokens=4, 2 users")

		s := rig.Decode[results.Sweep](r, 0, line+rig.VaryURL(urls))
		assert.Equal(r, []int{2, 1, 2, 1}, rig.Ranks(s), "the servers are ranked at each length")
	})
}

func TestASweepIsNotResumedOnAFileThatHasChanged(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		urls := r.SimulateEach(mock.TenMs, mock.TenMs)
		rows := strings.Repeat("one more question\n", 1500)
		r.Write("prompts.txt", rows)
		const line = "sweep --dataset prompts.txt -c 1 -n 3 --output-tokens 2 --resume"
		require.Equal(r, 0, r.Run(line+rig.VaryURL(urls[:1])).Code)
		for _, changed := range []string{"a new first question\n" + rows, rows + "a new last question\n"} {
			r.Write("prompts.txt", changed)
			res := r.Run(line + rig.VaryURL(urls))
			assert.Equal(r, 2, res.Code)
			assert.Regexp(r, "would differ in the file's (later )?rows", res.Stderr)
		}
		r.Write("prompts.txt", rows)
		assert.Equal(r, 0, r.Run(line+rig.VaryURL(urls)).Code)
	})
}

func TestANewSideThatFallsBehindIsARegressionWithNoSLO(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		for _, slots := range []string{"8", "2"} {
			r.Simulate("step=50ms,slots=" + slots)
			r.JSON(0, "--rate 12/s -d 8s --out "+slots+rig.Small)
		}
		assert.Contains(r, rig.Said(rig.Decode[results.Comparison](r, 1, "compare 8 2").Answer, "REGRESSION"),
			"TTFT p50 went from")
	})
}

func TestOnePauseOfTheNewSideIsNoPass(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		once := &mock.Server{Answer: func(w *mock.Reply, n int) {
			w.Tokens(2, 5*ms)
			if n == 50 {
				w.Sleep(3 * time.Second)
			}
			w.Tokens(3, 5*ms)
			w.Finish(w.Words(), 5, 0)
		}}
		line := "compare --rate 10 -n 200 --slo e2e<1s@p95 --out pair" + rig.Small + r.ServeTwo(shortening(5), once)
		assert.Contains(r, rig.Said(rig.Decode[results.Comparison](r, 4, line).Answer, "UNDECIDED"),
			"stood still for 3.0")
		assert.Equal(r, 0, r.Run("report pair/new --slo e2e<1s@p99").Code, "its blocks are judged together")
	})
}
