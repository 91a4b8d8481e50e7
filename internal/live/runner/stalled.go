package runner

import (
	"cmp"
	"fmt"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/pkg/stats"
)

// stallJudge tells, among the requests that a level cancelled, those that had stalled from those that
// were only unfinished. A silence is a stall if it is far longer than any that a successful request had.
type stallJudge struct {
	// These are of the successful requests.
	successes                 int
	longestGap, longestWait   stats.Time
	longestPrompt, mostTokens int
	latestSent                stats.Time
	// paused counts those that had a gap as long as the shortest stall.
	paused int

	// lastOutput is of any request.
	lastOutput stats.Time
}

const shortestStall = stats.Time(time.Second)

// A silence is a stall if it is so many times as long as these.
const (
	timesUsualGap, timesLongestGap = 5, 2
	timesLongestWait               = 3
	// Far less will do where many successes show how long a wait can be, and several requests went beyond it.
	timesKnownWait, manySuccesses = 1.25, 20
)

// observe must be given all of a level's requests before any is judged.
func (j *stallJudge) observe(f finished) {
	r := f.record
	if r.Last == nil || r.Sent == nil {
		return
	}
	j.lastOutput = max(j.lastOutput, *r.Last)
	if r.Outcome != stats.OK {
		return
	}
	j.successes++
	j.latestSent = max(j.latestSent, *r.Sent)
	began := *cmp.Or(r.First, r.Last) // a reply in one piece has no first token
	j.longestWait = max(j.longestWait, began-*r.Sent)
	j.longestPrompt = max(j.longestPrompt, f.promptBytes)
	j.mostTokens = max(j.mostTokens, r.AskedOutput)
	// Tokens that a server keeps back at the end are a silence too, though not a gap between chunks.
	silentEnd := *r.Last - began
	var longest stats.Time
	for _, gap := range f.gaps {
		longest = max(longest, stats.Time(gap))
		silentEnd -= stats.Time(gap)
	}
	longest = max(longest, silentEnd)
	j.longestGap = max(j.longestGap, longest)
	if longest >= shortestStall {
		j.paused++
	}
}

// judge makes failures of the cancelled requests that had stalled.
//
// One slow success would excuse any number of shorter silences. So those that the server went on without
// are stalls too, if they are far more than the successes that ever paused.
func (j *stallJudge) judge(cancelled []finished) {
	var leftSilent, passedOver []*stats.Record
	for _, f := range cancelled {
		switch r := f.record; {
		case r.Sent == nil:
		case r.First != nil && r.End-*r.Last > j.silenceLimit(r):
			markStalled(r)
		case r.First != nil && j.lastOutput-*r.Last > ownSilenceLimit(r):
			leftSilent = append(leftSilent, r)
		case r.First == nil && j.stalledBeforeReply(f, timesLongestWait):
			markStalled(r)
		case r.First == nil && j.successes >= manySuccesses && j.stalledBeforeReply(f, timesKnownWait):
			passedOver = append(passedOver, r)
		}
	}
	const fewest = 3
	if j.successes >= fewest && len(leftSilent) >= fewest+2*j.paused {
		for _, r := range leftSilent {
			markStalled(r)
		}
	}
	if len(passedOver) >= fewest {
		for _, r := range passedOver {
			markStalled(r)
		}
	}
}

func markStalled(r *stats.Record) {
	r.Outcome, r.ErrorKind = stats.Failed, new(stats.KindStalled)
	r.Error = fmt.Sprintf("no reply had begun after %s, when it was given up", human.Ms((r.End - *r.Sent).Ms()))
	if r.Last != nil {
		r.Error = fmt.Sprintf("the reply stopped after %s, and had been silent for %s when it was given up",
			human.Counted(r.Chunks, "chunk"), human.Ms((r.End - *r.Last).Ms()))
	}
}

// ownSilenceLimit goes by a reply's own gaps.
func ownSilenceLimit(r *stats.Record) stats.Time {
	longest, _ := r.LongestGap()
	usual := (*r.Last - *r.First) / stats.Time(max(1, r.Chunks-1))
	return max(shortestStall, timesUsualGap*usual, timesLongestGap*longest)
}

func (j *stallJudge) silenceLimit(r *stats.Record) stats.Time {
	limit := max(ownSilenceLimit(r), timesLongestGap*j.longestGap)
	if j.successes == 0 { // it may be waiting while the server reads other prompts, as it did for its own
		limit = max(limit, timesLongestWait*(*r.First-*r.Sent))
	}
	return limit
}

// stalledBeforeReply reports whether it waited so many times as long as any success did.
// It does not hold it against a request that it is waiting its turn in a queue that moves.
func (j *stallJudge) stalledBeforeReply(f finished, times float64) bool {
	const enough = 3 // successes, to know how long a wait is usual
	if j.successes < enough {
		return false
	}
	r := f.record
	// A longer prompt takes longer to read, and a longer reply may be kept back for longer.
	longerPrompt := float64(f.promptBytes) / float64(cmp.Or(j.longestPrompt, 1))
	longerReply := float64(r.AskedOutput) / float64(cmp.Or(j.mostTokens, 1))
	larger := max(1, longerPrompt, longerReply)
	limit := max(shortestStall, stats.Time(times*larger*float64(j.longestWait)))
	overtaken := r.End-*r.Sent > limit && j.latestSent-*r.Sent > max(shortestStall, limit/2)
	serverSilent := r.End-max(j.lastOutput, *r.Sent) > limit
	return overtaken || serverSilent
}
