package scenario

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/scenario/target"
)

// This file holds one rule: a key or a header goes only to the scheme, host and port that it was given for.

// Credentials are the key and the headers that the user named for one server.
type Credentials struct {
	KeyEnv  string
	Headers []string
}

// versus is set in the second side of a live comparison.
type versus struct {
	Credentials
	// base is the first side, for whose servers all other credentials were given.
	base *Scenario
}

// Against returns the scenario for another server, which takes the place of the run's own.
func (s *Scenario) Against(url string, own Credentials) *Scenario {
	next := *s
	next.Sim, next.URLs, next.Target.URL, next.versus = "", nil, url, &versus{own, s}
	if !slices.Contains(s.MetricsURLs, "off") {
		next.MetricsURLs = nil
	}
	return &next
}

// owns reports whether an address is on one of the run's own servers.
func (s *Scenario) owns(address string, getenv func(string) string) bool {
	if s.versus != nil {
		return s.versus.base.owns(address, getenv)
	} else if s.Sim != "" {
		return address == ""
	}
	same := func(own string) bool { return own == address || target.SameHost(own, address, getenv) }
	return slices.ContainsFunc(s.EndpointOf(Class{}).URLs, same)
}

// TargetOf says how to reach one of a class's addresses.
func (s *Scenario) TargetOf(c Class, address string, getenv func(string) string) target.Options {
	o, own := s.Target, c.Endpoint.Credentials
	o.URL, o.ExtraBody, o.NoStream = address, s.EndpointOf(c).ExtraBody, c.NoStream
	isVersus := s.versus != nil && c.Endpoint.URLs == nil
	if !s.owns(address, getenv) {
		o.KeyEnv, o.Headers, o.NamedBy = "", nil, "api-key-env or header in its class"
		if isVersus { // the class's own were given for the base server too
			own, o.NamedBy = Credentials{}, "--vs-api-key-env or --vs-header"
		}
	}
	own.layOver(&o)
	if isVersus {
		s.versus.layOver(&o)
	}
	return o
}

func (c Credentials) layOver(o *target.Options) {
	if c.KeyEnv != "" { // a header that carries the run's key would overrule it
		o.KeyEnv, o.Headers = c.KeyEnv, slices.DeleteFunc(slices.Clone(o.Headers), target.CarriesKey)
	}
	o.Headers = slices.Concat(o.Headers, c.Headers)
}

// CheckCredentials refuses those of the run that would go to no server.
func (s *Scenario) CheckCredentials(getenv func(string) string) error {
	if s.Target.KeyEnv == "" && s.Target.Headers == nil || s.versus != nil {
		return nil
	}
	for _, c := range s.Classes() {
		if slices.ContainsFunc(s.EndpointOf(c).URLs, func(url string) bool { return s.owns(url, getenv) }) {
			return nil
		}
	}
	return errors.New("--api-key-env and --header are for the run's own server, and every class names another; " +
		"set api-key-env or header in each class that needs one")
}

// Conceal tells the gate all the scenario's secrets, and takes them out of its label, which names files.
// It comes before anything of the scenario is shown or saved.
func (s *Scenario) Conceal(gate *redact.Gate, getenv func(string) string) {
	s.Target.Gate = gate
	gate.KeepText.Store(s.SaveText)
	all := []Endpoint{
		{URLs: slices.Concat(s.URLs, s.MetricsURLs, []string{s.Target.URL}), ExtraBody: s.Target.ExtraBody},
		{Credentials: Credentials{cmp.Or(s.Target.KeyEnv, target.KeyVariable), s.Target.Headers}},
	}
	for _, c := range s.Mix {
		all = append(all, c.Endpoint)
	}
	for _, e := range all {
		if e.KeyEnv != "" {
			gate.Add(strings.TrimSpace(getenv(e.KeyEnv)))
		}
		for _, url := range e.URLs {
			gate.URL(url)
		}
		for _, header := range e.Headers {
			gate.Flag("header", header)
		}
		gate.JSON(e.ExtraBody)
	}
	s.Label = gate.Text(s.Label)
}
