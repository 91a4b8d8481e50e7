// Package sim is a simulated LLM server: slots, a queue, and steps whose cost
// follows from a few physical parameters. It shares no code with the client that it tests.
package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Config describes the simulated machine. One step serves every running request, and takes
//
//	Step + PerSequence × (decoding − 1) + PerContext × tokens that the decoding hold
//	     + the sum over new prompt tokens of (Prefill + Attention × position)
type Config struct {
	Slots       int
	Queue       int // waiting requests beyond which it answers 503; 0 for no limit
	Context     int
	Overhead    time.Duration
	Step        time.Duration
	PerSequence time.Duration
	PerContext  time.Duration
	Prefill     time.Duration
	Attention   time.Duration
	Jitter      float64
	CacheTokens int

	Cold      bool
	Load      time.Duration
	FirstPass time.Duration
	KeepAlive time.Duration

	StopAfter int
	Reasoning int
	Timings   bool
	Seed      uint64

	FreezeEvery, FreezeFor time.Duration
	Faults                 [len(faultKinds)]float64
}

// DefaultPreset is the preset of a bare --sim.
const DefaultPreset = "quick"

const us, ms = time.Microsecond, time.Millisecond

var presets = map[string]Config{
	DefaultPreset: {
		Slots: 8, Overhead: 2 * ms, Step: 2 * ms, PerSequence: 150 * us, Prefill: 100 * us,
		Jitter: 0.03, Load: 500 * ms, Context: 131072,
	},
	// Llama 3.2 3B (Q4_K_M) on Ollama, on an M1 Pro laptop.
	"m1-pro": {
		Slots: 1, Overhead: 16 * ms, Step: 18200 * us, PerSequence: 9900 * us, PerContext: 3200,
		Prefill: 1360 * us, Attention: 640, Jitter: 0.02, Load: 2019 * ms, FirstPass: 386 * ms, Context: 8192,
	},
}

// Parse reads a preset and any settings that change it, as in "m1-pro,slots=4".
func Parse(spec string) (Config, error) {
	parts := strings.Split(spec, ",")
	name := DefaultPreset
	if !strings.Contains(parts[0], "=") {
		name, parts = strings.TrimSpace(parts[0]), parts[1:]
	}
	c, ok := presets[name]
	if !ok {
		return c, fmt.Errorf("%q is not a simulator preset; try %s", name, strings.Join(slices.Sorted(maps.Keys(presets)), " or "))
	}
	c.CacheTokens = 1 << 20
	c.Timings = true
	c.Seed = 1
	flags := c.Flags()
	for _, part := range parts {
		key, value, hasValue := strings.Cut(strings.TrimSpace(part), "=")
		if !hasValue {
			value = "true"
		}
		if flags.Set(key, value) != nil {
			return c, fmt.Errorf("%q is not a simulator setting; try slots=4, or see loadtest serve --help", part)
		}
	}
	return c, c.validate()
}

// Flags binds every setting, with its present value as the default.
func (c *Config) Flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("Simulator", pflag.ContinueOnError)
	f.SortFlags = false
	f.IntVar(&c.Slots, "slots", c.Slots, "requests served at once")
	f.IntVar(&c.Queue, "queue", c.Queue, "waiting requests beyond which it answers 503 (0: no limit)")
	f.IntVar(&c.Context, "context", c.Context, "tokens that one request may hold")
	f.DurationVar(&c.Overhead, "overhead", c.Overhead, "time per request before it queues")
	f.DurationVar(&c.Step, "step", c.Step, "time of a step for one request")
	f.DurationVar(&c.PerSequence, "per-sequence", c.PerSequence, "added to a step by each further request")
	f.DurationVar(&c.PerContext, "per-context", c.PerContext, "added to a step by each token held")
	f.DurationVar(&c.Prefill, "prefill", c.Prefill, "time per prompt token")
	f.DurationVar(&c.Attention, "attention", c.Attention, "added to a prompt token by each one before it")
	f.Float64Var(&c.Jitter, "jitter", c.Jitter, "relative standard deviation of a step")
	f.IntVar(&c.CacheTokens, "cache-tokens", c.CacheTokens, "size of the prefix cache (0: none)")
	f.BoolVar(&c.Cold, "cold", c.Cold, "start with the model not loaded")
	f.DurationVar(&c.Load, "load", c.Load, "time to load the model")
	f.DurationVar(&c.FirstPass, "first-pass", c.FirstPass, "added to the first step after loading")
	f.DurationVar(&c.KeepAlive, "keep-alive", c.KeepAlive, "idle time after which the model is unloaded (0: never)")
	f.IntVar(&c.StopAfter, "stop-after", c.StopAfter, "end every reply after this many tokens (0: never)")
	f.IntVar(&c.Reasoning, "reasoning", c.Reasoning, "tokens of reasoning before each answer")
	f.BoolVar(&c.Timings, "timings", c.Timings, "report its own timings and /metrics")
	f.Uint64Var(&c.Seed, "seed", c.Seed, "seed of the jitter and the faults")
	f.DurationVar(&c.FreezeEvery, "freeze-every", c.FreezeEvery, "stop all work this often")
	f.DurationVar(&c.FreezeFor, "freeze-for", c.FreezeFor, "and for this long")
	for i, kind := range faultKinds {
		f.Float64Var(&c.Faults[i], kind.name+"-rate", c.Faults[i], "share of requests that "+kind.effect)
	}
	return f
}

func (c *Config) validate() (err error) {
	c.Flags().VisitAll(func(f *pflag.Flag) {
		if v := f.Value.String(); strings.HasPrefix(v, "-") || v == "NaN" {
			err = fmt.Errorf("the simulator's %s is %q; try 0 or more", f.Name, v)
		}
	})
	faults := 0.0
	for _, share := range c.Faults {
		faults += share
	}
	switch {
	case err != nil:
		return err
	case c.Slots == 0 || c.Context == 0:
		return errors.New(`the simulator's slots and context cannot be "0"; try slots=4`)
	case faults > 1 || c.Jitter > 1:
		return errors.New("the simulator's jitter, and its fault rates together, are shares of at most 1; try error-rate=0.05")
	case c.FreezeFor > 0 && c.FreezeEvery <= c.FreezeFor:
		return fmt.Errorf("the simulator's freeze-every %q must be longer than freeze-for; try freeze-every=1m,freeze-for=5s", c.FreezeEvery)
	}
	return nil
}
