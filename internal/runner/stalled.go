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

	// lastOutput is of any request.
	lastOutput stats.Time
}

const shortestStall = stats.Time(time.Second)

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
	for _, gap := range f.gaps {
		j.longestGap = max(j.longestGap, stats.Time(gap))
		silentEnd -= stats.Time(gap)
	}
	j.longestGap = max(j.longestGap, silentEnd)
}

// judge makes a failure of a cancelled request that had stalled.
func (j *stallJudge) judge(f finished) {
	r := f.record
	switch {
	case r.Sent == nil:
		return
	case r.First != nil && j.stalledInReply(r):
		r.Error = fmt.Sprintf("the reply stopped after %s, and had been silent for %s when the level ended",
			human.Counted(r.Chunks, "chunk"), human.Ms((r.End - *r.Last).Ms()))
	case r.Last == nil && j.stalledBeforeReply(f):
		r.Error = fmt.Sprintf("no reply had begun after %s, when the level ended", human.Ms((r.End - *r.Sent).Ms()))
	default:
		return
	}
	r.Outcome, r.ErrorKind = stats.Failed, new(stats.KindStalled)
}

func (j *stallJudge) stalledInReply(r *stats.Record) bool {
	ownGap, _ := r.LongestGap()
	usualGap := (*r.Last - *r.First) / stats.Time(max(1, r.Chunks-1))
	limit := max(shortestStall, 5*usualGap, 2*ownGap, 2*j.longestGap)
	if j.successes == 0 { // it may be waiting while the server reads other prompts, as it did for its own
		limit = max(limit, 3*(*r.First-*r.Sent))
	}
	return r.End-*r.Last > limit
}

// stalledBeforeReply does not hold it against a request that it is waiting its turn in a queue that moves.
func (j *stallJudge) stalledBeforeReply(f finished) bool {
	const enough = 3 // successes, to know how long a wait is usual
	if j.successes < enough {
		return false
	}
	r := f.record
	// A longer prompt takes longer to read, and a longer reply may be kept back for longer.
	larger := max(1, float64(f.promptBytes)/float64(cmp.Or(j.longestPrompt, 1)), float64(r.AskedOutput)/float64(cmp.Or(j.mostTokens, 1)))
	limit := max(shortestStall, stats.Time(3*larger*float64(j.longestWait)))
	overtaken := j.latestSent-*r.Sent > limit
	serverSilent := r.End-max(j.lastOutput, *r.Sent) > limit
	return overtaken || serverSilent
}
