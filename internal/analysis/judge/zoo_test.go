package judge_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/mock"
	"github.com/loadtest/loadtest/internal/testutil/rig"
	"github.com/loadtest/loadtest/pkg/stats"
)

// This file has a zoo of servers, and a reading of records that owes nothing to the judge.

const (
	zooTTFT, zooITL = 400 * ms, 60 * ms
	zooTokens       = 8
	zooRequests     = " --prompt-tokens 16 --output-tokens 8 -q"
	zooSLOs         = " --slo ttft<400ms@p95,itl<60ms@p95"
	// zooEngine takes about 20 requests a second at most.
	zooEngine = "slots=4,step=20ms,per-sequence=1ms,prefill=0.1ms,timings=false,context=4096"
)

type zooServer struct {
	name  string
	start func(r *rig.Rig, seed uint64) http.Handler
}

func simulated(more string) func(*rig.Rig, uint64) http.Handler {
	return func(r *rig.Rig, seed uint64) http.Handler {
		return r.Simulator(fmt.Sprint(zooEngine, more, ",seed=", seed))
	}
}

// fourAtOnce is a mock with the slots of zooEngine. reply answers a request that has one.
func fourAtOnce(answer func(w *mock.Reply, chance float64)) func(*rig.Rig, uint64) http.Handler {
	return func(_ *rig.Rig, seed uint64) http.Handler {
		slots := make(chan struct{}, 4)
		return &mock.Server{Answer: func(w *mock.Reply, n int) {
			slots <- struct{}{}
			defer func() { <-slots }()
			answer(w, rand.New(rand.NewPCG(seed, uint64(n))).Float64())
		}}
	}
}

var healthy = zooServer{"healthy", simulated("")}

var zoo = []zooServer{
	healthy,
	{"12% errors", simulated(",error-rate=0.12")},
	{"sheds", simulated(",queue=1,slots=2")},
	{"pauses 1.5 s in 8", simulated(",freeze-every=8s,freeze-for=1500ms")},
	{"pauses 3 s in 20", simulated(",freeze-every=20s,freeze-for=3s")},
	{"pauses 8 s in 50", simulated(",freeze-every=50s,freeze-for=8s")},
	{"a quota", func(*rig.Rig, uint64) http.Handler { return mock.RefusingGateway(60, 6, 20*ms) }},
	{"slows to half", func(r *rig.Rig, seed uint64) http.Handler {
		began := time.Now()
		return fourAtOnce(func(w *mock.Reply, _ float64) {
			w.Stream(w.MaxTokens, time.Duration(float64(22*ms)*(1+min(1, time.Since(began).Seconds()/40))))
		})(r, seed)
	}},
	{"a slow replica", fourAtOnce(func(w *mock.Reply, chance float64) {
		w.Stream(w.MaxTokens, map[bool]time.Duration{false: 15 * ms, true: 70 * ms}[chance < 0.15])
	})},
	{"short replies", simulated(",stop-after=3")},
	{"buffers", fourAtOnce(func(w *mock.Reply, chance float64) {
		if chance < 0.75 {
			w.Stream(w.MaxTokens, 10*ms)
			return
		}
		// Its slow replies are those whose pace does not show.
		w.Sleep(time.Duration(w.MaxTokens) * 40 * ms)
		w.Stream(w.MaxTokens, 0)
	})},
}

// misses are the shares of some requests that did not show themselves to be within each of the zoo's SLOs.
type misses struct{ ttft, itl, errors float64 }

func missesOf(records []*stats.Record) (m misses) {
	var ttft, itl, errors int
	for _, r := range records {
		if r.Outcome != stats.OK || r.First == nil {
			ttft, itl, errors = ttft+1, itl+1, errors+1
			continue
		}
		if time.Duration(*r.First-r.Due) >= zooTTFT {
			ttft++
		}
		decoding := time.Duration(*r.Last - *r.First)
		if decoding == 0 ||
			decoding >= time.Duration(r.OutputTokens-1)*zooITL {
			itl++
		}
	}
	n := float64(len(records))
	return misses{float64(ttft) / n, float64(itl) / n, float64(errors) / n}
}

func (m misses) allowed() bool { return m.ttft <= 0.05 && m.itl <= 0.05 && m.errors < 0.05 }

// held reports whether the zoo's SLOs held for those of a saved run's requests that are chosen.
func held(r *rig.Rig, dir string, chosen func(*stats.Record) bool) bool {
	return missesOf(slices.DeleteFunc(r.Records(dir), func(record *stats.Record) bool {
		return !chosen(record)
	})).allowed()
}

func atLevel(level int) func(*stats.Record) bool {
	return func(r *stats.Record) bool { return r.Level == level }
}

func anyRecord(*stats.Record) bool { return true }

func TestNoAnswerContradictsTheRecordsSavedWithIt(t *testing.T) {
	rig.SkipIfShort(t)
	seen := map[string]bool{}
	for seed := range uint64(len(zoo)) {
		rig.Virtual(t, func(r *rig.Rig) {
			rng := rand.New(rand.NewPCG(seed, 21))
			server, rival := zoo[seed%uint64(len(zoo))], zoo[rng.IntN(len(zoo))]
			urls := r.ServeEach(server.start(r, seed), rival.start(r, seed+1))
			time.Sleep(time.Duration(rng.IntN(50)) * time.Second)
			rate := 4 + rng.IntN(14)
			shared := fmt.Sprint(zooRequests, zooSLOs, " --seed ", seed)
			note := func(command string, code int) { seen[fmt.Sprint(command, " ", code)] = true }

			r.Write("s.yaml", fmt.Sprintf("stages: [{rate: 4/s, duration: 15s}, {rate: %d/s, duration: %ds}]",
				2*rate, 1+60/rate))
			code, _ := rig.Answered[results.Run](r, "run s.yaml --out staged --url "+urls[0]+shared)
			note("run", code)
			stagesHeld := held(r, "staged", func(record *stats.Record) bool { return record.Stage == 2 })
			calmHeld := held(r, "staged", func(record *stats.Record) bool { return record.Stage == 1 })
			assert.False(r, code == 0 && (!stagesHeld || !held(r, "staged", anyRecord)), "a pass of %s", server.name)
			assert.False(r, code == 1 && stagesHeld && calmHeld, "a miss of %s", server.name)

			code, sweep := rig.Answered[results.Sweep](r,
				fmt.Sprintf("sweep --rate 3,%d -n 60", rate)+rig.VaryURL(urls)+shared)
			note("sweep", code)
			for _, v := range sweep.Variants {
				level := map[bool]int{true: 0, false: 1}[*v.Best.Load.Rate == 3]
				assert.False(r, v.Rank != nil && !held(r, v.Run, atLevel(level)), "the rank of %s", v.Name)
			}

			code, _ = rig.Answered[results.Comparison](r,
				fmt.Sprintf("compare --rate %d -n 80 --out pair --url %s --vs %s", rate, urls[1], urls[0])+shared)
			note("compare", code)
			assert.False(r, code == 0 && held(r, "pair/base", anyRecord) && !held(r, "pair/new", anyRecord),
				"%s against %s", server.name, rival.name)

			if server.name != healthy.name && server.name != "pauses 3 s in 20" {
				return
			}
			_, search := rig.Answered[results.Run](r,
				"capacity --budget 3m --min-time 10s --out search --url "+urls[0]+shared)
			c := search.Capacity
			seen[fmt.Sprint("capacity ", c.Low != nil)] = true
			if c.Low == nil {
				return
			}
			assert.True(r, held(r, "search", atLevel(*c.LowLevel)), "the capacity of %s", server.name)
			assert.GreaterOrEqual(r, search.Levels[*c.LowLevel].Duration, 10.0)
			for _, trial := range c.Trials {
				assert.False(r, trial.Verdict == results.TrialMissed && trial.Rate != nil && *trial.Rate < *c.Low,
					"a lower load missed")
			}
		})
	}
	for _, want := range strings.Split(
		"run 0,run 1,sweep 0,compare 0,compare 1,compare 4,capacity true,capacity false", ",") {
		assert.True(t, seen[want], "no case gave %s", want)
	}
}
