package experiment_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// Each of these sessions holds about 700 tokens, and misses the SLO only if it has to read them again.
var agents = mock.Agents{Sessions: 6, Steps: 100, First: 550, Added: 1, Reply: 2, Pause: 8 * time.Second}

const ofAgents = " --trace agents.jsonl --slo ttft<50ms@p95"

func TestTheSessionsThatAServerHoldsAreThoseThatFitItsCache(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("agents.jsonl", agents.Recording())
		const server = "slots=2,jitter=0,context=1500,cache-tokens=9000" // it does not tell that size
		r.Simulate(server)
		run := r.JSON(0, "capacity --no-save --by sessions"+ofAgents)
		c := run.Capacity
		for sessions, code := range map[int]int{*c.Sessions * 9 / 10: 0, *c.Sessions*11/10 + 1: 1} {
			assert.Equal(r, code, r.Run(fmt.Sprint("--no-save -d 3m --sessions ", sessions, ofAgents)).Code, sessions)
		}
		assert.Less(r, *c.Low, *c.High)
		assert.Contains(r, run.Answer.Headline.Text, " sessions")
		assert.Contains(r, rig.Said(run.Answer, "Why"), "cache eviction")

		r.Simulate(server)
		require.Equal(r, 0, r.Run("fit --budget 30s --out fit.json --trace agents.jsonl").Code)
		predicted := r.JSON(0, "predict fit.json --no-save --by sessions"+ofAgents).Capacity
		assert.InDelta(r, *c.Sessions, *predicted.Sessions, 1)
	})
}

func TestTheScaleOfALongTraceIsThatOfItsBusiestStretch(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		// A request a minute, but for ten seconds with one every half second.
		trace := "timestamp_ms,input_length,output_length\n"
		for at := time.Duration(0); at < time.Hour; at += time.Second / 2 {
			if at%time.Minute == 0 || at >= 30*time.Minute && at < 30*time.Minute+10*time.Second {
				trace += fmt.Sprintln(at.Milliseconds(), ",20,2")
			}
		}
		r.Write("hour.csv", trace)
		r.Simulate("slots=1,step=50ms,jitter=0")
		run := r.JSON(0, "capacity --no-save --trace hour.csv --slo ttft<1s@p95")
		c := run.Capacity
		assert.Equal(r, results.SearchScale, c.By)
		assert.True(r, c.Busiest.From.Seconds() <= 1800 && c.Busiest.To.Seconds() >= 1810, c.Busiest)
		for factor, code := range map[float64]int{*c.Low: 0, *c.High: 1} {
			line := "--no-save --trace hour.csv --window 29m..32m --slo ttft<1s@p95 --scale "
			assert.Equal(r, code, r.Run(line+fmt.Sprint(factor)).Code, factor)
		}
		assert.Contains(r, run.Answer.Headline.Text, " times hour.csv")
	})
}

func TestATraceIsComparedAndSweptWhole(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		brief := mock.Agents{Sessions: 3, Steps: 3, First: 200, Added: 9, Reply: 3}
		brief.Apart, brief.Pause = time.Minute, time.Second
		r.Write("agents.jsonl", brief.Recording())
		both := r.ServeTwo(r.Simulator("jitter=0"), r.Simulator("jitter=0,cache-tokens=0"))
		c := rig.Decode[results.Comparison](r, 1, "compare --trace agents.jsonl --out pair"+both)
		assert.Equal(r, results.Worse, rig.Verdicts(c)["ttft_ms.p50"])

		urls := r.SimulateEach("jitter=0,cache-tokens=0", "jitter=0")
		s := rig.Decode[results.Sweep](r, 0, "sweep --trace agents.jsonl --sessions 3 -d 20s --slo ttft<20ms@p50"+
			rig.VaryURL(urls))
		assert.Equal(r, 1, rig.Ranks(s)[1])
	})
}

func TestACapacityIsInWhatTheTraceHas(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		r.Write("agents.jsonl", agents.Recording())
		r.Simulate("quick")
		for line, remedy := range map[string]string{
			"--by rate" + ofAgents:         "use --by scale or --by sessions",
			"--sessions 3" + ofAgents:      "chooses its own loads",
			"--target-rate 5/s" + ofAgents: "has its own arrivals",
			"--by sessions --slo ttft<1s":  "add --trace FILE",
		} {
			res := r.Run("capacity --no-save " + line)
			assert.Equal(r, 2, res.Code, line)
			assert.Contains(r, rig.OneLine(res.Stderr), remedy)
		}
	})
}

func TestTheBusiestStretchIsFoundAtTheServersOwnPace(t *testing.T) {
	rig.Virtual(t, func(r *rig.Rig) {
		quick := mock.Agents{Sessions: 4, Steps: 8, First: 100, Added: 9, Reply: 10, Apart: time.Second}
		r.Write("slow.jsonl", strings.ReplaceAll(quick.Recording(), `"took_ms":0`, `"took_ms":9000`))
		r.Simulate("slots=1,step=10ms,jitter=0")
		const traffic = " --no-save --trace slow.jsonl --slo ttft<300ms@p90"
		c := r.JSON(0, "capacity --budget 2m"+traffic).Capacity
		assert.Nil(r, c.Busiest, "this server gets through all of it in seconds")
		assert.Equal(r, 0, r.Run(fmt.Sprint("--scale ", 0.8**c.Low, traffic)).Code)
		assert.Equal(r, 1, r.Run(fmt.Sprint("--scale ", 1.2**c.High, traffic)).Code)
	})
}
