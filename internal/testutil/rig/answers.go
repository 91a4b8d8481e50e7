package rig

import (
	"strings"

	"github.com/loadtest/loadtest/internal/results"
)

const Brief = " --prompt-tokens 8 --output-tokens 1 -q"

func Verdicts(r *results.Comparison) map[string]string {
	found := map[string]string{}
	for _, c := range r.Changes {
		found[c.Metric] = c.Verdict
	}
	return found
}

func Codes(l *results.Level) (list []string) {
	for _, w := range l.Warnings {
		list = append(list, string(w.Code))
	}
	return list
}

// OneLine undoes the wrapping of a report.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

const Short = "-c 2 -n 4 --output-tokens 32 "

// Said is the text of an answer's line with that label.
func Said(a *results.Answer, label string) string {
	var texts []string
	for _, line := range a.All() {
		if line.Label == label {
			texts = append(texts, line.Text)
		}
	}
	return strings.Join(texts, "\n")
}

func Ranks(s *results.Sweep) (list []int) {
	for _, v := range s.Variants {
		if list = append(list, 0); v.Rank != nil {
			list[len(list)-1] = *v.Rank
		}
	}
	return list
}

const Small = " --prompt-tokens 16 --output-tokens 5 -q"
