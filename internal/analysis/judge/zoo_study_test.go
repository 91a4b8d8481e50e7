//go:build study

package judge_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/testutil/rig"
)

// truth knows, from long runs of a server, at which rates the zoo's SLOs hold.
type truth struct {
	*testing.T
	zooServer
	known map[float64]bool
}

// holds runs the server for at least ten minutes and 6,000 requests.
func (k *truth) holds(rate float64) bool {
	if _, isKnown := k.known[rate]; !isKnown {
		rig.Virtual(k.T, func(r *rig.Rig) {
			r.Serve(k.start(r, 1000))
			r.Run(fmt.Sprintf("--rate %v -n %.0f --max-in-flight 300 --seed 1000 --out long", rate,
				max(6000, 600*rate)) + zooRequests)
			k.known[rate] = held(r, "long", anyRecord)
		})
	}
	return k.known[rate]
}

// capacity bisects to 3%. It is 0 if not even one request a second meets the SLOs.
func (k *truth) capacity() float64 {
	low, high := 1.0, 64.0
	if !k.holds(low) {
		return 0
	}
	for high/low > 1.03 {
		middle := math.Sqrt(low * high)
		if k.holds(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Sqrt(low * high)
}

// A mark is what became of one answer.
type mark int

const (
	right mark = iota
	open       // it was undecided, and claimed nothing false
	wrong
)

// markOf holds an exit code against whether it should have been a pass.
func markOf(code int, passes bool) mark {
	switch {
	case code > 1:
		return open
	case (code == 0) == passes:
		return right
	}
	return wrong
}

// tolerance is how far a capacity may be from that of the long runs, which are themselves a few percent off.
const tolerance = 0.15

// markCapacity counts a figure that is too high as wrong, even in an answer that is undecided.
func markCapacity(code int, c *results.Capacity, truth float64) mark {
	switch {
	case c.Rate != nil && *c.Rate > (1+tolerance)*truth, code == 0 && *c.Rate < (1-tolerance)*truth:
		return wrong
	case code == 0:
		return right
	}
	return markOf(code, truth > 0)
}

// zooCase is a server at a load, with what is true of it.
type zooCase struct {
	zooServer
	rate     float64
	holds    bool
	capacity float64
	// sameAsHealthy says that a comparison has nothing to find, and unlikeWork that it has nothing to compare.
	sameAsHealthy, unlikeWork bool
	// healthyCapacity is that of the server that it is compared with.
	healthyCapacity float64
}

var zooCommands = []string{"run", "capacity", "compare", "sweep", "fit", "predict"}

// try gives each command's mark. Each meets a fresh server, at some time within its cycle of pauses.
func (c zooCase) try(t *testing.T, seed uint64) map[string]mark {
	marks := map[string]mark{}
	shared := fmt.Sprint(zooRequests, zooSLOs, " --seed ", seed)
	load := fmt.Sprintf(" --rate %.3g", c.rate)
	fresh := func(command string, ask func(r *rig.Rig, own, healthy string) mark) {
		rig.Virtual(t, func(r *rig.Rig) {
			urls := r.ServeEach(c.start(r, 2*seed), healthy.start(r, 2*seed+1))
			if strings.HasPrefix(c.name, "pauses") {
				time.Sleep(time.Duration(seed) * 2718 * ms)
			}
			marks[command] = ask(r, urls[0], urls[1])
		})
	}

	fresh("run", func(r *rig.Rig, own, _ string) mark {
		return markOf(r.Run("-d 1m --no-save --url "+own+load+shared).Code, c.holds)
	})
	fresh("capacity", func(r *rig.Rig, own, _ string) mark {
		code, run := rig.Answered[results.Run](r, "capacity --budget 30m --no-save --url "+own+shared)
		return markCapacity(code, run.Capacity, c.capacity)
	})
	fresh("compare", func(r *rig.Rig, own, healthy string) mark {
		return markOf(r.Run("compare --url "+healthy+" --vs "+own+load+shared).Code, c.sameAsHealthy)
	})
	fresh("sweep", func(r *rig.Rig, own, healthy string) mark {
		code, s := rig.Answered[results.Sweep](r, "sweep -d 1m"+rig.VaryURL([]string{own, healthy})+load+shared)
		ranked, rivalHolds := s.Variants[0].Rank != nil, c.rate < c.healthyCapacity
		switch {
		case ranked && (!c.holds || c.unlikeWork):
			return wrong
		case code == 0 && c.sameAsHealthy && c.holds && len(s.Winners()) < 2:
			return open // one of two equals was passed over
		}
		return markOf(code, rivalHolds)
	})
	fresh("fit", func(r *rig.Rig, own, _ string) mark {
		if r.Run("fit --out fit.json --url "+own+zooRequests).Code == 3 { // its first requests failed
			marks["predict"] = open
			return open
		}
		// A model is of replies that run to their full length.
		holds, capacity := c.holds, c.capacity
		if c.unlikeWork {
			holds, capacity = c.rate < c.healthyCapacity, c.healthyCapacity
		}
		marks["predict"] = markOf(r.Run("predict fit.json --no-save"+load+shared).Code, holds)
		code, run := rig.Answered[results.Run](r, "predict fit.json --no-save"+shared)
		if code > 1 {
			return open
		}
		return markCapacity(code, run.Capacity, capacity)
	})
	return marks
}

// The SLOs are ttft<400ms@p95 and itl<60ms@p95. The truth comes from runs of at least ten minutes and 6,000 requests,
// whose records are read without the judge. A capacity is wrong if it is 15% off. Each faulty server gets 70% of the
// healthy one's capacity, 12.7 a second, and is compared with that one. The healthy one gets 9.09, 15.4 and 20.9, and
// at the first of those 19 answers in 20 must be right. Runs and sweeps last a minute, and searches get 30, since some
// need more than the default.
//
// The table counts the answers of 20 that claimed nothing, by exiting 2, 3 or 4. The count for the server that
// sheds varies by one between runs. The study takes about half an hour.
//
//	Server                    True capacity  run  capacity  compare  sweep  A fit's capacity  predict
//	healthy                   18.2           0    0         0        0      0                 0
//	fails 12% of requests     0              0    0         0        0      20                20
//	sheds from a short queue  5.12           0    14        0        0      0                 0
//	pauses for 1.5 s in 8     0              0    0         0        0      20                20
//	pauses for 3 s in 20      0              0    6         0        0      20                20
//	pauses for 8 s in 50      0              0    6         0        0      20                20
//	has a quota               6.32           0    0         0        0      20                20
//	slows to half its speed   8.61           0    1         0        0      0                 0
//	has a slow replica        0              0    0         0        0      20                20
//	cuts its replies short    53.1           0    0         20       0      0                 0
//	buffers its slow replies  0              20   20        0        0      20                20
func TestStudyOfEveryCommandOnAZooOfServers(t *testing.T) {
	const trials = 20
	truthOf := func(s zooServer) *truth { return &truth{t, s, map[float64]bool{}} }
	ofHealthy := truthOf(healthy)
	limit := ofHealthy.capacity()
	t.Logf("the healthy server meets the SLOs up to %.3g requests a second", limit)

	// Each faulty server gets a load that the healthy one takes with ease.
	type row struct {
		zooServer
		share float64 // of the healthy server's capacity
	}
	rows := []row{{healthy, 0.5}, {healthy, 0.85}, {healthy, 1.15}}
	for _, server := range zoo[1:] {
		rows = append(rows, row{server, 0.7})
	}
	for _, row := range rows {
		t.Run(fmt.Sprintf("%s at %v", row.name, row.share), func(t *testing.T) {
			k := &truth{t, row.zooServer, map[float64]bool{}}
			c := zooCase{zooServer: row.zooServer, rate: row.share * limit, capacity: limit, healthyCapacity: limit}
			c.holds, c.sameAsHealthy, c.unlikeWork = k.holds(c.rate), row.name == healthy.name,
				row.name == "short replies"
			if !c.sameAsHealthy {
				c.capacity = k.capacity()
			}
			counts := map[string]*[wrong + 1]int{}
			for _, command := range zooCommands {
				counts[command] = new([wrong + 1]int)
			}
			for seed := range uint64(trials) {
				for command, m := range c.try(t, seed+1) {
					counts[command][m]++
				}
			}
			line := fmt.Sprintf("| %s | %.3g | %.3g |", row.name, c.capacity, c.rate)
			for _, command := range zooCommands {
				n := counts[command]
				line += fmt.Sprintf(" %d / %d |", n[wrong], n[open])
				assert.LessOrEqual(t, 20*n[wrong], trials, "wrong answers of %s", command)
				if row.share == 0.5 {
					assert.LessOrEqual(t, 20*(n[wrong]+n[open]), trials, "needless failures of %s", command)
				}
			}
			t.Log(line)
		})
	}
}
