// Package loadtest runs a whole load test from a Go program, through the same code as the command line.
//
// It prints nothing, and saves nothing unless it is given a folder.
package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/redact"
	"github.com/loadtest/loadtest/internal/base/version"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/pipeline"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/scenario/target"
)

// Config describes a test. A field that is zero takes its value from Scenario, or else the command line's default.
type Config struct {
	// URL is the server's address, with or without its scheme and /v1.
	URL string
	// Model may be left out if the server has only one.
	Model string
	// APIKey defaults to the environment variable LOADTEST_API_KEY.
	APIKey string

	// Concurrency is the users of a closed loop, and Rates the arrivals a second of an open one.
	// Each value is a level. Beside a rate, a concurrency caps the requests in flight.
	Concurrency []int
	Rates       []float64
	// A level stops sending after Requests or Duration, whichever comes first.
	Requests int
	Duration time.Duration
	// SLOs are objectives such as "ttft<1s@p95" or "errors<1%".
	SLOs []string

	// Out is a new folder to save the run in.
	Out string
	// Scenario is the YAML text of a scenario, whose keys are the command line's flags.
	// Its paths count from the working directory.
	Scenario string
}

// Run carries out a test.
//
// A missed SLO is no error: see [Result.Passed]. An error means that the test was not measured or
// saved in full, as when the server cannot be reached or ctx ends. If the test had begun, the result
// then holds what was measured; otherwise it is nil.
func Run(ctx context.Context, config Config) (*Result, error) {
	defer disk.Begin()()
	job := pipeline.Job{
		Scenario: scenario.New(),
		Output:   &pipeline.Output{Stdout: io.Discard, Stderr: io.Discard},
		Env:      level.Env{Getenv: config.getenv, Gate: new(redact.Gate), Version: version.String()},
	}
	if err := config.fill(&job); err != nil {
		return nil, err
	}
	runs, err := pipeline.Run(ctx, job)
	if runs == nil {
		return nil, err
	}
	// Whatever breaks a run also makes it the last.
	last := runs[len(runs)-1]
	if ctx.Err() != nil && last.Interrupted {
		err = errors.Join(ctx.Err(), err)
	} else if last.Answer.Outcome == results.Unmeasured {
		err = errors.Join(errors.New(last.Answer.Headline.Text), err)
	}
	return resultOf(runs), err
}

// fill sets the fields as flags, so that they are checked, and override the scenario, just as those do.
func (c Config) fill(job *pipeline.Job) error {
	s := job.Scenario
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, group := range pipeline.Flags(s, job.Output, os.Getenv) {
		flags.AddFlagSet(group)
	}
	command := []string{"loadtest"}
	for _, set := range c.settings() {
		if err := flags.Set(set.flag, set.value); err != nil {
			return err
		}
		if set.flag != "out" { // a folder cannot be used twice
			command = append(command, "--"+set.flag, job.Env.Gate.Flag(set.flag, set.value))
		}
	}
	file := scenario.File{Name: "Config.Scenario", Label: s.Label, Text: []byte(c.Scenario)}
	if c.Scenario == "" { // no command line could repeat a scenario that has no file
		job.Env.Command = command
	} else if err := s.Load(file, flags); err != nil {
		return err
	}
	if _, err := s.CheckUse(s.Unused(flags, c.getenv)); err != nil {
		return err
	}
	if job.Output.DryRun {
		return errors.New("the scenario sets dry-run, which only the command line can show; leave it out")
	}
	if c.APIKey != "" {
		s.Target.KeyEnv = ""
	}
	s.NoSave = s.NoSave || s.Out == ""
	return nil
}

type setting struct{ flag, value string }

// settings lists the fields that are not zero.
func (c Config) settings() (all []setting) {
	add := func(given bool, flag string, value any) {
		if given {
			all = append(all, setting{flag, fmt.Sprint(value)})
		}
	}
	add(c.URL != "", "url", c.URL)
	add(c.Model != "", "model", c.Model)
	add(c.Requests != 0, "requests", c.Requests)
	add(c.Duration != 0, "duration", c.Duration)
	add(c.Out != "", "out", c.Out)
	for _, users := range c.Concurrency {
		add(true, "concurrency", users)
	}
	for _, rate := range c.Rates {
		add(true, "rate", rate)
	}
	for _, objective := range c.SLOs {
		add(true, "slo", objective)
	}
	return all
}

func (c Config) getenv(name string) string {
	if name == target.KeyVariable && c.APIKey != "" {
		return c.APIKey
	}
	return os.Getenv(name)
}
