// Package level is what the two backends share: the one that sends requests to a server, and the one that
// computes them on a model.
//
// Both work from one [Spec], take their [Arrivals] from one iterator, and make records with [Request.Record].
// So a prediction differs from a measurement only in where the times come from.
package level

import (
	"context"
	"time"

	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Open readies a backend. It sets the spec's servers, and adds what it knows of them to the spec's method.
type Open func(context.Context, *Spec) (Backend, error)

// Backend runs levels, one at a time.
type Backend interface {
	// WarmUp readies the server for a load, and counts nothing.
	// It returns about how long a request takes, or 0 if that is not known.
	WarmUp(context.Context, results.Load) (typical time.Duration, err error)
	// Run carries out a plan, and returns once nothing is in flight. An error means that no further level should run.
	Run(context.Context, Plan, Observer) (Outcome, error)
	// Rest lets at least so much time pass, and the server finish whatever requests were given up.
	Rest(context.Context, time.Duration)
	// Now reads the clock that records are timed by. A model's moves only as levels run.
	Now() stats.Time
	// Limits are those that the server tells.
	Limits(context.Context) results.Limits
	Close()
}

// Observer is told what happens in a level. It is called from one goroutine, off the timed path.
type Observer struct {
	// Begin, if set, gets the level before its first record.
	Begin func(*results.Level)
	// Record gets each record as its request ends, with the gaps between its chunks.
	Record func(r *stats.Record, gaps []time.Duration)
	// Tick, if set, gets the level's own part of the progress, a few times a second of real time.
	Tick func(results.Progress)
	// Checkpoint, if set, is called now and then, when what no record holds has been written into the level.
	Checkpoint func()
}

// Outcome is what a backend knows of a level, besides its records.
type Outcome struct {
	// Level is nil if it never began. It has no figures yet.
	Level *results.Level
	// Gaps has those that did not come with their records. It may be nil.
	Gaps *stats.Histogram
	// Uncertainty has, for each figure that was not measured, the factors that give the ends of its range.
	Uncertainty map[results.Figure]results.Range
	// Lost says that the level ended badly, and that the server no longer answers.
	Lost bool
}

// Env is the world outside a run.
type Env struct {
	Getenv func(string) string
	// Gate is passed by all that the command saves or shows. Nil makes one for this run alone.
	Gate *redact.Gate
	// Command repeats the run, and Version is this program's. Both are only recorded.
	Command []string
	Version string
	// Tell prints a line that stays, before anything else is shown. It may be nil.
	Tell func(string)
	// Warn prints one at any time, also if all else is quiet. It may be nil.
	Warn func(string)
	// Say and Progress tell the user what is going on. Either may be nil.
	Say      func(string)
	Progress func(results.Progress)
	// Dial, if set, replaces the network.
	Dial target.Dialer
	// VirtualTime says that the clock is that of testing/synctest.
	VirtualTime bool
}
