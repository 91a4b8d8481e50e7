package experiment

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
)

// DryRun works out what a run would send. It contacts no server, so prompts are not fitted to a tokenizer.
func DryRun(ctx context.Context, s *scenario.Scenario, env Env) (*results.Preview, error) {
	unsaved := *s
	unsaved.NoSave, unsaved.Out = true, ""
	e, err := (&Experiment{scenario: &unsaved, env: env, offline: true}).open(ctx)
	if err != nil {
		return nil, err
	}
	defer e.close()
	p := &results.Preview{Method: e.Run.Method, Files: e.fileSummaries()}

	shown := max(3, len(e.classes))
	source := e.Workload.Source(s.Seed, s.Trace.Path != "")
	defer source.Close()
	for len(p.Requests) < min(cmp.Or(s.Limit.Requests, shown), shown) {
		item, err := source.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, exit.With(exit.Usage, err)
		}
		body, err := e.Runner.FirstBody(item)
		if err != nil {
			return nil, exit.With(exit.Usage, err)
		}
		request := results.PreviewRequest{
			URL: e.env.Gate.URL(e.classes[item.ClassIndex].endpoints[0].server.Options.URL), Class: item.Class,
			Turns: len(item.Turns), Body: e.env.Gate.Body(body),
		}
		if s.Trace.Path != "" {
			request.Due = &item.At
		}
		p.Requests = append(p.Requests, request)
	}
	return p, nil
}
