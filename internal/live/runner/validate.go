package runner

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// KindStoppedShort is the failure of a reply that was forced to its full length and did not get there.
const KindStoppedShort = "stopped_short"

// ServerFacts are what the validator needs to know of the server.
type ServerFacts struct {
	Context int // 0 if unknown
	// Calibrated says that prompt lengths were set by the server's own counts.
	Calibrated bool
	// LongestPrompt is the longest that it has taken so far, by its own count.
	LongestPrompt int
	// ForcesLength says that requests tell it to go on to their limit, and that it may heed that.
	ForcesLength bool
}

// validator holds each reply against the server's other replies. It is safe for concurrent use.
//
// A gateway whose engine dies in mid-reply may end the stream with "stop" and a token count of its
// own. Nothing in that stream shows the fault, but a forced reply has no good reason to stop short.
type validator struct {
	mu     sync.Mutex
	server ServerFacts
	// obeyed says that a forced reply has reached its limit.
	obeyed bool
}

func newValidator(server ServerFacts) *validator { return &validator{server: server} }

// TestForcedLength finds out whether the server lets a forced reply end by itself. If it does, one
// that stops short is no failure. ask sends a prompt whose natural reply is one word. No level may be running.
func (e *Endpoint) TestForcedLength(ask func() (*stats.Record, error)) error {
	for range 2 { // once could be the very fault that is looked for
		rec, err := ask()
		if err != nil || rec.Outcome != stats.OK || rec.NoUsage || !fellShort(rec.OutputTokens, rec.AskedOutput) {
			return err
		}
	}
	e.validator.server.ForcesLength = false
	return nil
}

// fellShort allows for special tokens, which some servers take off the limit or leave out of the count.
func fellShort(tokens, limit int) bool { return tokens < limit-2 }

// checkLength makes a failure of a forced reply that stopped short.
func (v *validator) checkLength(p *client.Payload, res *client.Result) {
	if !v.server.ForcesLength || !p.Forced() || res.Err != nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	// If the count is missing, on a server that has sent it for others, the chunks must do.
	tokens := *cmp.Or(res.Usage.Output, &res.Chunks)
	if res.Usage.Output == nil && (!p.Streams() || 2*tokens >= p.MaxTokens()) {
		return
	}
	if !fellShort(tokens, p.MaxTokens()) {
		const telling = 4 // any reply is as long as that
		v.obeyed = v.obeyed || tokens >= telling
		return
	}
	const margin = 8 // which servers keep free at the end of the context
	contextFull := v.server.Context > 0 && res.Usage.Prompt != nil &&
		*res.Usage.Prompt+tokens >= v.server.Context-margin
	if v.obeyed && !res.AtLimit() && !contextFull {
		res.Err = &client.Error{Kind: KindStoppedShort, Message: fmt.Sprintf(
			"the reply stopped at %d of the %d tokens that it was forced to, as when the engine behind a gateway dies",
			tokens, p.MaxTokens())}
	}
}

// promptCut reports whether the server dropped part of a prompt, which Ollama does without a word.
// got is its count, asked is ours or 0, and turnBefore is its count of the conversation so far.
func (v *validator) promptCut(got, asked, turnBefore int) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	// A low count of a prompt no longer than one that it took whole is a gateway's own count, not a cut.
	const template = 3       // tokens, which matter in a short prompt
	fewest := asked * 9 / 10 // our own count may be a tenth off
	tooFew := got < fewest-template && fewest > v.server.LongestPrompt
	v.server.LongestPrompt = max(v.server.LongestPrompt, got)
	fillsContext := v.server.Context > 0 && got >= v.server.Context
	return fillsContext || v.server.Calibrated && (tooFew || got <= turnBefore)
}
