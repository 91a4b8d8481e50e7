package experiment

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// This file lets shards agree on one run, and on its start, without talking to each other.

// sharedIdentity derives the run's id and the prompts' salt from what all shards were told. The
// server's address and the files' names are left out, since they may differ from machine to machine.
func (e *Experiment) sharedIdentity() (id string, salt uint64) {
	s, classes := e.scenario, e.describeClasses()
	for i := range classes {
		classes[i].File, classes[i].TitleLines = "", 0
	}
	told, _ := json.Marshal([]any{ // plain data cannot fail
		s.StartAt, s.Shard.Count, s.Loads(), s.Limit, s.Seed, s.Stagger, s.Timeout, s.Grace,
		classes, s.SLOs, cmp.Or(s.File.BlockSize, 512), s.Context, s.IgnoreEOS, new(redact.Gate).JSON(s.Target.ExtraBody),
	})
	sum := sha256.Sum256(told)
	return hex.EncodeToString(sum[:8]), binary.BigEndian.Uint64(sum[8:])
}

// Before a set start, so much time is kept for warming up, connecting and building the first requests.
const (
	warmLead    = time.Minute
	connectLead = time.Second
	buildLead   = 100 * time.Millisecond
)

// warmUpInTime warms up shortly before the start, and gives that up in order to be on time.
func (e *Experiment) warmUpInTime(ctx context.Context, load results.Load) error {
	start := e.origin
	announce := func() {
		if left := time.Until(start); left > 0 {
			e.Say(fmt.Sprintf("starting at %s, in %v", e.scenario.StartAt.Format(time.RFC3339), left.Round(time.Second)))
		}
	}
	askedFor := cmp.Or(e.scenario.WarmUp, &scenario.Limit{}).Duration
	if warmFrom := start.Add(-warmLead - askedFor); time.Until(warmFrom) > 0 {
		announce()
		clock.SleepUntil(ctx, warmFrom)
	}
	warming, cancel := context.WithDeadline(ctx, start.Add(-2*buildLead))
	defer cancel()
	err := e.WarmUp(warming, load)
	if warming.Err() != nil && err != nil {
		e.Run.Method.WarmUpCut = true
		err = ctx.Err()
	}
	e.abandoned = false // with other shards at work, the server may never go idle
	announce()
	clock.SleepUntil(ctx, start.Add(-connectLead))
	return err
}

// lateness is how long ago a set start was, if that is more than can pass for send lag.
func (e *Experiment) lateness(start time.Time) time.Duration {
	const onTime = 20 * time.Millisecond
	late := time.Since(start)
	if start.IsZero() || late <= onTime {
		return 0
	}
	e.Say(fmt.Sprintf("starting %v late", late.Round(time.Millisecond)))
	return late
}
