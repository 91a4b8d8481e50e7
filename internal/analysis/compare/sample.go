package compare

import (
	"time"

	"github.com/loadtest/loadtest/internal/base/bins"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/pkg/slo"
	"github.com/loadtest/loadtest/pkg/stats"
)

var metrics = [...]func(*stats.Record) (stats.Time, bool){(*stats.Record).TTFT, (*stats.Record).ITL, (*stats.Record).E2E}

// quantiles start with each metric's median.
var quantiles = [...]struct {
	name   string
	metric int
	p      float64
}{
	{"ttft_ms", 0, 50}, {"ttft_ms", 0, 95}, {"ttft_ms", 0, 99},
	{"itl_ms", 1, 50}, {"itl_ms", 1, 95}, {"itl_ms", 1, 99},
	{"e2e_ms", 2, 50}, {"e2e_ms", 2, 95}, {"e2e_ms", 2, 99},
}

// sample is one level of one run, with what it takes to judge its noise.
type sample struct {
	*results.Level
	histograms   [len(metrics)]stats.Histogram
	trackers     []*slo.Tracker
	ok, bad      float64
	tokens, stay float64

	// For each quantile, whether each request was above it.
	above            [len(quantiles)]bins.Series
	failed, residual bins.Series
}

// read goes through the records twice: for the figures, and then for how they swing about them.
func read(side Side, goals []goal) ([]*sample, error) {
	samples := make([]*sample, len(side.Levels))
	for i, l := range side.Levels {
		samples[i] = &sample{Level: l}
		for _, g := range goals {
			samples[i].trackers = append(samples[i].trackers, slo.NewTracker(g.Objective, l.Start))
		}
	}
	if err := side.Records(func(r *stats.Record) { samples[r.Level].count(r, goals) }); err != nil {
		return nil, err
	}
	cuts := make([][len(quantiles)]stats.Time, len(samples))
	for i, s := range samples {
		for q, quantile := range quantiles {
			cuts[i][q], _ = s.histograms[quantile.metric].Percentile(quantile.p)
		}
	}
	return samples, side.Records(func(r *stats.Record) { samples[r.Level].swing(r, &cuts[r.Level]) })
}

func (s *sample) count(r *stats.Record, goals []goal) {
	for g, goal := range goals {
		if goal.class == "" || goal.class == r.Class {
			s.trackers[g].Add(r)
		}
	}
	if r.Outcome == stats.Cancelled {
		return
	}
	s.failed.Add(s.offset(r), indicator(!answered(r)))
	if s.stay += (r.End - r.Due).Seconds(); !answered(r) {
		s.bad++
		return
	}
	s.ok, s.tokens = s.ok+1, s.tokens+float64(r.OutputTokens)
	for m, metric := range metrics {
		if v, ok := metric(r); ok {
			s.histograms[m].Add(v)
		}
	}
}

func (s *sample) swing(r *stats.Record, cuts *[len(quantiles)]stats.Time) {
	if !answered(r) {
		return
	}
	s.residual.Add(s.offset(r), float64(r.OutputTokens)-s.tokens/max(s.stay, 1e-9)*(r.End-r.Due).Seconds())
	for q, quantile := range quantiles {
		if v, ok := metrics[quantile.metric](r); ok {
			s.above[q].Add(s.offset(r), indicator(v > cuts[q]))
		}
	}
}

func (s *sample) offset(r *stats.Record) time.Duration { return time.Duration(r.Due - s.Start) }

// answered counts an empty reply as an error, since the user got nothing.
func answered(r *stats.Record) bool { return r.Outcome == stats.OK && r.First != nil }

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// correlation is how many of n requests are worth one independent one.
func (s *sample) correlation(series *bins.Series, n float64) float64 {
	single, longRun := series.Variance()
	c := max(1, longRun/max(single, 1e-12))
	if s.Load.Mode == results.Closed {
		return c
	}
	// An open loop's queue can swing for longer than a batch lasts, so the nearer c is to n, the more it is too low.
	const unseen = 64
	return min(c*(1+unseen*(c-1)/n), max(n, 1))
}
