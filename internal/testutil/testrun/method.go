// Package testrun makes the parts of a run's document that tests need.
package testrun

import "github.com/loadtest/loadtest/internal/results"

// Method has the given SLOs, and nothing else.
func Method(objectives ...string) *results.Method {
	m := new(results.Method)
	for _, text := range objectives {
		s, err := results.ParseSLO(text)
		if err != nil {
			panic(err)
		}
		m.SLOs = append(m.SLOs, s)
	}
	return m
}
