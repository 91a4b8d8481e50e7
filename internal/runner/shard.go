package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/server/target"
	"github.com/loadtest/loadtest/pkg/generator"
)

// identify derives what all shards must agree on from what they were all told. The server's
// address and the files' names are left out, since they may differ from machine to machine.
func (r *Runner) identify() (id string, salt uint64) {
	s, classes := r.scenario, r.classes()
	for i := range classes {
		classes[i].File, classes[i].TitleLines = "", 0
	}
	told, _ := json.Marshal([]any{ // plain data cannot fail
		s.StartAt, s.Shard.Count, s.Loads(), s.Limit, s.Seed, s.Stagger, s.Timeout, s.Grace,
		classes, s.SLOs, s.Trace.BlockSize, s.Context, s.IgnoreEOS, target.RedactJSON(s.Target.ExtraBody),
	})
	sum := sha256.Sum256(told)
	return hex.EncodeToString(sum[:8]), binary.BigEndian.Uint64(sum[8:])
}

// owns deals out the arrivals in turn: in a closed loop to the workers, so that all shards end together.
func (l *level) owns(arrival int) bool {
	if l.Load.Mode == results.Closed {
		arrival %= *l.Load.Concurrency
	}
	return arrival%l.share.Count == l.share.Index
}

// workers is this shard's part of a closed loop, and when its first worker starts.
// Together the shards start theirs just as one process would.
func (l *level) workers() (generator.Closed, time.Duration) {
	all := *l.Load.Concurrency
	own := l.share.Of(all)
	step := cmp.Or(l.Stagger, min(time.Duration(all)*time.Millisecond, time.Second)) / time.Duration(all)
	return generator.Closed{
		Workers: own, Stagger: step * time.Duration(own*l.share.Count), MaxRate: l.Load.MaxRate * float64(own) / float64(all),
	}, step * time.Duration(l.share.Index)
}

// Before a set start, so much time is kept for warming up, connecting and building the first requests.
const (
	warmLead    = time.Minute
	connectLead = time.Second
	buildLead   = 100 * time.Millisecond
	// onTime is the delay that still counts as send lag, and not as a late start.
	onTime = 20 * time.Millisecond
)

// warmUpInTime warms up shortly before the start, and gives that up in order to be on time.
func (r *Runner) warmUpInTime(ctx context.Context, load results.Load) error {
	start := r.origin
	wait := func() {
		if left := time.Until(start); left > 0 {
			r.env.Say(fmt.Sprintf("starting at %s, in %v", r.scenario.StartAt.Format(time.RFC3339), left.Round(time.Second)))
		}
	}
	if early := start.Add(-warmLead - cmp.Or(r.scenario.WarmUp, &scenario.Limit{}).Duration); time.Until(early) > 0 {
		wait()
		sleepUntil(ctx, early)
	}
	warming, cancel := context.WithDeadline(ctx, start.Add(-2*buildLead))
	defer cancel()
	err := r.WarmUp(warming, load)
	if warming.Err() != nil && err != nil {
		r.Run.Method.WarmUpCut, err = true, ctx.Err()
	}
	r.abandoned = false // with other shards at work, the server may never go idle
	wait()
	sleepUntil(ctx, start.Add(-connectLead))
	return err
}

// begin sets the level's clock going, from its set start if it has one.
func (l *level) begin() {
	if l.began = time.Now(); l.startAt.IsZero() {
		return
	}
	if late := l.began.Sub(l.startAt); late > onTime {
		l.late = late
		l.env.Say(fmt.Sprintf("starting %v late", late.Round(time.Millisecond)))
	}
	l.began = l.startAt
}

func sleepUntil(ctx context.Context, t time.Time) {
	timer := time.NewTimer(time.Until(t))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
