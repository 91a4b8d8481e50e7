package exports

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/report"
	"github.com/loadtest/loadtest/internal/results"
)

type testSuite struct {
	Name      string     `xml:"name,attr"`
	Tests     int        `xml:"tests,attr"`
	Failures  int        `xml:"failures,attr"`
	Errors    int        `xml:"errors,attr"`
	Time      string     `xml:"time,attr"`
	Timestamp string     `xml:"timestamp,attr"`
	Cases     []testCase `xml:"testcase"`
}

type testCase struct {
	Name    string   `xml:"name,attr"`
	Class   string   `xml:"classname,attr"`
	Failure *problem `xml:"failure"`
	Error   *problem `xml:"error"`
	Output  string   `xml:"system-out"`
}

type problem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

func (s *testSuite) add(name string, outcome results.Outcome, lines ...string) {
	for i := range lines {
		lines[i] = human.Line(lines[i])
	}
	c := testCase{Name: human.Line(name), Class: s.Name, Output: strings.Join(lines, "\n")}
	switch outcome {
	case results.Passed:
	case results.Missed:
		c.Failure, s.Failures = &problem{lines[0], "missed", c.Output}, s.Failures+1
	case results.Undecided:
		c.Error, s.Errors = &problem{lines[0], "undecided", c.Output}, s.Errors+1
	case results.Unmeasured:
		c.Error, s.Errors = &problem{lines[0], "not_measured", c.Output}, s.Errors+1
	}
	s.Cases, s.Tests = append(s.Cases, c), s.Tests+1
}

// JUnit writes a suite for each run, with a case for its verdict and one for each SLO at each level and stage.
func JUnit(w io.Writer, runs ...*results.Run) error {
	var all struct {
		XMLName xml.Name    `xml:"testsuites"`
		Suites  []testSuite `xml:"testsuite"`
	}
	for _, run := range runs {
		s := testSuite{
			Name:      "loadtest." + human.Line(run.Label),
			Timestamp: run.Method.StartedAt.UTC().Format("2006-01-02T15:04:05"),
		}
		// The verdict has a case so that a run that broke off, or had no SLO, is never all green.
		answer := judge.Run(run)
		whole := answer.Outcome
		if run.Interrupted {
			whole = results.Unmeasured
		}
		var lines []string
		for _, line := range answer.All() {
			lines = append(lines, line.String())
		}
		s.add("verdict", whole, append(lines, report.Title(run), run.Method.Command)...)
		seconds := 0.0
		for _, l := range judge.Loads(run) {
			seconds += l.Duration
			if run.Capacity != nil { // its trials are meant to miss
				continue
			}
			for _, c := range judge.Checks(run, l) {
				if c.IsAssumed && c.Outcome == results.Passed {
					continue
				}
				name := fmt.Sprintf("%s at %s%s", c.Objective, l.Load, human.When(c.Stage != "", ", stage %s", c.Stage))
				s.add(name, c.Outcome, report.Verdict(c.Result, l), report.Outcome(l), report.Diagnosis(l.Diagnosis))
			}
		}
		s.Time = fmt.Sprintf("%.3f", seconds)
		all.Suites = append(all.Suites, s)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
