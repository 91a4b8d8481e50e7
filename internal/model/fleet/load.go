package fleet

import (
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/model/engine"
)

// Request is one request of a load. Times are in milliseconds.
type Request struct {
	// Due is when an open loop's arrival comes. Later turns and closed loops do without.
	Due float64
	// Turn counts from 0 among the neighbouring requests that make one arrival. It is sent Pause after those that
	// it waits for.
	Turn  int
	Pause float64
	// Number is that of its arrival, by which a router knows the requests of one session.
	Number int
	// Session is set on an arrival's first request, unless that is all and is sent at once.
	Session *Session

	Prompt, Output int
	// These two are as in [engine.Request].
	Blocks   []engine.Block
	Reusable int
	// GiveUpAfter, if set, is how long after its due time it is closed.
	GiveUpAfter float64
	// Timeout, if set, counts from when it is sent.
	Timeout float64
}

// Session says how the requests of an arrival follow one another.
type Session struct {
	*level.Graph
	// Resumes is how many requests back the part begins that must end before this one starts; 0 if there is none.
	Resumes int
}

// Load is requests, and how they are sent. An open loop's are in order of their due times.
type Load struct {
	Requests []Request
	// More, if set, is asked to append to Requests when a closed loop has used them up. It reports whether it did.
	More func(now float64) bool
	// Warm are the prefixes that every replica has been sent before.
	Warm []engine.Block
	// History has the prompts that sessions sent before the start, the oldest first.
	History []Past
	// Users makes it a closed loop. They start Stagger apart, and together no more often than once in Spacing.
	Users            int
	Stagger, Spacing float64
	// Cap, if set, is the most that an open loop has in flight.
	Cap int
	// Until, if set, is when sending ends, and CancelAt when all that is left is cancelled.
	Until, CancelAt float64
	// MostDue, if set, is the number of requests after which sending ends.
	MostDue int
	// MostInFlight, if set, is the backlog at which sending ends.
	MostInFlight int
}

// Past is a prompt of the session with that number.
type Past struct {
	Session int
	Blocks  []engine.Block
}

// Status is how a request ended.
type Status uint8

// The statuses.
const (
	NeverDue Status = iota
	Done
	GivenUp
	TimedOut
	Cancelled
	// Refused found the server's queue full.
	Refused
	// Unsent was still held under the cap when sending ended.
	Unsent
)

// Outcome is what became of a request. First is 0 if it made no token.
type Outcome struct {
	Status                 Status
	Due, Sent, First, Last float64
	// End is Last, or when it was given up.
	End        float64
	LongestGap float64
	// Waited is its time in the server's queue.
	Waited       float64
	Made, Cached int
}

// Result is what became of a load.
type Result struct {
	// Outcomes are in the order of the requests, as far as the load had any by the end.
	Outcomes []Outcome
	// Places has those of the requests that are in a session.
	Places map[int32]level.Place
	// Peak is that of the busiest replica.
	Peak         engine.Peak
	PeakInFlight int
	Preemptions  int
	// Busy is the time for which each replica had requests in flight, summed over them.
	Busy float64
	// Swamped says that it stopped at MostInFlight, and CutOff that Until kept a request from being sent.
	Swamped, CutOff bool
}
