package record

import (
	"time"

	"github.com/loadtest/loadtest/internal/workload/session"
)

// Summary says what a recording has.
type Summary struct {
	Requests, Sessions int
	Prompt, Output     int
	// From is the start of the first request, and To the end of the last.
	From, To time.Duration
	// Estimated counts the requests whose lengths are not the server's counts, and Cancelled those that the
	// application broke off in mid-reply.
	Estimated, Cancelled int
	// These count the calls that were left out.
	Failed, Unanswered, Unreadable, Dropped int
}

// Add counts a line.
func (s *Summary) Add(step session.Step) {
	if s.Requests == 0 {
		s.From = step.Start
	}
	s.From, s.To = min(s.From, step.Start), max(s.To, step.Start+step.Took)
	s.Requests++
	s.Prompt += step.Prompt
	s.Output += step.Output
	if step.IsEstimate {
		s.Estimated++
	}
}
