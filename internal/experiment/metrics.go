package experiment

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/live/preflight"
	"github.com/loadtest/loadtest/internal/live/scrape"
	"github.com/loadtest/loadtest/internal/scenario/target"
)

// This file finds where the metrics of the servers and of their GPUs are.

func (e *Experiment) parseMetricsURLs() (given []*url.URL, err error) {
	for _, text := range e.scenario.MetricsURLs {
		if text == "" || text == "off" {
			continue
		}
		u, err := target.ParseURL(text)
		if err != nil {
			return nil, exit.Errorf(exit.Usage, "--metrics-url: %w/metrics", err)
		}
		if !slices.ContainsFunc(given, func(other *url.URL) bool { return *other == *u }) {
			given = append(given, u)
		}
	}
	return given, nil
}

// setScrapers sorts the given addresses by what they serve. Without one of an engine, each server is asked for its own.
// It returns those that gave nothing, and are left out.
func (e *Experiment) setScrapers(ctx context.Context, given []*url.URL) (silent []string) {
	e.scraper, e.gpus = scrape.Scraper{Origin: e.origin}, scrape.GPUs{Target: e.target, Origin: e.origin}
	var engines []*url.URL
	for _, u := range given {
		var isEngine, isGPU, isOther bool
		for _, address := range e.metricsURLs(e.endpoints[0], u) {
			if !isEngine && !isGPU && !e.offline {
				page := scrape.Identify(ctx, e.target, address)
				isEngine, isGPU, isOther = page.Engine, page.GPU, isOther || page.Other
				if isGPU {
					e.gpus.URLs = append(e.gpus.URLs, address)
				}
			}
		}
		// A lone address that gives nothing may only be busy, and is asked again during the run.
		if isEngine || !isGPU && !isOther && len(given) == 1 {
			engines = append(engines, u)
		} else if !isGPU {
			silent = append(silent, e.env.Gate.URL(u.String()))
		}
	}
	for _, u := range engines {
		e.scraper.Sources = append(e.scraper.Sources, e.metricsSources(u)...)
	}
	if engines == nil {
		e.scraper.Sources = e.metricsSources(nil)
	}
	return silent
}

// metricsSources has one for each server. An address that was given stands for them all.
func (e *Experiment) metricsSources(given *url.URL) (sources []*scrape.Source) {
	for _, end := range e.endpoints {
		model := end.server.Options.Model
		if slices.ContainsFunc(e.classes, func(c *class) bool { return c.File.RowModels }) {
			model = ""
		}
		same := slices.IndexFunc(sources, func(s *scrape.Source) bool { return given != nil || s.Target.Root("") == end.target.Root("") })
		switch {
		case same < 0:
			sources = append(sources, &scrape.Source{Target: end.target, URLs: e.metricsURLs(end, given), Model: model})
		case sources[same].Model != model:
			sources[same].Model = ""
		}
	}
	return sources
}

// metricsURLs lists the places to look for a server's metrics.
func (e *Experiment) metricsURLs(end *endpoint, given *url.URL) (urls []string) {
	if given != nil && strings.Trim(given.Path, "/") != "" {
		return []string{given.String()}
	}
	kind := end.server.Kind
	hasNone := slices.Contains(e.scenario.MetricsURLs, "off") || kind == preflight.Ollama || kind == preflight.Hosted
	for _, path := range scrape.Paths(kind) {
		if given != nil {
			urls = append(urls, given.JoinPath(path).String())
		} else if !hasNone {
			urls = append(urls, end.target.Root(path))
		}
	}
	return urls
}
