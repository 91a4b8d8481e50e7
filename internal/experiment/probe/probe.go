// Package probe times one request at a time, under conditions that each isolate one cost.
package probe

import (
	"context"
	"fmt"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/runner"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Options are lengths in tokens, and how often to repeat each condition.
type Options struct {
	Prompt, Long, Output int
	Repeats              int
	Cold                 bool
}

// Report is the outcome.
type Report struct {
	Kind        string            `json:"kind"`
	Format      int               `json:"format"`
	Interrupted bool              `json:"interrupted"`
	Method      results.Method    `json:"method"`
	Conditions  []Condition       `json:"conditions"`
	Warnings    []results.Warning `json:"warnings"`
}

// Condition holds the figures of one condition. Single numbers are medians.
type Condition struct {
	Name         string        `json:"name"`
	PromptTokens *float64      `json:"prompt_tokens"`
	CachedTokens *float64      `json:"cached_tokens"`
	TTFT         stats.Summary `json:"ttft_ms"`
	ITL          stats.Summary `json:"itl_ms"`
	E2E          stats.Summary `json:"e2e_ms"`
	DecodeTPS    stats.Summary `json:"decode_tps"`
	// PrefillTPS is uncached prompt tokens over the server's prefill time or, without that, over TTFT.
	PrefillTPS *float64 `json:"prefill_tps"`
	// Decode is our time from the first token to the last.
	Decode *float64    `json:"decode_ms"`
	Server ServerTimes `json:"server"`
	// Overhead is E2E minus the server's own times: the network, the client, and what the server does not time.
	Overhead *float64 `json:"overhead_ms"`
}

// ServerTimes are the server's own.
type ServerTimes struct {
	Load    *float64 `json:"load_ms"`
	Prefill *float64 `json:"prefill_ms"`
	Decode  *float64 `json:"decode_ms"`
}

// Run probes the server. With an error, it still returns what was measured.
func Run(ctx context.Context, r *runner.Runner, o Options, say func(string)) (*Report, error) {
	if o.Cold && !r.Server.CanUnload() {
		return nil, exit.Errorf(exit.Usage, "--cold unloads the model, which only Ollama and the simulator can do; leave it out")
	}
	report := &Report{Kind: "probe", Format: results.Format, Method: r.Run.Method, Conditions: []Condition{}, Warnings: []results.Warning{}}
	if room := r.Server.Context - o.Output - 8; r.Server.Context > 0 && o.Long > room {
		o.Long = max(1, room)
		report.warn("prompt_length", "The long prompt was shortened to %d tokens, to fit the context.", o.Long)
	}
	report.Method.Workload = []results.Class{{PromptTokens: fmt.Sprintf("%d or %d", o.Prompt, o.Long), OutputTokens: fmt.Sprint(o.Output)}}

	records := map[string][]*stats.Record{}
	err := r.WarmUp(ctx, results.Load{})
	send := func(name string, messages []client.Message) {
		if err != nil {
			return
		}
		say(fmt.Sprintf("probing %s, %d of %d", name, len(records[name])+1, o.Repeats))
		var rec *stats.Record
		switch rec, err = r.Single(ctx, client.Request{Messages: messages, MaxTokens: o.Output}); {
		case err != nil:
		case rec.Outcome == stats.Cancelled:
			err = ctx.Err()
		case rec.Outcome != stats.OK:
			err = fmt.Errorf("a %s request failed (%s: %s); see the server's log", name, *rec.ErrorKind, rec.Error)
		case rec.First == nil:
			err = fmt.Errorf("a %s reply had no output; check --api, or raise --output-tokens", name)
		default:
			records[name] = append(records[name], rec)
		}
	}
	// The conditions take turns, so that a machine that drifts affects them alike.
	for range o.Repeats {
		send("warm", r.Workload.Prompt(o.Prompt))
		long := r.Workload.Prompt(o.Long)
		send("long", long)
		send("cached", long)
	}
	for i := 0; o.Cold && i < o.Repeats && err == nil; i++ {
		err = r.Server.Unload(ctx)
		send("cold", r.Workload.Prompt(o.Prompt))
	}
	for _, name := range []string{"warm", "long", "cached", "cold"} {
		if records[name] != nil {
			report.Conditions = append(report.Conditions, summarise(name, records[name]))
		}
	}
	if long := records["long"]; long != nil && long[0].NoUsage {
		report.warn("no_usage", "The server gave no token counts, so chunks were counted and prompt lengths are estimates.")
	} else if long != nil && long[0].PromptTokens != nil && *long[0].PromptTokens < o.Long*9/10 {
		report.warn("prompt_truncated", "The server counted %d tokens of the long prompt's %d, so it may have cut it.", *long[0].PromptTokens, o.Long)
	}
	report.Interrupted = ctx.Err() != nil
	return report, err
}

func (r *Report) warn(code, format string, args ...any) {
	r.Warnings = append(r.Warnings, results.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}
