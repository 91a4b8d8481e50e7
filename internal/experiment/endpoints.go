package experiment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/live/preflight"
	"github.com/loadtest/loadtest/internal/live/runner"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file finds out where each class's requests go, and meets those servers.

// class is one of the scenario's, with its endpoints.
type class struct {
	scenario.Class
	// api is empty if it is left to the server.
	api       client.API
	endpoints []*endpoint
}

func (c *class) streams() bool   { return !c.NoStream && c.api.Generates() }
func (c *class) hasExtras() bool { return c.Tools != nil || c.Schema != nil || c.Images > 0 }

// endpointKey is all that a client is made from. Classes that agree in it share one.
type endpointKey struct {
	url, model, extraBody    string
	keyEnv, headers, namedBy string
	api                      client.API
	timeout                  time.Duration
	noStream                 bool
}

// endpoint is one model on one server.
type endpoint struct {
	endpointKey
	simulated bool // it is the simulator that this run started
	target    *target.Target
	server    *preflight.Server
	sender    *runner.Endpoint
}

// setEndpoints checks the addresses, and that each class suits its API. It makes no connection.
func (e *Experiment) setEndpoints() (err error) {
	s := e.scenario
	var simulator string
	if s.Sim != "" {
		if simulator, err = e.startSimulator(); err != nil {
			return err
		}
	}
	if err := s.CheckCredentials(e.env.Getenv); err != nil {
		return exit.With(exit.Usage, err)
	}
	judged := results.Method{SLOs: s.SLOs}
	for _, own := range s.Classes() {
		c, where := &class{Class: own}, s.EndpointOf(own)
		for _, address := range where.URLs {
			options := s.TargetOf(own, address, e.env.Getenv)
			options.URL = cmp.Or(address, simulator)
			end, err := e.endpointFor(where, options)
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			end.simulated = address == "" && simulator != ""
			c.endpoints = append(c.endpoints, end)
			c.api = cmp.Or(c.api, where.API, end.target.API)
		}
		c.Class = s.WithoutInherited(own, c.api)
		if err := s.CheckKind(c.Class, c.api); err != nil {
			return exit.With(exit.Usage, err)
		}
		e.classes = append(e.classes, c)
		judged.Workload = append(judged.Workload, results.Class{Name: c.Name, SLOs: c.SLOs, NoStream: !c.streams()})
	}
	e.target = e.endpoints[0].target
	return exit.With(exit.Usage, judged.CheckSLOs(e.scenario.Stages...))
}

func (e *Experiment) endpointFor(where scenario.Endpoint, o target.Options) (*endpoint, error) {
	key := endpointKey{
		url: o.URL, model: where.Model, extraBody: o.ExtraBody, keyEnv: o.KeyEnv, headers: strings.Join(o.Headers, "\n"),
		namedBy: o.NamedBy, api: where.API, timeout: where.Timeout, noStream: o.NoStream,
	}
	if i := slices.IndexFunc(e.endpoints, func(end *endpoint) bool { return end.endpointKey == key }); i >= 0 {
		return e.endpoints[i], nil
	}
	t, err := target.New(o, e.env.Getenv, e.env.Dial)
	if err != nil {
		return nil, err
	}
	e.endpoints = append(e.endpoints, &endpoint{endpointKey: key, target: t})
	return e.endpoints[len(e.endpoints)-1], nil
}

// replicas lists the servers that take a class's arrivals in turn.
func (e *Experiment) replicas() (urls []string) {
	for _, c := range e.classes {
		for _, end := range c.endpoints {
			if len(c.endpoints) > 1 && !slices.Contains(urls, end.target.String()) {
				urls = append(urls, end.target.String())
			}
		}
	}
	return urls
}

// meetServers runs the preflight of each endpoint, and fits each class to its own.
func (e *Experiment) meetServers(ctx context.Context) (err error) {
	w := e.Workload
	for _, end := range e.endpoints {
		if e.offline {
			end.server = preflight.Offline(end.target, e.preflightOptions(end))
		} else if end.server, err = preflight.Check(ctx, end.target, e.preflightOptions(end), e.Say); err != nil {
			return e.blame(end, err)
		}
	}
	e.Server = e.endpoints[0].server
	for i, c := range e.classes {
		server := c.endpoints[0].server
		w.Servers = append(w.Servers, workload.Server{
			Scale: server.Scale, Context: cmp.Or(e.scenario.Context, server.Context), API: server.Options.API, CacheSalt: server.Kind == preflight.VLLM,
		})
		for _, end := range c.endpoints {
			if api := end.server.Options.API; api != server.Options.API {
				return exit.Errorf(exit.Usage, "the servers of --urls default to different APIs (%s and %s); choose one with --api", server.Options.API, api)
			}
			w.Servers[i].CacheSalt = w.Servers[i].CacheSalt && end.server.Kind == preflight.VLLM
		}
		if e.scenario.Trace.TooLong == workload.Skip && w.Servers[i].Context == 0 && (!e.offline || e.model != nil) {
			return exit.Errorf(exit.Usage, "--too-long skip needs the context, which the server does not tell; add --context 4096")
		}
		if err := w.CheckAPI(i, w.Files[i].NeedsChat); err != nil {
			return exit.With(exit.Usage, err)
		}
		if !e.offline {
			err = cmp.Or(err, e.tryClass(ctx, i))
		}
	}
	return err
}

// blame says whose endpoint an error is of, in a mix.
func (e *Experiment) blame(end *endpoint, err error) error {
	c := e.classes[slices.IndexFunc(e.classes, func(c *class) bool { return slices.Contains(c.endpoints, end) })]
	if c.Name == "" || len(e.endpoints) == 1 {
		return err
	}
	return fmt.Errorf("class %s: %w", c.Name, err)
}

// preflightOptions gathers what the classes that share an endpoint need of it.
func (e *Experiment) preflightOptions(end *endpoint) preflight.Options {
	o := preflight.Options{Model: end.model, API: end.api, IgnoreEOS: e.scenario.IgnoreEOS, NoStream: end.noStream, Timeout: end.timeout, Salt: e.Workload.Salt}
	for i, c := range e.classes {
		if !slices.Contains(c.endpoints, end) {
			continue
		}
		file := e.Workload.Files[i]
		o.OutputTokens = max(o.OutputTokens, e.Workload.OutputLimit(i))
		o.WithSystem = o.WithSystem || c.PrefixTokens > 0
		o.HasTools = o.HasTools || c.Tools != nil || file.NeedsChat
		o.OpenAIForm = o.OpenAIForm || file.NeedsChat || file.HasFields
		if o.Model == "" && len(file.Models) > 0 && !end.simulated {
			o.Model = file.Models[0]
		}
	}
	return o
}

// tryClass sends what a class has besides text, so that a server that cannot take it stops the run now.
// The server's counts of those prompts tell what the tools and the images cost.
func (e *Experiment) tryClass(ctx context.Context, which int) (err error) {
	c, fitted := e.classes[which], &e.Workload.Servers[which]
	end := c.endpoints[0]
	count := func(request client.Request, with string) (tokens int) {
		if err != nil {
			return 0
		}
		if tokens, err = end.server.Try(ctx, request, e.Say); err != nil {
			err = e.blame(end, fmt.Errorf("%s: %w", with, err))
		}
		return tokens
	}
	const mostModels = 16
	for _, model := range e.Workload.Files[which].Models[:min(mostModels, len(e.Workload.Files[which].Models))] {
		if model != end.server.Options.Model && !end.simulated {
			request := e.Workload.Brief(which)
			request.Model = model
			count(request, "--row-models")
		}
	}
	if c.BatchSize > 1 {
		count(e.Workload.Brief(which), fmt.Sprintf("with --batch-size %d", c.BatchSize))
	}
	if !c.hasExtras() {
		return err
	}

	whole := e.Workload.Brief(which)
	withoutImages := whole
	withoutImages.Messages = []client.Message{{Role: "user", Content: whole.Messages[0].Content}}
	tokens := count(client.Request{Messages: withoutImages.Messages}, "the preflight")
	if c.Tools != nil || c.Schema != nil {
		more := count(withoutImages, "with --tools or --json-schema")
		fitted.ToolTokens, tokens = max(0, more-tokens), more
	}
	if c.Images > 0 {
		fitted.ImageTokens = max(0, count(whole, "with --images, which the model must be able to read")-tokens) / c.Images
	}
	return err
}

// reachable reports whether every server still accepts a request.
func (e *Experiment) reachable(ctx context.Context) bool {
	return !slices.ContainsFunc(e.endpoints, func(end *endpoint) bool { return !end.server.Reachable(ctx) })
}

func (e *Experiment) awaitIdle(ctx context.Context) {
	for _, end := range e.endpoints {
		end.server.AwaitIdle(ctx)
	}
}
