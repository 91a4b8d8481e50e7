package record

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"

	"github.com/loadtest/loadtest/internal/workload/session"
)

// counter finds a call's lengths: in the reply's usage, from the server's tokenizer, or else by an estimate.
type counter struct {
	tokenizer tokenizer
	// known has the tokens of recent prompts by their hash, so that only what is new in one is estimated.
	known *session.Recent[uint64, int]
	seed  maphash.Seed
	// These hold the server's counts against our guesses for the same texts.
	prompts, replies ratio
}

type ratio struct{ counted, guessed float64 }

// add lets older texts fade, since the traffic may change.
func (r *ratio) add(counted int, guessed float64) {
	const kept = 0.99
	r.counted, r.guessed = kept*r.counted+float64(counted), kept*r.guessed+guessed
}

// value is 0 until there is something to go by.
func (r ratio) value() float64 {
	if r.counted <= 0 || r.guessed <= 0 {
		return 0
	}
	return r.counted / r.guessed
}

func newCounter(o Options) *counter {
	const mostKnown = 1 << 15
	return &counter{
		tokenizer: tokenizer{server: o.Server, isAbsent: o.NoTokenize},
		known:     session.NewRecent[uint64, int](mostKnown), seed: maphash.MakeSeed(),
	}
}

// count gives the tokens of a call, of whose prompt the server has kept so many.
func (c *counter) count(e exchange, stored int) (prompt, output int, isEstimate bool) {
	if prompt = tokenIDs(e.field("prompt").Value); e.answer.Usage.Prompt != nil {
		prompt = *e.answer.Usage.Prompt
	}
	if prompt == 0 {
		prompt = c.tokenizer.prompt(e)
	}
	output, isEstimate = c.output(e)

	hash, known, rest := c.split(e.messages)
	known += stored
	if prompt == 0 {
		isEstimate = true
		prompt = known + int(math.Round(rest*cmp.Or(c.prompts.value(), c.replies.value(), 1)))
	} else if rest > 0 && prompt > known {
		c.prompts.add(prompt-known, rest)
	}
	if stored == 0 {
		c.known.Put(hash, prompt)
	}
	return prompt, output, isEstimate
}

// split finds the longest earlier prompt with which this one begins, and guesses the tokens of the rest.
func (c *counter) split(messages []session.Message) (hash uint64, known int, rest float64) {
	const templateTokens = 4 // around a message
	seen := 0
	for i, m := range messages {
		hash = maphash.Comparable(c.seed, struct {
			uint64
			session.Message
		}{hash, m})
		if tokens := c.known.Get(hash); tokens > 0 {
			known, seen = tokens, i+1
		}
	}
	for _, m := range messages[seen:] {
		rest += templateTokens + session.GuessTokens(m.Reasoning) + session.GuessTokens(m.Text)
	}
	return hash, known, rest
}

func (c *counter) output(e exchange) (tokens int, isEstimate bool) {
	if !e.kind.Generates {
		return 0, false
	}
	text := e.answer.Reasoning + e.answer.Text
	for _, call := range e.answer.ToolCalls { // as most open models write one
		text += fmt.Sprintf("<tool_call>\n{\"name\": %q, \"arguments\": %s}\n</tool_call>", call.Name, call.Arguments)
	}
	guessed := session.GuessTokens(text)
	counted := c.countedOutput(e, text, guessed)
	if counted == 0 {
		tokens = int(math.Round(guessed * cmp.Or(c.replies.value(), c.prompts.value(), 1)))
		return max(1, e.answer.Chunks, tokens), true
	}
	// Reasoning that is hidden is counted too, and says nothing about the tokenizer.
	const mostTokensPerGuess = 2
	if float64(counted) <= mostTokensPerGuess*guessed {
		c.replies.add(counted, guessed)
	}
	return counted, false
}

// countedOutput is 0 if only an estimate is to be had.
func (c *counter) countedOutput(e exchange, text string, guessed float64) int {
	if e.answer.Usage.Output != nil {
		return *e.answer.Usage.Output
	}
	// With fewer chunks than this, they hold several tokens each.
	const leastChunksPerGuess = 0.75
	counted := c.tokenizer.text(e, text)
	if counted == 0 && float64(e.answer.Chunks) >= leastChunksPerGuess*guessed && e.answer.ToolCalls == nil {
		return e.answer.Chunks
	}
	limit, _ := e.field("maxcompletiontokens", "maxtokens").Count()
	// vLLM and SGLang refuse a limit beyond the context. On another server the context may have ended the reply.
	isOwnLimit := c.tokenizer.isPresent || float64(limit) <= 2*guessed
	switch {
	case e.answer.AtLimit() && limit > 0 && isOwnLimit:
		return limit
	case counted > 0 && e.answer.Err == nil && !e.answer.AtLimit():
		return counted + 1 // the token that ended it has no text
	}
	return counted
}
