package client

import (
	"encoding/binary"
	"iter"
	"time"
)

// Shape is how a streamed reply was laid out. It shows whether the server kept tokens back.
type Shape struct {
	// Opened is the arrival of the first event, and Finished that of the finish reason.
	Opened, Finished time.Time
	// ReasoningChunks counts the output chunks that are reasoning. AnswerStart is the index of the first that is not.
	ReasoningChunks, AnswerStart int
	// AnswerIsTool says that this chunk is part of a tool call, and CalledTool that any is.
	AnswerIsTool, CalledTool bool
	// Summarised says that the server marked reasoning as a summary, and Sealed as signed, redacted or encrypted.
	Summarised, Sealed bool
	// SplitPairs says that a chunk ended within a pair of UTF-16 escapes. Each half reads as U+FFFD here,
	// though a client in JavaScript would join them.
	SplitPairs bool
	Running    RunningCount

	// texts has each output chunk's, after its length. One slice costs a chunk only one fetch from memory.
	texts []byte
}

func appendText(texts, text []byte) []byte {
	return append(binary.AppendUvarint(texts, uint64(len(text))), text...)
}

// Texts yields the text of each output chunk.
func (s *Shape) Texts() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := s.texts; len(rest) > 0; {
			length, width := binary.Uvarint(rest)
			text := rest[width:][:length]
			if !yield(text) {
				return
			}
			rest = rest[width+len(text):]
		}
	}
}

// RunningCount follows the count of output tokens, on a server that sends it with every chunk.
type RunningCount struct {
	// These are the first count, the one before the latest rise, and the latest. Each is timed when it rose.
	First, Before, Last       int
	FirstAt, BeforeAt, LastAt time.Time
	// Broken says that the numbers are no running total: they fell, or an output came without one.
	Broken bool
	// Outputs counts the output chunks, and Repeats those on which the count stood still.
	Outputs, Repeats int
}

func (r *RunningCount) add(count int, isOutput bool, at time.Time) {
	if isOutput {
		r.Outputs++
		r.Broken = r.Broken || count == 0 || count < r.Last
		if count == r.Last {
			r.Repeats++
		}
	}
	if count <= r.Last {
		return
	}
	if r.First == 0 {
		r.First, r.FirstAt = count, at
	}
	r.Before, r.BeforeAt = r.Last, r.LastAt
	r.Last, r.LastAt = count, at
}
