package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/level"
	"github.com/loadtest/loadtest/internal/live/preflight"
	"github.com/loadtest/loadtest/internal/workload"
	"github.com/loadtest/loadtest/pkg/client"
)

// This file runs the preflight of each endpoint, and fits each class to its own.

func (b *Backend) meetServers(ctx context.Context) error {
	for _, end := range b.endpoints {
		if err := SignIn(ctx, end.target, b.Env); err != nil {
			return b.blame(end, err)
		}
		server, err := preflight.Check(ctx, end.target, b.preflightOptions(end), b.Say)
		if err != nil {
			return b.blame(end, err)
		}
		end.server = server
		b.checkModelIsUsed(end)
	}
	if err := b.fitClasses(); err != nil {
		return err
	}
	for class := range b.Classes {
		if err := b.tryClass(ctx, class); err != nil {
			return b.blame(b.endpointsOf[class][0], err)
		}
	}
	return nil
}

// checkModelIsUsed names a model that the user gave, and that the URL overrules.
func (b *Backend) checkModelIsUsed(end *endpoint) {
	asked, used := b.preflightOptions(end).Model, end.server.Options.Model
	if asked != "" && asked != used && end.target.FixesModel(end.server.Options.API) {
		b.Warn(fmt.Sprintf("The URL's model %s is measured, and not %s. Drop --model.", used, asked))
	}
}

// blame says whose endpoint an error is of, in a mix.
func (b *Backend) blame(end *endpoint, err error) error {
	class := slices.IndexFunc(b.endpointsOf, func(own []*endpoint) bool { return slices.Contains(own, end) })
	if b.Classes[class].Name == "" || len(b.endpoints) == 1 {
		return err
	}
	return fmt.Errorf("class %s: %w", b.Classes[class].Name, err)
}

// preflightOptions gathers what the classes that share an endpoint need of it.
func (b *Backend) preflightOptions(end *endpoint) preflight.Options {
	o := preflight.Options{
		Model: end.model, API: end.api, NoStream: end.noStream, Timeout: end.timeout,
		IgnoreEOS: b.Scenario.IgnoreEOS, Salt: b.Workload.Salt,
	}
	for i, c := range b.Classes {
		if !slices.Contains(b.endpointsOf[i], end) {
			continue
		}
		file := b.Workload.Files[i]
		o.OutputTokens = max(o.OutputTokens, b.Workload.OutputLimit(i))
		o.Roles.System = o.Roles.System || c.PrefixTokens > 0
		o.Roles.Assistant = o.Roles.Assistant || file.HasSessions
		o.HasTools = o.HasTools || c.Tools != nil || file.NeedsChat
		o.OpenAIForm = o.OpenAIForm || file.NeedsChat || file.HasFields
		if c.API.Kind().HasAudio() {
			o.Audio = b.Workload.Brief(i)
		}
		if o.Model == "" && len(file.Models) > 0 && !end.simulated {
			o.Model = file.Models[0]
		}
	}
	return o
}

// fitClasses tells the workload what the preflight found.
func (b *Backend) fitClasses() error {
	b.Server = b.endpoints[0].server
	var servers []workload.Server
	for class, endpoints := range b.endpointsOf {
		first := endpoints[0].server
		fitted := workload.Server{Scale: first.Scale, Context: first.Context, API: first.Options.API, CacheSalt: true}
		fitted.ForcesLength = first.ForcesLength()
		for _, end := range endpoints {
			api := end.server.Options.API
			if api != fitted.API {
				return exit.Errorf(exit.Usage,
					"the servers of --urls default to different APIs (%s and %s); choose one with --api",
					fitted.API, api)
			}
			if end.server.Options.NoStream { // the preflight may have found that it has no stream
				b.Classes[class].NoStream = true
				b.Method.Workload[class].NoStream = !b.Classes[class].Streams()
			}
			fitted.CacheSalt = fitted.CacheSalt && end.server.Kind == preflight.VLLM
		}
		servers = append(servers, fitted)
	}
	return cmp.Or(exit.With(exit.Usage, b.Method.CheckSLOs(b.Scenario.Stages...)), b.SetServers(servers))
}

func hasExtras(c *level.Class) bool { return c.Tools != nil || c.Schema != nil || c.HasImages() }

// tryClass sends what a class has besides text, so that a server that cannot take it stops the run now.
// The server's counts of those prompts tell what the tools and the images cost.
func (b *Backend) tryClass(ctx context.Context, which int) (err error) {
	c, fitted, end := &b.Classes[which], &b.Workload.Servers[which], b.endpointsOf[which][0]
	// count does nothing once a request has failed.
	count := func(request client.Request, with string) (tokens int) {
		if err != nil {
			return 0
		}
		tokens, err = end.server.Try(ctx, request, b.Say)
		if err != nil {
			err = fmt.Errorf("%s: %w", with, err)
		}
		return tokens
	}
	const mostModels = 16
	models := b.Workload.Files[which].Models
	for _, model := range models[:min(mostModels, len(models))] {
		if model != end.server.Options.Model && !end.simulated {
			request := b.Workload.Brief(which)
			request.Model = model
			count(request, "--row-models")
		}
	}
	if c.BatchSize > 1 {
		count(b.Workload.Brief(which), fmt.Sprintf("with --batch-size %d", c.BatchSize))
	}
	if !hasExtras(c) {
		return err
	}

	whole := b.Workload.Brief(which)
	withoutImages := whole
	withoutImages.Messages = []client.Message{{Role: "user", Content: whole.Messages[0].Content}}
	tokens := count(client.Request{Messages: withoutImages.Messages}, "the preflight")
	if c.Tools != nil || c.Schema != nil {
		more := count(withoutImages, "with --tools or --json-schema")
		fitted.ToolTokens, tokens = max(0, more-tokens), more
	}
	if c.HasImages() {
		more := count(whole, "with --images, which the model must be able to read")
		fitted.ImageTokens = max(0, more-tokens) / len(whole.Messages[0].Images)
	}
	return err
}
