package client

import (
	"cmp"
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
	from          time.Time
	chunks        []chunkSize
	gaps          []time.Duration
	opensWithTool bool
	tokens        int     // by the server's count
	inText        float64 // the tokens that the chunks' text seems to hold
	// step is the usual time for one token: the median gap, over the tokens in a chunk.
	step time.Duration
}

// stretchFrom starts at the output chunk with that index.
func (s *stream) stretchFrom(first int, from time.Time, tokens int) stretch {
	p := stretch{
		from: from, chunks: s.sizes[first:], gaps: s.Gaps[first:], tokens: tokens,
		opensWithTool: s.answerIsTool && first == s.answerStart,
	}
	p.inText = likelyTokens(p.chunks)
	if len(p.gaps) > 0 && tokens > len(p.chunks) { // the usual reply is spared the sorting
		p.step = time.Duration(float64(p.medianGap()) * float64(len(p.chunks)) / p.inText)
	}
	return p
}

func (p stretch) medianGap() time.Duration {
	return slices.Sorted(slices.Values(p.gaps))[(len(p.gaps)-1)/2]
}

// pace settles the reply's Pace, and moves Last to the end of generation if tokens came after the last output.
func (s *stream) pace() Pace {
	if s.Chunks == 0 {
		return Pace{}
	}
	whole := s.stretchFrom(0, s.First, *cmp.Or(s.Usage.Output, &s.Chunks))
	if s.running.usable(whole.tokens) {
		return s.paceByRunningCount(whole)
	}
	part, withheld, known := s.withoutHiddenReasoning(whole)
	if !known {
		return Pace{Withheld: withheld}
	}
	tail := s.silentTail(part)
	s.Last = s.Last.Add(tail)
	p := s.paceByText(part, tail)
	p.Withheld = cmp.Or(p.Withheld, withheld)
	return p
}

func (s *stream) paceByRunningCount(whole stretch) Pace {
	s.Last = latest(s.Last, earliest(s.running.roseAt, s.finishedAt))
	if s.cameAtOnce(whole) {
		return Pace{Withheld: WithheldBuffered}
	}
	p := Pace{From: s.running.firstAt, Tokens: whole.tokens - s.running.first}
	// The count is true, but a gateway may still have held the chunks that carry it.
	if burst := s.openingBurst(whole); burst > 1 {
		held := float64(p.Tokens) * likelyTokens(whole.chunks[1:burst]) / likelyTokens(whole.chunks[1:])
		p.Tokens -= int(math.Round(held))
		p.Withheld = WithheldBlocks
	}
	return p
}

// withoutHiddenReasoning narrows a reply to its answer, unless the reasoning was streamed as the answer was.
func (s *stream) withoutHiddenReasoning(whole stretch) (part stretch, withheld string, known bool) {
	reasoning := s.counts.reasoning.n
	if reasoning == 0 {
		marked := s.withheld || s.summary && !s.counts.reasoning.set
		if marked && !negligible(float64(whole.tokens)-whole.inText, whole.tokens) {
			return whole, WithheldReasoning, false
		}
		return whole, "", true
	}

	answerTokens, answerChunks := whole.tokens-reasoning, s.Chunks-s.reasoningChunks
	var streamed bool
	switch {
	case s.reasoningChunks == 0:
		streamed = s.Usage.Hidden == 0
	case s.summary || s.withheld:
		streamed = negligible(float64(whole.tokens-s.Chunks), whole.tokens)
	case answerChunks < 2:
		streamed = reasoning <= largestStep*s.reasoningChunks
	default:
		perAnswerChunk := max(1, float64(answerTokens)/float64(answerChunks))
		streamed = float64(reasoning)/float64(s.reasoningChunks) <= 1.25*perAnswerChunk
	}
	switch interleaved := s.reasoningChunks > s.answerStart; {
	case streamed:
		return whole, "", true
	case answerChunks == 0 || interleaved:
		return whole, WithheldReasoning, false
	}
	return s.stretchFrom(s.answerStart, s.FirstAnswer, answerTokens), WithheldReasoning, true
}

// silentTail is the time from the last output to the finish reason, if the server spent it on
// tokens that have no text. It is 0 if the finish reason was merely late.
func (s *stream) silentTail(part stretch) time.Duration {
	tail := s.finishedAt.Sub(s.Last)
	withoutChunk, unseen := float64(part.tokens-len(part.chunks)), float64(part.tokens)-part.inText
	switch {
	case tail <= 0 || withoutChunk <= 0:
		return 0
	case len(part.gaps) > 0 && math.Abs(steps(tail, part.medianGap())/withoutChunk-1) < 0.25:
		return tail // the times alone show a token in each chunk, and the rest after them
	case unseen < 0.5:
		return 0
	case len(part.gaps) == 0:
		return tail // there is no pace to hold it against
	}
	span := s.Last.Sub(part.from)
	if meanStep := float64(span) / (part.inText - 1); float64(tail) > leeway*unseen*meanStep {
		return 0
	}
	left := 1.0 // a tool parser also keeps tokens from the start, so its tail may be any part of the unseen
	if !s.calledTool {
		left = max(1, float64(part.tokens-1)-steps(span, part.step))
	}
	if steps(tail, part.step) < left/leeway {
		return 0
	}
	return tail
}

// paceByText leaves out the tokens that were generated before the first output arrived, if the text shows how many.
func (s *stream) paceByText(part stretch, tail time.Duration) Pace {
	wait, inTail := part.from.Sub(s.Sent), steps(tail, part.step)
	switch single := len(part.chunks) == 1; {
	case single && part.tokens <= 3 || part.tokens < 2:
		return Pace{}
	case single && part.opensWithTool:
		return Pace{Withheld: WithheldToolCall}
	case single && tail > wait:
		return Pace{Withheld: WithheldUnseen}
	case single || s.cameAtOnce(part):
		return Pace{Withheld: WithheldBuffered}
	case part.opensWithTool && s.toolParserKeptHead(part, inTail):
		// Some servers open the stream with their first token. The gaps show whether this one did.
		if sinceOpened := steps(s.Last.Sub(s.openedAt), part.step); math.Abs(sinceOpened/float64(part.tokens-1)-1) <= 0.1 {
			return Pace{From: s.openedAt, Tokens: part.tokens - 1, Withheld: WithheldToolCall}
		}
		return Pace{Withheld: WithheldToolCall}
	case s.hasUnseenHead(part, inTail):
		return Pace{Withheld: WithheldUnseen}
	}

	// The first chunks may be a block. Its share of the text then stands for its share of the tokens.
	block := s.openingBurst(part)
	inBlock := likelyTokens(part.chunks[:block])
	withText := max(float64(part.tokens)-inTail, float64(len(part.chunks)))
	head := int(math.Round(withText * inBlock / part.inText))
	if head <= largestStep || inBlock <= largestStep {
		return Pace{From: part.from, Tokens: part.tokens - 1}
	}
	rest, laterChunks := part.tokens-head, len(part.chunks)-block
	oneEach := likelyTokens(part.chunks[block:]) == float64(laterChunks)
	switch counted := laterChunks + int(math.Round(inTail)); {
	case oneEach && 2*rest <= 3*counted:
		rest = counted // the later chunks can be counted, which is better than an estimate
	case rest < head:
		return Pace{Withheld: WithheldBlocks} // a small error in the head would be a large one in the rest
	}
	return Pace{From: part.from, Tokens: max(rest, laterChunks), Withheld: WithheldBlocks}
}

// toolParserKeptHead reports whether more than a few tokens may have come before a call's first chunk.
// Parsers keep the call's opening as a rule, so the doubt is enough.
func (s *stream) toolParserKeptHead(part stretch, inTail float64) bool {
	wait, span := part.from.Sub(s.Sent), s.Last.Sub(part.from)
	unseen := float64(part.tokens) - part.inText - inTail
	hadTimeFor := float64(part.tokens-1) * float64(wait) / float64(max(1, wait+span))
	return !negligible(min(unseen, hadTimeFor), part.tokens)
}

// hasUnseenHead reports whether the count is more than the text can explain, and there was time for the rest before it.
func (s *stream) hasUnseenHead(part stretch, inTail float64) bool {
	wait, span := part.from.Sub(s.Sent), s.Last.Sub(part.from)
	// A long gap may stand for several tokens without text.
	seen := max(part.inText+inTail, 1+steps(span, part.step))
	unseen := float64(part.tokens) - seen - spareTokens(part.chunks)
	return !negligible(unseen, part.tokens) && float64(wait) > 0.8*unseen*float64(span)/(seen-1)
}

// cameAtOnce reports whether all the chunks were held on the way, and then released together.
func (s *stream) cameAtOnce(part stretch) bool {
	wait, span := part.from.Sub(s.Sent), s.Last.Sub(part.from)
	return part.inText >= 4 && float64(span) < float64(fastestToken)*(part.inText-1) && span < wait/10
}

// openingBurst counts the first chunks, if they came far faster than the rest and were followed by a pause.
// Otherwise it is 1.
func (s *stream) openingBurst(part stretch) (chunks int) {
	const slowestBurst = 2 * time.Millisecond // for each token, from a busy gateway
	wait, span := float64(part.from.Sub(s.Sent)), s.Last.Sub(part.from)
	chunks = 1
	var elapsed time.Duration
	var tokens float64
	for i, gap := range part.gaps {
		tokens += float64(part.chunks[i].likely)
		if i > 0 && gap > elapsed && tokens > largestStep {
			inside := float64(elapsed) / (tokens - float64(part.chunks[0].likely))
			after := float64(span-elapsed) / (part.inText - tokens)
			// If the wait was too short for the burst's tokens, this is a fast stream that stalled.
			if inside < min(float64(slowestBurst), after/5) && wait >= 0.5*(tokens-1)*after {
				chunks = i + 1
			}
		}
		elapsed += gap
	}
	return chunks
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
