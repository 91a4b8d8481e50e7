package results

import (
	"fmt"
	"slices"
)

// Outcome is how a run, or anything else that is judged, came out.
type Outcome int

// The outcomes, in rising order of precedence.
const (
	Passed Outcome = iota
	Undecided
	Missed
	Unmeasured
)

var outcomeNames = []string{Passed: "pass", Undecided: "undecided", Missed: "fail", Unmeasured: "not_measured"}

// MarshalText writes its name.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(outcomeNames[o]), nil }

// UnmarshalText reads what MarshalText wrote.
func (o *Outcome) UnmarshalText(text []byte) error {
	i := slices.Index(outcomeNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not an outcome", text)
	}
	*o = Outcome(i)
	return nil
}

// Answer is what the judge concludes, in the words that every view shows.
type Answer struct {
	Outcome Outcome `json:"outcome"`
	// Headline is labelled with a word such as PASS or WINNER.
	Headline Line   `json:"headline"`
	Lines    []Line `json:"lines"`
	// ClaimsNothing says that there was no SLO to meet, so that a pass means only that it was measured.
	ClaimsNothing bool `json:"-"`
	// Unfinished says that it is undecided because a run or a search did not reach its end.
	Unfinished bool `json:"-"`
}

// Line is one line of an answer.
type Line struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

func (l Line) String() string { return l.Label + ": " + l.Text }

// Add appends a line, unless it has no text.
func (a *Answer) Add(label, text string) {
	if text != "" {
		a.Lines = append(a.Lines, Line{label, text})
	}
}

// All lists the headline, and then the rest.
func (a *Answer) All() []Line { return append([]Line{a.Headline}, a.Lines...) }
