package runner

import (
	"fmt"
	"slices"
	"sync"

	"github.com/loadtest/loadtest/internal/server/preflight"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// KindStoppedShort is the failure of a reply that was forced to its full length and did not get there.
const KindStoppedShort = "stopped_short"

// replyJudge holds each reply against the server's other replies. It is safe for concurrent use.
//
// A gateway whose engine dies in mid-reply may end the stream with "stop" and a token count of its
// own. Nothing in that stream shows the fault, but a forced reply has no good reason to stop short.
type replyJudge struct {
	context    int // 0 if unknown
	calibrated bool
	// mayJudge says that lengths are being forced, on a server that has not been seen to disregard it.
	mayJudge bool

	mu            sync.Mutex
	obeyed        bool // a forced reply has reached its limit
	longestPrompt int  // that the server has taken, by its own count
}

func newReplyJudge(s *preflight.Server, context int) *replyJudge {
	o := s.Options
	forcing := o.IgnoreEOS || o.ExtraBody["ignore_eos"] == true || o.ExtraBody["min_tokens"] != nil
	// Ollama and the hosted APIs have no such field, and the simulator's stop-after overrules it.
	heeds := !slices.Contains([]string{preflight.Ollama, preflight.Hosted, preflight.Simulator}, s.Kind)
	return &replyJudge{context: context, calibrated: s.Scale.Calibrated, mayJudge: forcing && heeds, longestPrompt: s.LongestPrompt}
}

// testObedience stops the judging on a server that lets a forced reply end by itself.
// ask sends a prompt whose natural reply is one word. Nothing else may be in flight.
func (j *replyJudge) testObedience(ask func() (*stats.Record, error)) error {
	for range 2 { // once could be the very fault that is looked for
		rec, err := ask()
		if err != nil || rec.Outcome != stats.OK || rec.NoUsage || !fellShort(rec.OutputTokens, rec.AskedOutput) {
			return err
		}
	}
	j.mayJudge = false
	return nil
}

// fellShort allows for special tokens, which some servers take off the limit or leave out of the count.
func fellShort(tokens, limit int) bool { return tokens < limit-2 }

// checkLength makes a failure of a forced reply that stopped short.
func (j *replyJudge) checkLength(p *client.Payload, res *client.Result) {
	if !j.mayJudge || !p.Forced() || res.Err != nil || res.Usage.Output == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	tokens := *res.Usage.Output
	if !fellShort(tokens, p.MaxTokens()) {
		const telling = 4 // any reply is as long as that
		j.obeyed = j.obeyed || tokens >= telling
		return
	}
	const margin = 8 // which servers keep free at the end of the context
	contextFull := j.context > 0 && res.Usage.Prompt != nil && *res.Usage.Prompt+tokens >= j.context-margin
	if j.obeyed && !res.AtLimit() && !contextFull {
		res.Err = &client.Error{Kind: KindStoppedShort, Message: fmt.Sprintf(
			"the reply stopped at %d of the %d tokens that it was forced to, as when the engine behind a gateway dies", tokens, p.MaxTokens())}
	}
}

// promptCut reports whether the server dropped part of a prompt, which Ollama does without a word.
// got is its count, asked is ours or 0, and turnBefore is its count of the conversation so far.
func (j *replyJudge) promptCut(got, asked, turnBefore int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	// A low count of a prompt no longer than one that it took whole is a gateway's own count, not a cut.
	tooFew := got < asked*9/10-3 && asked*9/10 > j.longestPrompt
	j.longestPrompt = max(j.longestPrompt, got)
	return j.calibrated && (tooFew || got <= turnBefore)
}
