// Package scrape reads a server's /metrics during a level. Whatever goes wrong there, the run goes on.
package scrape

import (
	"bytes"
	"context"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/pkg/stats"
)

type quantity int

const (
	running quantity = iota + 1
	waiting
	kvUsage
	hits
	queries
	hitShare
)

var quantities = map[string]quantity{
	"vllm:num_requests_running": running, "vllm:num_requests_waiting": waiting,
	"vllm:kv_cache_usage_perc": kvUsage, "vllm:gpu_cache_usage_perc": kvUsage,
	"vllm:prefix_cache_hits_total": hits, "vllm:prefix_cache_queries_total": queries,
	"sglang:num_running_reqs": running, "sglang:num_queue_reqs": waiting, "sglang:token_usage": kvUsage, "sglang:cache_hit_rate": hitShare,
	"tgi_batch_current_size": running, "tgi_queue_size": waiting,
	"llamacpp:requests_processing": running, "llamacpp:requests_deferred": waiting,
}

// parse adds up each quantity over a server's engines, and keeps to the model if the server names it.
func parse(body []byte, modelName string) map[quantity]float64 {
	// Histograms are most of the page, and parsing them would take CPU from the timing.
	var wanted bytes.Buffer
	for line := range bytes.Lines(body) {
		if end := bytes.IndexAny(line, "{ "); end > 0 && quantities[string(line[:end])] != 0 {
			wanted.Write(append(bytes.TrimSpace(slices.Clone(line)), '\n'))
		}
	}
	named := bytes.Contains(wanted.Bytes(), []byte(`model_name="`+modelName+`"`))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, _ := parser.TextToMetricFamilies(&wanted) // what came before a fault is still good
	values := map[quantity]float64{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			v, q := m.GetUntyped().GetValue(), quantities[name]
			skip := math.IsNaN(v) || math.IsInf(v, 0)
			for _, l := range m.GetLabel() {
				// Each tensor or pipeline rank reports the same requests.
				skip = skip || named && l.GetName() == "model_name" && l.GetValue() != modelName ||
					(l.GetName() == "tp_rank" || l.GetName() == "pp_rank") && l.GetValue() != "0"
			}
			if !skip && (q == kvUsage || q == hitShare) {
				values[q] = max(values[q], v)
			} else if !skip {
				values[q] += v
			}
		}
	}
	return values
}

// Scraper reads one address.
type Scraper struct {
	Target     *target.Target
	URL, Model string
	Origin     time.Time
	// absent says that the address has answered, with nothing of use.
	absent bool
}

const (
	firstInterval = time.Second
	mostSamples   = 600
)

// Watch samples until the returned function is called.
func (s *Scraper) Watch(ctx context.Context) (stop func() []results.Sample) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan []results.Sample)
	go func() { done <- s.watch(ctx) }()
	return func() []results.Sample {
		cancel()
		return <-done
	}
}

func (s *Scraper) watch(ctx context.Context) (samples []results.Sample) {
	var first map[quantity]float64
	for interval := firstInterval; s.URL != "" && !s.absent && ctx.Err() == nil; {
		next := time.NewTimer(interval)
		if values, at := s.read(ctx); values != nil {
			if first == nil {
				first = values
			}
			samples = append(samples, sample(values, first, at))
		}
		// A long level keeps every other sample, and goes on half as often.
		if len(samples) == mostSamples {
			for i := range mostSamples / 2 {
				samples[i] = samples[2*i+1]
			}
			samples, interval = samples[:mostSamples/2], 2*interval
		}
		select {
		case <-next.C:
		case <-ctx.Done():
			next.Stop()
		}
	}
	return samples
}

func (s *Scraper) read(ctx context.Context) (map[quantity]float64, stats.Time) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	reply, err := s.Target.Call(ctx, s.URL, nil)
	at := stats.Time(time.Since(s.Origin))
	if err != nil || reply.Status > http.StatusNotImplemented || reply.Status == http.StatusTooManyRequests {
		return nil, at // it may only be busy
	}
	values := parse(reply.Body, s.Model)
	if _, ok := values[running]; !ok {
		s.absent = true
		return nil, at
	}
	return values, at
}

func sample(values, first map[quantity]float64, at stats.Time) results.Sample {
	s := results.Sample{At: at, Running: values[running], Waiting: values[waiting]}
	if v, ok := values[kvUsage]; ok {
		s.KVUsage = &v
	}
	if v, ok := values[hitShare]; ok {
		s.PrefixHits = &v
	} else if asked := values[queries] - first[queries]; asked > 0 {
		s.PrefixHits = new((values[hits] - first[hits]) / asked)
	}
	return s
}
