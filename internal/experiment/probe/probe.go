// Package probe times one request at a time, under conditions that each isolate one cost.
//
// It never has two requests in flight, so that no figure includes a queue, and it saves nothing.
package probe

import (
	"context"
	"fmt"

	"github.com/loadtest/loadtest/internal/analysis/diagnose"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/experiment"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/pkg/client"
	"github.com/loadtest/loadtest/pkg/stats"
)

// Options are lengths in tokens, and how often to repeat each condition.
type Options struct {
	Prompt, Long, Output int
	Repeats              int
	Cold                 bool
}

// Run probes the server. With an error, it still returns what was measured.
func Run(ctx context.Context, s *scenario.Scenario, env level.Env, o Options) (*results.Probe, error) {
	e, err := experiment.Start(ctx, s, env, live.Open)
	if err != nil {
		return nil, err
	}
	defer e.Discard()
	return measure(ctx, e.Backend.(*live.Backend), o)
}

func measure(ctx context.Context, b *live.Backend, o Options) (*results.Probe, error) {
	if o.Cold && !b.Server.CanUnload() {
		return nil, exit.Errorf(exit.Usage,
			"--cold unloads the model, which only Ollama and the simulator can do; leave it out")
	}
	if !b.Server.Options.API.Generates() || len(b.Method.Replicas) > 0 {
		return nil, exit.Errorf(exit.Usage, "probe times the streamed reply of one server; "+
			"for an API that generates no text, or for --urls, run loadtest with --concurrency 1")
	}
	report := &results.Probe{
		Kind: "probe", Format: results.Format, Method: *b.Method,
		Conditions: []results.Condition{}, Warnings: []results.Warning{},
	}
	const keptFree = 8 // by servers, at the end of the context
	longest := b.Server.Context - o.Output - keptFree
	if b.Server.Context > 0 && o.Long > longest {
		o.Long = max(1, longest)
		warn(report, results.WarningPromptLength,
			"The long prompt was shortened to %d tokens. No more fit. Raise the server's context.", o.Long)
	}
	report.Method.Workload = []results.Class{
		{PromptTokens: fmt.Sprintf("%d or %d", o.Prompt, o.Long), OutputTokens: fmt.Sprint(o.Output)},
	}

	records := map[string][]*stats.Record{}
	_, err := b.WarmUp(ctx, results.Load{})
	send := func(name string, messages []client.Message) {
		if err != nil {
			return
		}
		b.Say(fmt.Sprintf("probing %s, %d of %d", name, len(records[name])+1, o.Repeats))
		var rec *stats.Record
		rec, err = b.Single(ctx, client.Request{Messages: messages, MaxTokens: o.Output})
		switch {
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
		send("warm", b.Workload.Prompt(0, o.Prompt))
		long := b.Workload.Prompt(0, o.Long)
		send("long", long)
		send("cached", long)
	}
	for i := 0; o.Cold && i < o.Repeats && err == nil; i++ {
		err = b.Server.Unload(ctx)
		send("cold", b.Workload.Prompt(0, o.Prompt))
	}
	for _, name := range []string{"warm", "long", "cached", "cold"} {
		if records[name] != nil {
			report.Conditions = append(report.Conditions, summarise(name, records[name]))
		}
	}
	report.Interrupted = ctx.Err() != nil
	if b.Method.RenewalFailed {
		report.Warnings = append(report.Warnings, diagnose.RenewalFailed())
	}
	addWarnings(report, records, o)
	return report, err
}

func addWarnings(report *results.Probe, records map[string][]*stats.Record, o Options) {
	fewestUncut := o.Long * 9 / 10 // our own count may be a tenth off
	long := records["long"]
	if long != nil && long[0].NoUsage {
		warn(report, results.WarningNoUsage,
			"The server gave no token counts. So chunks were counted, and prompt lengths are estimates. "+
				"Have it send usage.")
	} else if long != nil && long[0].PromptTokens != nil && *long[0].PromptTokens < fewestUncut {
		warn(report, results.WarningPromptTruncated,
			"The server counted %d of %d tokens. So it may have cut the long prompt. Raise its context.",
			*long[0].PromptTokens, o.Long)
	}
	warm := records["warm"]
	if warm != nil && warm[0].Withheld != "" && report.Conditions[0].ITL.Count == 0 {
		warn(report, results.WarningNoITL,
			"Tokens did not come one by one. So ITL cannot be known. Go by TTFT and E2E.")
	}
	if report.Method.Server.AnyModel {
		report.Warnings = append(report.Warnings, diagnose.AnyModel(report.Method.Model))
	}
}

func warn(r *results.Probe, code results.WarningCode, format string, args ...any) {
	r.Warnings = append(r.Warnings, results.Warningf(code, format, args...))
}
