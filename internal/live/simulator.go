package live

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/sim"
)

// ParseSimulator reads the value of --sim: a preset or a fit's file, and any settings.
func ParseSimulator(spec string) (sim.Config, error) {
	return sim.Parse(spec, func(path string) (sim.Config, error) {
		f, err := store.ReadFit(path)
		if err != nil {
			return sim.Config{}, err
		}
		return sim.Fitted(f.Model, f.Method.Server.Context), nil
	})
}

// CheckSimulator returns the error of [ParseSimulator]. It also refuses a setting that a later one would replace.
func CheckSimulator(spec string) error {
	seen := map[string]bool{}
	for part := range strings.SplitSeq(spec, ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(part), "=")
		if seen[name] {
			return fmt.Errorf("the simulator's %q is set twice; leave out one", name)
		}
		seen[name] = true
	}
	_, err := ParseSimulator(spec)
	return err
}

// startSimulator serves the scenario's, if it has one.
func (b *Backend) startSimulator() (address string, err error) {
	if b.Scenario.Sim == "" {
		return "", nil
	}
	config, err := ParseSimulator(b.Scenario.Sim)
	if err != nil {
		return "", exit.With(exit.Usage, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("the simulator cannot listen on loopback: %w", err)
	}
	// It outlives an interrupt, so that cancelled requests do not look like failed ones.
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = sim.Serve(ctx, listener, config) }) // if it fails, so do the requests
	b.closers = append(b.closers, serving.Wait, cancel)
	return "http://" + listener.Addr().String(), nil
}
