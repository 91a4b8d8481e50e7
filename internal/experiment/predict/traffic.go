package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/live/runner"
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
var ErrTooLong = fmt.Errorf("a predicted level is limited to %s requests; shorten it with --duration, --requests or --window", human.Count(MostRequests))

// CheckSize returns ErrTooLong for the loads that are known to be over the limit before any is simulated.
func CheckSize(loads []results.Load, limit scenario.Limit) error {
	for _, load := range loads {
		expected := *cmp.Or(load.Rate, new(0.0)) * limit.Duration.Seconds()
		for _, stage := range load.Stages {
			expected += (stage.Rate + stage.EndRate) / 2 * stage.Duration.Seconds()
		}
		if most := float64(limit.Requests); most > 0 && load.Trace == nil && (expected == 0 && limit.Duration == 0 || most < expected) {
			expected = most
		}
		if expected > MostRequests {
			return ErrTooLong
		}
	}
	return nil
}

// detail is what a request's record needs and the simulation does not.
type detail struct {
	class             int32
	conversation      bool
	lastTurn, clipped bool
}

// pool is the workload's requests, read as far as they were needed. Every load takes them from the start.
type pool struct {
	source   *workload.Source
	requests []fleet.Request
	details  []detail
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// fill reads until it has so many requests, and returns io.EOF if a trace ends first.
func (p *pool) fill(ctx context.Context, n int) error {
	if n > MostRequests {
		return ErrTooLong
	}
	for len(p.requests) < n {
		item, err := p.source.Next()
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		for i, size := range p.source.Sizes(item) {
			turn := &item.Turns[i]
			r := fleet.Request{
				Due: millis(item.At), Turn: i, Pause: millis(turn.Pause), GiveUpAfter: millis(turn.AbandonAfter),
				Prompt: size.Prompt, Output: size.Output, Shared: size.Shared,
			}
			for _, block := range size.Blocks {
				r.Blocks = append(r.Blocks, engine.Block(block))
			}
			p.requests = append(p.requests, r)
			p.details = append(p.details, detail{int32(item.ClassIndex), item.Conversation, i == len(item.Turns)-1, turn.Clipped})
		}
	}
	return nil
}

// traffic is a load with all its requests.
type traffic struct {
	fleet.Load
	details []detail
	// stopped is why sending ends.
	stopped string
}

func (p *pool) traffic(plan runner.Plan, requests int) *traffic {
	t := &traffic{details: p.details[:requests]}
	t.Requests = slices.Clone(p.requests[:requests])
	// A run's warm-up sends its shared prefixes.
	const sample = 200
	for _, r := range t.Requests[:min(requests, sample)] {
		if r.Shared > 0 && !slices.Contains(t.Warm, r.Blocks[0]) {
			t.Warm = append(t.Warm, r.Blocks[0])
		}
	}
	t.Until, t.MostInFlight = millis(plan.Deadline()), plan.MaxInFlight
	return t
}

// closed is a closed loop with so many requests to draw on.
func (p *pool) closed(ctx context.Context, plan runner.Plan, requests int) (*traffic, error) {
	if err := p.fill(ctx, requests); err != nil {
		return nil, err
	}
	t := p.traffic(plan, requests)
	t.Users, t.MostInFlight = *plan.Load.Concurrency, 0
	t.Stagger = millis(plan.StaggerOverAll()) / float64(t.Users)
	if plan.Load.MaxRate > 0 {
		t.Spacing = 1000 / plan.Load.MaxRate
	}
	return t, nil
}

// open is an open loop, on the schedule that a real run with the same seed would have.
func (p *pool) open(ctx context.Context, plan runner.Plan) (*traffic, error) {
	var dues []time.Duration
	var err error
	requests, stopped := 0, results.StoppedDuration
	arrive := func(offset time.Duration) bool {
		if err = p.fill(ctx, requests+1); errors.Is(err, io.EOF) && plan.Load.Trace != nil {
			stopped, err = results.StoppedTraceEnd, nil
			return false
		} else if err != nil {
			return false
		}
		if plan.Load.Trace != nil {
			offset = time.Duration(p.requests[requests].Due * float64(time.Millisecond))
		}
		if reason := plan.LimitReached(offset, requests); reason != "" {
			stopped = reason
			return false
		}
		dues = append(dues, offset)
		for requests++; !p.details[requests-1].lastTurn; {
			requests++
		}
		return true
	}
	switch load := plan.Load; {
	case load.Trace != nil:
		for arrive(0) {
			continue
		}
	case load.Stages != nil:
		plan.Arrivals.Staged(load.Stages, plan.Seed)(arrive)
	default:
		plan.Arrivals.Schedule(*load.Rate, plan.Seed)(arrive)
	}
	if err != nil {
		return nil, err
	}

	t := p.traffic(plan, min(requests, cmp.Or(plan.Limit.Requests, requests)))
	t.stopped = stopped
	if plan.Load.Concurrency != nil {
		t.Cap = *plan.Load.Concurrency
	}
	for i := range t.Requests {
		if t.Requests[i].Turn == 0 {
			t.Requests[i].Due, dues = millis(dues[0]), dues[1:]
		}
	}
	return t, nil
}
