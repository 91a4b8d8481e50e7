// Package workload decides what is asked: synthetic prompts, users' files and traces.
//
// Lengths follow the seed, and text follows a salt that is new in each run, so that runs compare and yet miss
// the server's cache. It sends nothing, and streams a file so that any size starts at once.
package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/pkg/client"
)

// The purposes that have random streams of their own.
const (
	forLengths = iota + 1
	forText
	forPrefixes
	forCalibration
	forBlocks
	forMarks
	forImages
	forAbandons
	forToolResults
)

// Workload makes the requests of one run.
type Workload struct {
	Classes []Class
	Trace   *Trace
	// Salt makes the text differ from that of every other run, whatever the seed. Shards share it.
	Salt uint64
	// SentBefore says that the server has just been sent these files, so that even their first pass is a repeat.
	SentBefore bool

	// Check sets these: what is known of each class's file, and how long a trace takes, if that is known.
	Files []FileInfo
	Span  time.Duration

	// Servers has one for each class. It is set after Check.
	Servers []Server

	ctx      context.Context
	datasets []*dataset
	sources  uint64
	replays  int
}

// Check reads the start of each file. It must be called first. Once ctx is done, no file is read further, in the run either.
func (w *Workload) Check(ctx context.Context) (err error) {
	w.ctx = ctx
	w.Files, w.datasets = make([]FileInfo, len(w.Classes)), make([]*dataset, len(w.Classes))
	if w.Trace != nil {
		w.Files[0], w.Span, err = w.Trace.check(ctx, &w.Classes[0])
		return err
	}
	for i := range w.Classes {
		if w.Classes[i].Dataset != "" && err == nil {
			w.datasets[i] = newDataset(&w.Classes[i])
			w.datasets[i].ctx = ctx
			w.Files[i], err = w.datasets[i].check()
		}
	}
	return err
}

// CheckAPI returns an error if a class's API cannot carry tools or media.
func (w *Workload) CheckAPI(class int, needsChat bool) error {
	if api := w.Servers[class].API; needsChat && api != client.Chat {
		return fmt.Errorf("the file has tools or media in OpenAI's form, which the %q API cannot carry; use --api chat", api)
	}
	return nil
}

// Apart is the same workload with its files opened anew, for looking at requests without using them up.
func (w *Workload) Apart() *Workload {
	own := *w
	own.datasets = make([]*dataset, len(w.Classes))
	for i := range w.Classes {
		if w.datasets[i] != nil {
			own.datasets[i] = newDataset(&w.Classes[i])
		}
	}
	return &own
}

// Close closes the files.
func (w *Workload) Close() {
	for _, d := range w.datasets {
		if d != nil {
			d.close()
		}
	}
}

// prefix returns one of a class's system prompts.
func (w *Workload) prefix(class, which int) string {
	return words(stream(w.Salt, forPrefixes, uint64(class), uint64(which)), w.Servers[class].Scale.words(float64(w.Classes[class].PrefixTokens)))
}
