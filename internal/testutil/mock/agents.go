package mock

import (
	"math/rand/v2"
	"time"

	"github.com/loadtest/loadtest/internal/workload/session"
)

// Agents describes made-up sessions, each a chain of steps that adds to its history.
type Agents struct {
	Sessions, Steps int
	// These are tokens: the system prompt that all have, the rest of a first prompt, what each step adds, and a reply.
	System, First, Added, Reply int
	// Sessions start Apart from one another. Pause is the mean, and each is from a half to one and a half of that.
	Apart, Pause time.Duration
}

// Recording writes them as loadtest record would.
func (a Agents) Recording() string {
	rng := rand.New(rand.NewPCG(1, 2))
	lines := []byte(session.Header)
	for number := 1; number <= a.Sessions; number++ {
		var s session.Step
		s.Ref, s.Start = session.Ref{Session: number, Step: 1}, time.Duration(number-1)*a.Apart
		s.Prompt, s.Output = a.System+a.First, a.Reply
		for ; s.Step <= a.Steps; s.Step++ {
			s.Blocks = []session.Block{{ID: 1, End: a.System}, {ID: uint64(1 + number), End: s.Prompt}}
			if a.System == 0 {
				s.Blocks = s.Blocks[1:]
			}
			lines = s.AppendLine(lines)
			s.Pause = time.Duration((0.5 + rng.Float64()) * float64(a.Pause))
			s.After, s.Start, s.Prompt = []session.Ref{s.Ref}, s.Start+s.Pause, s.Prompt+a.Reply+a.Added
		}
	}
	return string(lines)
}
