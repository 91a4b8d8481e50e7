package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model/engine"
	"github.com/loadtest/loadtest/internal/model/fleet"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/workload"
)

// This file turns a workload and a plan into the requests of a simulation.

// MostRequests is the limit of a predicted level, whose requests are all in memory.
const MostRequests = 2_000_000

// ErrTooLong says that a level is over that limit.
var ErrTooLong = fmt.Errorf(
	"a predicted level is limited to %s requests; shorten it with --duration, --requests or --window",
	human.Count(MostRequests))

// CheckSize returns ErrTooLong for the loads whose count is known to be over the limit before any is simulated.
// One that only a time ends is shortened instead.
func CheckSize(loads []results.Load, limit scenario.Limit) error {
	for _, load := range loads {
		expected := *cmp.Or(load.Rate, new(0.0))*limit.Duration.Seconds() + arrivalsIn(load.Stages)
		onlyCounted := expected == 0 && limit.Duration == 0
		if limit.Requests > MostRequests && load.Trace == nil && (onlyCounted || expected > MostRequests) {
			return ErrTooLong
		}
	}
	return nil
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// warmSample is the first requests whose shared prefixes count as sent by a warm-up, as in a live run.
const warmSample = 200

// traffic is a plan's load, which can be played any number of times.
type traffic struct {
	fleet.Load
	// asked has what each request's record needs, and the simulation does not.
	asked []level.Request
	// warmOrder has the number of each prefix in Warm.
	warmOrder []int
	// unfinished has, for each session of which another part is to come, the first request of its latest.
	unfinished map[int]int
	// err is why the load could not be made whole.
	err error

	ctx      context.Context
	plan     level.Plan
	classes  []level.Class
	arrivals *level.Arrivals
}

// newTraffic takes all the arrivals of an open loop. A closed loop takes them as its users become free.
func newTraffic(ctx context.Context, plan level.Plan, classes []level.Class) *traffic {
	if n := plan.Limit.Requests; plan.Deadline() == 0 && plan.Load.Trace == nil && n <= MostRequests {
		return newTrafficOf(ctx, plan, classes, n)
	}
	return newTrafficOf(ctx, plan, classes, 0)
}

// newTrafficOf makes room for the requests that are expected, since growing to millions would double their memory.
func newTrafficOf(ctx context.Context, plan level.Plan, classes []level.Class, expected int) *traffic {
	t := &traffic{ctx: ctx, plan: plan, classes: classes, arrivals: level.NewArrivals(plan, classes)}
	t.unfinished = map[int]int{}
	t.Until, t.CancelAt = millis(plan.Deadline()), millis(plan.Within)
	if t.CancelAt > 0 {
		t.Until = min(t.CancelAt, cmp.Or(t.Until, t.CancelAt))
	}
	t.Requests, t.asked = make([]fleet.Request, 0, expected), make([]level.Request, 0, expected)

	for _, past := range t.arrivals.History() {
		if blocks := engineBlocks(past.Turns[0].Prefix.Blocks); blocks != nil {
			t.History = append(t.History, fleet.Past{Session: past.Number, Blocks: blocks})
		}
	}

	if plan.Load.Mode == results.Open {
		t.MostInFlight, t.Cap = plan.MaxInFlight, *cmp.Or(plan.Load.Concurrency, new(0))
		t.arrivals.Scheduled(t.add)
		t.err = cmp.Or(t.err, t.arrivals.Err)
	} else {
		t.Users, t.More = *plan.Load.Concurrency, t.takeMore
		t.Stagger = millis(plan.StaggerOverAll()) / float64(t.Users)
		if plan.Load.MaxRate > 0 {
			t.Spacing = 1000 / plan.Load.MaxRate
		}
		for len(t.Requests) < warmSample && t.takeMore(0) {
			continue
		}
	}
	return t
}

// takeMore gives a closed loop its next arrival. The fleet keeps the deadline, since each play meets it elsewhere.
func (t *traffic) takeMore(now float64) bool {
	if t.headsOverLimit(now) {
		t.err = ErrTooLong
	}
	if t.err != nil {
		return false
	}
	arrival, ok := t.arrivals.Take(0)
	t.err = t.arrivals.Err
	return ok && t.add(arrival)
}

// headsOverLimit reports whether the rate so far would clearly pass MostRequests, so that this is told at once.
func (t *traffic) headsOverLimit(now float64) bool {
	const fewest, rounds, clearly = 1000, 20, 1.1
	taken, limit := len(t.Requests), t.plan.Limit.Requests
	if now == 0 || taken < fewest+rounds*t.Users || limit > 0 && limit <= MostRequests {
		return false
	}
	return float64(taken)*t.Until/now > clearly*MostRequests
}

// noteWarm adds a shared prefix to those of the warm-up. Their order decides which a small cache loses first.
func (t *traffic) noteWarm(size workload.Size) {
	if size.Shared == 0 || len(t.Requests) >= warmSample || size.Prefix >= workload.WarmedPrefixes {
		return
	}
	if first := engine.Block(size.Blocks[0]); !slices.Contains(t.Warm, first) {
		at, _ := slices.BinarySearch(t.warmOrder, size.Prefix)
		t.Warm, t.warmOrder = slices.Insert(t.Warm, at, first), slices.Insert(t.warmOrder, at, size.Prefix)
	}
}

// add reports whether more may follow.
func (t *traffic) add(arrival level.Arrival) bool {
	for i, size := range t.plan.Requests.Sizes(arrival.Item) {
		turn := &arrival.Turns[i]
		r := fleet.Request{
			Due: millis(arrival.Offset), Turn: i, Number: arrival.Number, Prompt: size.Prompt, Output: size.Output,
			GiveUpAfter: millis(cmp.Or(turn.AbandonAfter, t.plan.GiveUpAfter)),
			Timeout:     millis(t.classes[arrival.ClassIndex].Where.Timeout),
		}
		r.Pause, r.Blocks = millis(turn.Pause), engineBlocks(size.Blocks)
		if i == 0 {
			r.Session = t.sessionOf(&arrival)
		}
		t.noteWarm(size)
		t.Requests, t.asked = append(t.Requests, r), append(t.asked, arrival.Request(i))
	}
	t.err = t.ctx.Err()
	if len(t.Requests) > MostRequests {
		t.err = ErrTooLong
	}
	return t.err == nil
}

func engineBlocks(blocks []workload.Block) (converted []engine.Block) {
	for _, block := range blocks {
		converted = append(converted, engine.Block(block))
	}
	return converted
}

// sessionOf is asked just before an arrival's first request is added.
func (t *traffic) sessionOf(arrival *level.Arrival) *fleet.Session {
	graph := arrival.Graph()
	if graph == nil {
		return nil
	}
	if arrival.CountsAsSent() {
		t.MostDue = t.plan.Limit.Requests
	}
	session := &fleet.Session{Graph: graph}
	if earlier, resumes := t.unfinished[arrival.Session]; resumes {
		session.Resumes = len(t.Requests) - earlier
	}
	if arrival.Continues {
		t.unfinished[arrival.Session] = len(t.Requests)
	}
	return session
}

// stopped is why sending ended.
func (t *traffic) stopped(result *fleet.Result) string {
	cancelled := slices.ContainsFunc(result.Outcomes, func(o fleet.Outcome) bool { return o.Status == fleet.Cancelled })
	switch {
	case result.Swamped:
		return results.StoppedInFlight
	case cancelled || result.CutOff && t.Until == t.CancelAt:
		return results.StoppedBudget
	case result.CutOff:
		return results.StoppedDuration
	}
	if t.MostDue > 0 && len(t.Requests) > t.MostDue {
		return results.StoppedRequests
	}
	return cmp.Or(t.arrivals.Stopped, results.StoppedDuration)
}
