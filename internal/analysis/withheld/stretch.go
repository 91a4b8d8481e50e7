package withheld

import (
	"math"
	"slices"
	"time"
)

// This file finds the stretch of a reply from its text and its times, where the chunks carry no count.

// part is the whole of a reply's output, or its answer alone.
type part struct {
	from          time.Time
	chunks        []chunkSize
	gaps          []time.Duration
	opensWithTool bool
	tokens        int     // by the server's count
	inText        float64 // the tokens that the chunks' text seems to hold
	// step is the usual time for one token: the median gap, over the tokens in a chunk.
	step time.Duration
}

// partFrom starts at the output chunk with that index.
func (r *reply) partFrom(first int, from time.Time, tokens int) part {
	p := part{
		from: from, chunks: r.sizes[first:], gaps: r.Gaps[first:], tokens: tokens,
		opensWithTool: r.AnswerIsTool && first == r.AnswerStart,
	}
	p.inText = likelyTokens(p.chunks)
	if len(p.gaps) > 0 && tokens > len(p.chunks) { // the usual reply is spared the sorting
		p.step = time.Duration(float64(p.medianGap()) * float64(len(p.chunks)) / p.inText)
	}
	return p
}

func (p part) medianGap() time.Duration {
	return slices.Sorted(slices.Values(p.gaps))[(len(p.gaps)-1)/2]
}

// times are the wait for a part's first chunk, and the span from there to the reply's last token.
func (r *reply) times(p part) (wait, span time.Duration) {
	return p.from.Sub(r.Sent), r.last.Sub(p.from)
}

// within reports whether an estimate is off by no more than a share of the count.
func within(share, estimate, count float64) bool { return math.Abs(estimate/count-1) <= share }

// silentTail is the time from the last output to the finish reason, if the server spent it on
// tokens that have no text. It is 0 if the finish reason was merely late.
func (r *reply) silentTail(p part) time.Duration {
	const (
		gapTolerance = 0.25 // how far the tail's steps may be from the median gap, and still be taken for it
		halfToken    = 0.5
	)
	tail := r.Finished.Sub(r.last)
	withoutChunk, unseen := float64(p.tokens-len(p.chunks)), float64(p.tokens)-p.inText
	switch {
	case tail <= 0 || withoutChunk <= 0:
		return 0
	case len(p.gaps) > 0 && math.Abs(steps(tail, p.medianGap())/withoutChunk-1) < gapTolerance:
		return tail // the times alone show a token in each chunk, and the rest after them
	case unseen < halfToken:
		return 0
	case len(p.gaps) == 0:
		return tail // there is no step to hold it against
	}
	_, span := r.times(p)
	if meanStep := float64(span) / (p.inText - 1); float64(tail) > stepTolerance*unseen*meanStep {
		return 0
	}
	left := 1.0 // a tool parser also keeps tokens from the start, so its tail may be any part of the unseen
	if !r.CalledTool {
		left = max(1, float64(p.tokens-1)-steps(span, p.step))
	}
	if steps(tail, p.step) < left/stepTolerance {
		return 0
	}
	return tail
}

// byText leaves out the tokens that were generated before the first output arrived, if the text shows how many.
func (r *reply) byText(p part, tail time.Duration) Stretch {
	wait, _ := r.times(p)
	inTail := steps(tail, p.step)
	switch single := len(p.chunks) == 1; {
	case single && p.tokens <= specialTokens || p.tokens < 2:
		return Stretch{}
	case single && p.opensWithTool:
		return Stretch{How: ToolCall}
	case single && tail > wait:
		return Stretch{How: Unseen}
	case single || r.cameAtOnce(p):
		return Stretch{How: Buffered}
	case p.opensWithTool && r.toolParserKeptHead(p, inTail):
		// Some servers open the stream with their first token. The gaps show whether this one did.
		if within(negligibleShare, steps(r.last.Sub(r.Opened), p.step), float64(p.tokens-1)) {
			return Stretch{From: r.Opened, Tokens: p.tokens - 1, How: ToolCall}
		}
		return Stretch{How: ToolCall}
	case r.hasUnseenHead(p, inTail):
		return Stretch{How: Unseen}
	}
	return r.afterOpeningBlock(p, inTail)
}

// afterOpeningBlock leaves out the first chunks, if they are a block.
// Its share of the text then stands for its share of the tokens.
func (r *reply) afterOpeningBlock(p part, inTail float64) Stretch {
	const textTolerance = 1.5 // how far over a count the estimate from text may be, and still agree with it
	block := r.openingBurst(p)
	inBlock := likelyTokens(p.chunks[:block])
	withText := max(float64(p.tokens)-inTail, float64(len(p.chunks)))
	head := int(math.Round(withText * inBlock / p.inText))
	if head <= largestStep || inBlock <= largestStep {
		return Stretch{From: p.from, Tokens: p.tokens - 1}
	}
	rest, laterChunks := p.tokens-head, len(p.chunks)-block
	oneEach := likelyTokens(p.chunks[block:]) == float64(laterChunks)
	switch counted := laterChunks + int(math.Round(inTail)); {
	case oneEach && float64(rest) <= textTolerance*float64(counted):
		rest = counted // the later chunks can be counted, which is better than an estimate
	case rest < head:
		return Stretch{How: Blocks} // a small error in the head would be a large one in the rest
	}
	return Stretch{From: p.from, Tokens: max(rest, laterChunks), How: Blocks}
}

// toolParserKeptHead reports whether more than a few tokens may have come before a call's first chunk.
// Parsers keep the call's opening as a rule, so the doubt is enough.
func (r *reply) toolParserKeptHead(p part, inTail float64) bool {
	wait, span := r.times(p)
	unseen := float64(p.tokens) - p.inText - inTail
	hadTimeFor := float64(p.tokens-1) * float64(wait) / float64(max(1, wait+span))
	return !negligible(min(unseen, hadTimeFor), p.tokens)
}

// hasUnseenHead reports whether the count is more than the text explains, and there was time for the rest before it.
func (r *reply) hasUnseenHead(p part, inTail float64) bool {
	const leastWait = 0.8 // of the time that those tokens would have taken at the later rate
	wait, span := r.times(p)
	// A long gap may stand for several tokens without text.
	seen := max(p.inText+inTail, 1+steps(span, p.step))
	unseen := float64(p.tokens) - seen - spareTokens(p.chunks)
	return !negligible(unseen, p.tokens) && float64(wait) > leastWait*unseen*float64(span)/(seen-1)
}

// cameAtOnce reports whether all the chunks were held on the way, and then released together.
func (r *reply) cameAtOnce(p part) bool {
	const (
		// No model decodes faster than this, so chunks that come closer together were held.
		fastestToken = 200 * time.Microsecond
		// What was held was waited for, so many times as long as it then took to arrive.
		longerWait = 10
	)
	wait, span := r.times(p)
	tooFast := float64(span) < float64(fastestToken)*(p.inText-1)
	return p.inText >= specialTokens+1 && tooFast && span < wait/longerWait
}

// openingBurst counts the first chunks, if they came far faster than the rest and were followed by a pause.
// Otherwise it is 1.
func (r *reply) openingBurst(p part) (chunks int) {
	const (
		slowestBurst = 2 * time.Millisecond // for each token, from a busy gateway
		faster       = stepTolerance + 1    // than the later tokens: more than a change of the batch explains
		// With less than this share of the time for the burst's tokens before it, this is a fast stream that stalled.
		leastWait = 0.5
	)
	wait, span := r.times(p)
	chunks = 1
	var elapsed time.Duration
	var tokens float64
	for i, gap := range p.gaps {
		tokens += float64(p.chunks[i].likely)
		if i > 0 && gap > elapsed && tokens > largestStep {
			inside := float64(elapsed) / (tokens - float64(p.chunks[0].likely))
			after := float64(span-elapsed) / (p.inText - tokens)
			if inside < min(float64(slowestBurst), after/faster) && float64(wait) >= leastWait*(tokens-1)*after {
				chunks = i + 1
			}
		}
		elapsed += gap
	}
	return chunks
}
