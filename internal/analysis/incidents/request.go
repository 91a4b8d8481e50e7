package incidents

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// span is a stretch of time.
type span struct{ from, to stats.Time }

func (s span) length() stats.Time   { return s.to - s.from }
func (s span) overlaps(o span) bool { return s.from < o.to && o.from < s.to }

const (
	// ShortestPause is the least that a record notes, of a reply or of the client.
	ShortestPause = second / 2
	// mostPauses bounds a record.
	mostPauses = 16
)

// Pauses lists the longest gaps of a reply whose output began at first, in order, as its record keeps them.
func Pauses(first stats.Time, gaps []time.Duration) (pauses [][2]stats.Time) {
	at := first
	for _, gap := range gaps {
		next := at + stats.Time(gap)
		if next-at >= ShortestPause {
			pauses = append(pauses, [2]stats.Time{at, next})
		}
		if len(pauses) > mostPauses {
			shortest := slices.Index(pauses, slices.MinFunc(pauses, byLength))
			pauses = slices.Delete(pauses, shortest, shortest+1)
		}
		at = next
	}
	return pauses
}

func byLength(a, b [2]stats.Time) int { return cmp.Compare(a[1]-a[0], b[1]-b[0]) }

// request is what is kept of a record, until the silences around it have been judged.
type request struct {
	kind requestKind
	// Its first output came at first, and its last at last. Without any, both are its end.
	sent, first, last, end stats.Time
	// pauses are the long gaps between the two.
	pauses []span
	// blind is a time in which a lack of output says nothing against the server.
	blind span
	// itl is 0 if it is not known.
	itl stats.Time

	// prompt is the work for the tokens that the server may have had to read, and fresh for those that no cache can
	// have held.
	prompt, fresh float64
	// unseen counts the tokens that were made before any output was sent.
	unseen float64

	hadOutput, ok, failed bool
	// steady says that it streams token by token, so that a pause is not in its nature.
	steady bool
	// refused says that the server turned it away for its load, and overQuota that a rate limit did.
	refused, overQuota bool
	// crowdedOut says that it timed out in a queue that was moving.
	crowdedOut bool
}

// requestKind sorts the requests that should wait about as long as each other, for their size.
type requestKind struct {
	class, model string
	stage        int
	inOnePiece   bool
}

func requestOf(r *stats.Record) request {
	q := request{
		kind: requestKind{r.Class, r.Model, r.Stage, r.NoStream},
		sent: *cmp.Or(r.Sent, &r.Due), first: *cmp.Or(r.First, r.Last, &r.End), last: *cmp.Or(r.Last, &r.End),
		end: r.End, hadOutput: r.Last != nil || r.Outcome == stats.OK,
		ok: r.Outcome == stats.OK, failed: r.Outcome == stats.Failed, overQuota: r.FailedAs(client.KindRateLimited),
	}
	q.refused = q.overQuota || r.FailedAs("http_503") || r.FailedAs("http_529")
	q.itl, _ = r.ITL()
	q.setSizes(r)
	q.setPauses(r)

	switch ownLag := q.sent - r.Due - r.Held; {
	case max(r.ClientPause, r.ReadLag, ownLag) >= ShortestPause:
		q.blind = span{r.Due, r.End}
	case r.Server.Load >= ShortestPause: // the diagnosis names a cold start
		q.blind = span{q.sent, q.first}
	}
	return q
}

func (q *request) setSizes(r *stats.Record) {
	prompt := *cmp.Or(r.PromptTokens, &r.AskedPrompt)
	q.prompt = promptWork(prompt, *cmp.Or(r.CachedTokens, new(0)))
	q.fresh = promptWork(prompt, *cmp.Or(r.CachedTokens, r.Reusable, new(0)))
	q.unseen = 1
	if r.NoStream || r.HiddenTokens != 0 || r.Withheld != "" {
		q.unseen = outputOf(r)
	}
	if r.Audio == stats.AudioIn || r.Audio == stats.AudioOut && r.NoStream {
		q.unseen = max(1, r.AudioLength.Seconds()) // a sound's length stands for its tokens
	}
}

// promptWork is in tokens of a short prompt. Attention makes those of a long one cost more.
func promptWork(tokens, cached int) float64 {
	const doublesAt = 16384 // tokens; few models slow down sooner
	return float64(max(1, tokens-cached)) * (1 + float64(tokens)/doublesAt)
}

// outputOf is the tokens that a request made or, if it did not succeed, would have made.
func outputOf(r *stats.Record) float64 {
	if r.Outcome == stats.OK {
		return float64(max(1, r.OutputTokens))
	}
	return float64(max(1, r.AskedOutput))
}

func (q *request) setPauses(r *stats.Record) {
	// A reply with more pauses than its record holds is slow by nature, so only those that stand out count.
	var natural stats.Time
	if len(r.Pauses) == mostPauses {
		const standsOut = 2
		shortest := slices.MinFunc(r.Pauses, byLength)
		natural = standsOut * (shortest[1] - shortest[0])
	}
	var paused stats.Time
	for _, p := range r.Pauses {
		if pause := (span{p[0], p[1]}); pause.length() > natural {
			q.pauses, paused = append(q.pauses, pause), paused+pause.length()
		}
	}
	// The records of earlier releases have only the length of the longest. In a short reply, that places it too.
	const mostDoubt = second
	gap, _ := r.LongestGap()
	if doubt := (q.last - q.first - gap) / 2; r.Pauses == nil && gap >= ShortestPause && doubt < mostDoubt {
		q.pauses = []span{{q.first + doubt, q.last - doubt}}
	}
	const fewestBlocks, mostlyPaused = 3, 0.9
	inBlocks := len(q.pauses) >= fewestBlocks && paused.Seconds() > mostlyPaused*(q.last-q.first).Seconds()
	q.steady = !inBlocks && r.Withheld == "" && r.HiddenTokens == 0 && r.ToolCalls == 0 && r.Audio == ""
}

func timedOut(r *stats.Record) bool {
	return r.FailedAs(client.KindTimeout) || r.FailedAs(stats.KindStalled)
}

// wait is the time before its first output.
func (q *request) wait() span { return span{q.sent, q.first} }

// gaps are the times after its first output in which it lacked more.
func (q *request) gaps() []span {
	if q.hadOutput && !q.ok {
		return append(slices.Clip(q.pauses), span{q.last, q.end})
	}
	return q.pauses
}
