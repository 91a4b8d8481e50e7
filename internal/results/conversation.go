package results

import (
	"cmp"

	"github.com/loadtest/loadtest/pkg/stats"
)

// Conversation is the length of the workload's conversations: the mean, and one that nine in ten stay within.
type Conversation struct {
	Turns     float64    `json:"turns"`
	LongTurns float64    `json:"long_turns"`
	Pause     stats.Time `json:"pauses_ms"`
	LongPause stats.Time `json:"long_pauses_ms"`
	// Recorded says that they are the sessions of a trace.
	Recorded bool `json:"recorded,omitempty"`
}

// Arrival is the conversation that each arrival starts, which may be a single turn.
func (m *Method) Arrival() Conversation {
	return *cmp.Or(m.Conversation, &Conversation{Turns: 1, LongTurns: 1})
}

// Seconds is how long the mean one lasts, if each turn takes e2e seconds.
func (c Conversation) Seconds(e2e float64) float64 { return c.Turns*e2e + c.Pause.Seconds() }

// RampUp is the seconds until later turns arrive at their full rate. It allows for turns that slow down meanwhile.
func (c Conversation) RampUp(e2e float64) float64 {
	if c.Recorded { // they are joined partway, or begin as they did in the recording
		return 0
	}
	return 2*(c.LongTurns-1)*e2e + c.LongPause.Seconds()
}

// Noun is what one of them is called.
func (c Conversation) Noun() string {
	if c.Recorded {
		return "session"
	}
	return "conversation"
}
