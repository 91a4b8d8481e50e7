package experiment

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// Pair is two experiments that take turns, so that whatever drifts meanwhile acts on both alike.
type Pair [2]*Experiment

// StartPair checks both servers. If it succeeds, the caller must finish both experiments.
func StartPair(ctx context.Context, base, next *scenario.Scenario, env Env) (Pair, error) {
	first, err := Start(ctx, base, env)
	if err != nil {
		return Pair{}, fmt.Errorf("the base server: %w", err)
	}
	env.Tell = nil // its files are the same
	second := &Experiment{scenario: next, env: env, salt: first.Workload.Salt}
	// One server would answer the second copy of each prompt from its cache.
	if base.URLs == nil && base.Target.URL == next.Target.URL && base.Model == next.Model {
		second.salt, second.sentBefore = 0, true
	}
	if _, err := second.open(ctx); err != nil {
		first.close()
		if first.writer != nil {
			first.writer.Discard()
		}
		return Pair{}, fmt.Errorf("--vs: %w", err)
	}
	id := fmt.Sprintf("%016x", rand.Uint64())
	first.Run.Method.PairID, second.Run.Method.PairID = id, id
	return Pair{first, second}, nil
}

// Alternate runs each load in blocks, and the two servers take turns.
// The two blocks of a pair have the same arrivals and prompts. On an error, it also says whose it was.
func (p Pair) Alternate(ctx context.Context) (failed *Experiment, err error) {
	loads := p[0].scenario.Loads()
	for _, e := range p {
		if err := e.WarmUp(ctx, loads[0]); err != nil {
			return e, err
		}
	}
	typical, conversation := max(p[0].typical, p[1].typical), p[0].Run.Method.Arrival()
	// A block must hold a few whole conversations, or their later turns and their tasks are never measured.
	shortest := time.Duration(3 * conversation.RampUp(typical.Seconds()) * float64(time.Second))
	total := cmp.Or(p[0].scenario.Limit, scenario.Limit{Duration: max(defaultTotal, usualBlocks*shortest)})
	size := blockSize{shortest, max(10*time.Second, 10*typical, 2*shortest), typical, int(conversation.LongTurns)}
	levels := 0
	for _, load := range loads {
		levels += size.count(total, load)
	}
	for _, load := range loads {
		blocks := size.count(total, load)
		for round := range mostRounds {
			if round > 0 {
				if p[0].scenario.Limit != (scenario.Limit{}) || !judge.NeedsMoreTurns(p[0].Run, p[1].Run, load) {
					break
				}
				levels += blocks
			}
			for i, limit := range cut(total, blocks, round*blocks) {
				if failed, err := p.takeTurns(ctx, load, round*blocks+i, limit, levels); err != nil {
					return failed, err
				}
			}
		}
	}
	return nil, nil
}

// takeTurns runs a pair of blocks.
func (p Pair) takeTurns(ctx context.Context, load results.Load, block int, limit scenario.Limit, levels int) (failed *Experiment, err error) {
	if err := p.keepInStep(); err != nil {
		return p[0], err
	}
	// The order AB BA BA AB BA AB AB BA … (Thue and Morse's) cancels a steady drift, and never repeats itself.
	first := bits.OnesCount(uint(block)) % 2
	for _, e := range []*Experiment{p[first], p[1-first]} {
		plan := e.NewPlan(load)
		plan.Of, plan.block, plan.Limit = levels, block+1, limit
		plan.Seed += uint64(block) << 32
		if _, err := e.Level(ctx, plan); err != nil {
			return e, err
		}
		// The other server may share this one's machine, which must not still be at work.
		if e.abandoned {
			e.awaitIdle(ctx)
			e.abandoned = false
		}
	}
	return nil, nil
}

// cut parts a total into blocks, whose numbers start at from. Their times differ, since turns of one length
// can fall in step with a server's pauses, and then never meet them. The golden ratio falls in step with nothing.
func cut(total scenario.Limit, blocks, from int) []scenario.Limit {
	const shortest, longest = 0.6, 1.4 // of the mean
	weights := make([]float64, blocks)
	for i := range weights {
		_, place := math.Modf(0.5 + float64(from+i)*math.Phi)
		weights[i] = shortest + (longest-shortest)*place
	}
	limits := make([]scenario.Limit, blocks)
	for i, weight := range weights {
		limits[i].Requests = scenario.Shard{Index: i, Count: blocks}.Of(total.Requests)
		limits[i].Duration = time.Duration(float64(total.Duration) * weight / floats.Sum(weights))
	}
	return limits
}

// mostRounds is how often a load may take its default time.
const mostRounds = 3

// defaultTotal is how long each side runs each load, if no limit is given.
const defaultTotal = time.Minute

const usualBlocks = 8

// blockSize bounds a block. A pair must be close in time to drift together, so a long run gets more blocks, not longer ones.
type blockSize struct {
	shortest, longest time.Duration
	// typical is about how long a request takes.
	typical time.Duration
	// requestsEach is what every user needs to send.
	requestsEach int
}

// count is even, so that each side goes first equally often.
func (s blockSize) count(total scenario.Limit, load results.Load) int {
	const most = 64
	blocks := min(max(usualBlocks, int((total.Duration+s.longest-1)/s.longest)), most)
	// Quick requests allow shorter turns, between which less can happen unseen.
	const quickBlocks, requestTimes = 12, 20
	if total.Duration/quickBlocks >= max(requestTimes*s.typical, 2*time.Second) {
		blocks = max(blocks, quickBlocks)
	}
	if total.Duration > 0 && s.shortest > 0 {
		blocks = min(blocks, int(total.Duration/s.shortest))
	}
	if total.Requests > 0 {
		users := 1
		if load.Mode == results.Closed {
			users = *load.Concurrency
		}
		blocks = min(blocks, total.Requests/(users*s.requestsEach))
	}
	return max(2, blocks-blocks%2)
}

// keepInStep makes both sides go on from the same row of a file, though one was quicker and sent more.
func (p Pair) keepInStep() error {
	a, b := p[0].lastRequests, p[1].lastRequests
	if a == nil || b == nil {
		return nil
	}
	return cmp.Or(a.CatchUp(b), b.CatchUp(a))
}
