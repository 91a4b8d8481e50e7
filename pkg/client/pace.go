package client

import (
	"math"
	"slices"
	"time"
)

// A server counts tokens that never arrive one by one: end-of-sequence tokens, those that a
// tool parser keeps, hidden reasoning, text that a filter releases in blocks. Dividing the time
// from the first output to the last by all of them gives an ITL that is too low. This file holds
// the count against the chunks, their text and their times, to find the stretch of a reply whose
// tokens are known.

// Pace is the stretch of a successful reply over which its ITL can be taken.
type Pace struct {
	// The server generated Tokens tokens between From and [Result.Last].
	// Tokens is 0 if no such stretch is known.
	From   time.Time
	Tokens int
	// Withheld is one of the constants below if tokens were kept back at the start, and otherwise empty.
	Withheld string
}

// The ways in which a server keeps tokens back.
const (
	WithheldReasoning = "reasoning" // hidden, summarised or sent in one piece
	WithheldToolCall  = "tool_call" // by the parser that recognises a call
	WithheldBlocks    = "blocks"    // the text came in blocks
	WithheldBuffered  = "buffered"  // the whole reply came at once
	WithheldUnseen    = "unseen"    // the count is higher than the text explains
)

const (
	// largestStep is the most tokens that one step of speculative decoding is taken to yield.
	largestStep = 8
	// No model decodes faster than this, so chunks that come closer together were held on the way.
	fastestToken = 200 * time.Microsecond
	// The pace changes with the batch, so two parts of a reply need only agree within this factor.
	leeway = 4
)

// negligible reports whether so many tokens of a reply may be ignored.
// A few special tokens, such as those that open and close reasoning, are in most replies.
func negligible(tokens float64, of int) bool { return tokens <= max(3, 0.1*float64(of)) }

// stretch is the whole of a reply's output, or its answer alone.
type stretch struct {
	textSize
	from   time.Time
	gaps   []time.Duration
	tokens int // by the server's count
}

// pace settles the reply's Pace, and moves Last to the end of generation if tokens came after the last output.
func (s *stream) pace() Pace {
	if s.Chunks == 0 {
		return Pace{}
	}
	whole := stretch{textSize: s.allText, from: s.First, gaps: s.Gaps, tokens: s.Chunks}
	if s.Usage.Output != nil {
		whole.tokens = *s.Usage.Output
	}
	if s.running.usable(whole.tokens) {
		s.Last = latest(s.Last, earliest(s.running.roseAt, s.finishedAt))
		return s.allowForBursts(whole, Pace{From: s.running.firstAt, Tokens: whole.tokens - s.running.first})
	}
	part, withheld, known := s.withoutHiddenReasoning(whole)
	if !known {
		return Pace{Withheld: withheld}
	}
	tail := s.silentTail(part)
	s.Last = s.Last.Add(tail)
	p := s.allowForHead(part, tail)
	if p.Withheld == "" {
		p.Withheld = withheld
	}
	return s.allowForBursts(part, p)
}

// withoutHiddenReasoning narrows a reply to its answer, unless the reasoning was streamed as the answer was.
func (s *stream) withoutHiddenReasoning(whole stretch) (part stretch, withheld string, known bool) {
	reasoning := s.counts.reasoning.n
	if reasoning == 0 {
		marked := s.withheld || s.summary && !s.counts.reasoning.set
		if marked && !negligible(float64(whole.tokens-whole.likelyTokens()), whole.tokens) {
			return whole, WithheldReasoning, false
		}
		return whole, "", true
	}

	answerTokens, answerChunks := whole.tokens-reasoning, s.answerText.chunks
	reasoningChunks := s.Chunks - answerChunks
	var streamed bool
	switch {
	case reasoningChunks == 0:
		streamed = s.Usage.Hidden == 0
	case s.summary || s.withheld:
		streamed = negligible(float64(whole.tokens-s.Chunks), whole.tokens)
	case answerChunks < 2:
		streamed = reasoning <= largestStep*reasoningChunks
	default:
		perAnswerChunk := max(1, float64(answerTokens)/float64(answerChunks))
		streamed = float64(reasoning)/float64(reasoningChunks) <= 1.25*perAnswerChunk
	}
	switch {
	case streamed:
		return whole, "", true
	case answerChunks == 0 || s.interleaved:
		return whole, WithheldReasoning, false
	}
	return stretch{s.answerText, s.FirstAnswer, s.Gaps[reasoningChunks:], answerTokens}, WithheldReasoning, true
}

// silentTail is the time from the last output to the finish reason, if the server spent it on
// tokens that have no text. It is 0 if the finish reason was merely late.
func (s *stream) silentTail(part stretch) time.Duration {
	tail := s.finishedAt.Sub(s.Last)
	unseen := part.tokens - part.likelyTokens()
	if tail <= 0 || unseen <= 0 {
		return 0
	}
	if len(part.gaps) == 0 {
		return tail // there is no pace to hold it against
	}
	span := s.Last.Sub(part.from)
	if meanStep := float64(span) / float64(part.likelyTokens()-1); float64(tail) > leeway*float64(unseen)*meanStep {
		return 0
	}
	step := part.step()
	left := 1.0 // a tool parser also keeps tokens from the start, so its tail may be any part of the unseen
	if !s.calledTool {
		left = max(1, float64(part.tokens-1)-steps(span, step))
	}
	if steps(tail, step) < left/leeway {
		return 0
	}
	return tail
}

// allowForHead leaves out the tokens that were generated before the first output arrived.
func (s *stream) allowForHead(part stretch, tail time.Duration) Pace {
	all := Pace{From: part.from, Tokens: part.tokens - 1}
	span, wait, step := s.Last.Sub(part.from), part.from.Sub(s.Sent), part.step()

	switch {
	case part.chunks == 1 && part.tokens <= 3:
		return Pace{}
	case s.openedWithTool:
		unseen := float64(part.tokens-part.chunks) - steps(tail, step)
		couldFit := float64(all.Tokens) * float64(wait) / float64(max(1, wait+span))
		if part.chunks > 1 && negligible(min(unseen, couldFit), part.tokens) {
			return all
		}
		// Some servers open the stream with their first token. The gaps show whether this one did.
		if sinceOpened := steps(s.Last.Sub(s.openedAt), step); math.Abs(sinceOpened/float64(all.Tokens)-1) <= 0.1 {
			return Pace{From: s.openedAt, Tokens: all.Tokens, Withheld: WithheldToolCall}
		}
		return Pace{Withheld: WithheldToolCall}
	case part.chunks == 1 && tail > wait:
		return Pace{Withheld: WithheldUnseen}
	case part.chunks == 1:
		return Pace{Withheld: WithheldBuffered}
	}

	seen := float64(part.mostTokens()) + steps(tail, step)
	if part.tokenByToken() { // a long gap may stand for several tokens without text
		seen = max(seen, 1+steps(span, step))
	}
	if unseen := float64(part.tokens) - seen; !negligible(unseen, part.tokens) {
		// They were generated before the first output only if there was time for that.
		if needed := unseen * float64(span) / (seen - 1); float64(wait) > 0.8*needed {
			return Pace{Withheld: WithheldUnseen}
		}
	}

	// The first chunk may itself be a block. Its share of the text then stands for its share of the tokens.
	withText := float64(part.tokens) - steps(tail, step)
	head := int(math.Round(withText * float64(part.firstPieces) / float64(part.pieces)))
	if head <= largestStep || part.firstPieces <= largestStep {
		return all
	}
	rest := part.tokens - head
	if confirmed := 4*rest <= 5*(part.chunks-1); rest < head && !confirmed {
		return Pace{Withheld: WithheldBlocks} // a small error in the head would be a large one in the rest
	}
	return Pace{From: part.from, Tokens: max(rest, part.chunks-1), Withheld: WithheldBlocks}
}

// allowForBursts looks for chunks that were held on the way, and then released together.
func (s *stream) allowForBursts(part stretch, p Pace) Pace {
	if p.Tokens <= 0 || part.chunks < 4 {
		p.Tokens = max(p.Tokens, 0)
		return p
	}
	span, wait := s.Last.Sub(part.from), part.from.Sub(s.Sent)
	if span < fastestToken*time.Duration(len(part.gaps)) && span < wait/10 {
		return Pace{Withheld: WithheldBuffered}
	}
	burst := part.openingBurst(span)
	if burst <= largestStep {
		return p
	}
	head := burst - 1
	if !part.tokenByToken() {
		head = head * p.Tokens / len(part.gaps)
	}
	rest := p.Tokens - head
	// If the wait was too short for the burst's tokens, this is a fast stream that stalled.
	if rest <= 0 || float64(wait) < 0.5*float64(head)*float64(span)/float64(rest) {
		return p
	}
	return Pace{From: p.From, Tokens: rest, Withheld: WithheldBlocks}
}

// openingBurst counts the first chunks, if they came far faster than the rest and were followed by a pause.
func (p stretch) openingBurst(span time.Duration) (chunks int) {
	const slowestBurst = 2 * time.Millisecond // for each chunk, from a busy gateway
	var elapsed time.Duration
	for i, gap := range p.gaps {
		if i > 0 && gap > elapsed {
			inside := elapsed / time.Duration(i)
			after := (span - elapsed) / time.Duration(len(p.gaps)-i)
			if inside < min(slowestBurst, after/5) {
				chunks = i + 1
			}
		}
		elapsed += gap
	}
	return chunks
}

// step is the usual time for one token: the median gap, over the tokens in a chunk.
func (p stretch) step() time.Duration {
	if len(p.gaps) == 0 || p.tokens <= p.chunks {
		return 0 // not needed, so the usual reply is spared the sorting
	}
	sorted := slices.Sorted(slices.Values(p.gaps))
	return sorted[(len(sorted)-1)/2] * time.Duration(p.chunks) / time.Duration(p.likelyTokens())
}

// steps is how many tokens fit into a time.
func steps(d, step time.Duration) float64 { return float64(d) / float64(max(step, 1)) }

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
