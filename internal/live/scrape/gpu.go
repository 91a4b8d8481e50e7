package scrape

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"gonum.org/v1/gonum/floats"

	"github.com/loadtest/loadtest/internal/base/clock"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/scenario/target"
	"github.com/loadtest/loadtest/pkg/stats"
)

// The metrics of NVIDIA's DCGM exporter that are read.
const (
	dcgmUtilization = "DCGM_FI_DEV_GPU_UTIL"                 // percent
	dcgmMemory      = "DCGM_FI_DEV_FB_USED"                  // MiB
	dcgmPower       = "DCGM_FI_DEV_POWER_USAGE"              // W
	dcgmEnergy      = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION" // mJ
)

// Kinds says what a page of metrics has: an engine's, a DCGM exporter's, both or neither.
func Kinds(ctx context.Context, t *target.Target, url string) (engine, gpu bool) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	reply, _ := t.Call(ctx, url, nil) // with no reply it has neither
	return parse(reply.Body, "") != nil, len(parseGPUs(reply.Body)) > 0
}

// parseGPUs gives each metric's value for each device.
func parseGPUs(body []byte) map[string]map[string]float64 {
	var wanted bytes.Buffer
	for line := range bytes.Lines(body) {
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.Contains([]string{dcgmUtilization, dcgmMemory, dcgmPower, dcgmEnergy}, string(line[:end])) {
			wanted.Write(bytes.TrimSpace(line))
			wanted.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, _ := parser.TextToMetricFamilies(&wanted) // what came before a fault is still good
	metrics := map[string]map[string]float64{}
	for name, family := range families {
		metrics[name] = map[string]float64{}
		for _, series := range family.GetMetric() {
			// A GPU is listed again for each pod that shares it, and for each MIG instance, which has only its memory to itself.
			var device string
			for _, label := range series.GetLabel() {
				if key := label.GetName(); key == "UUID" || key == "gpu" || key == "Hostname" || key == "GPU_I_ID" && name == dcgmMemory {
					device += key + "=" + label.GetValue() + " "
				}
			}
			if v := series.GetUntyped().GetValue(); v >= 0 && !math.IsInf(v, 0) {
				metrics[name][device] = v
			}
		}
	}
	return metrics
}

// GPUs reads DCGM exporters, and adds their GPUs up.
type GPUs struct {
	Target *target.Target
	URLs   []string
	Origin time.Time
}

// read reports false unless every exporter answered, since a sum without one would pass for the whole.
func (g *GPUs) read(ctx context.Context) (s results.GPUSample, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	values := map[string][]float64{}
	for _, url := range g.URLs {
		reply, _ := g.Target.Call(ctx, url, nil)
		metrics := parseGPUs(reply.Body)
		if len(metrics) == 0 {
			return s, false
		}
		for name, devices := range metrics {
			values[name] = append(values[name], slices.Sorted(maps.Values(devices))...) // in order, so that the same page gives the same sum
		}
	}
	total := func(name string, unit float64) *float64 {
		if values[name] == nil {
			return nil
		}
		return new(floats.Sum(values[name]) * unit)
	}
	return results.GPUSample{
		At: stats.Time(time.Since(g.Origin)), GPUs: max(len(values[dcgmPower]), len(values[dcgmUtilization]), 1),
		Utilization: total(dcgmUtilization, 0.01/float64(len(values[dcgmUtilization]))), MemoryBytes: total(dcgmMemory, 1<<20),
		Power: total(dcgmPower, 1), Energy: total(dcgmEnergy, 1e-3),
	}, true
}

// Watch samples until the returned function is called.
func (g *GPUs) Watch(ctx context.Context) (stop func() []results.GPUSample) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan []results.GPUSample)
	go func() {
		var samples []results.GPUSample
		for interval := firstInterval; g.URLs != nil; {
			if s, ok := g.read(ctx); ok {
				samples = append(samples, s)
			}
			if len(samples) == mostSamples {
				samples, interval = everyOther(samples), 2*interval
			}
			if !clock.Sleep(ctx, interval) {
				break
			}
		}
		done <- samples
	}()
	return func() []results.GPUSample {
		cancel()
		return <-done
	}
}
