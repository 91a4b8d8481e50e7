package scrape

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// This file reads a page of NVIDIA's DCGM exporter.

type quantity int

const (
	kernelsActive quantity = iota // the share of time in which a kernel ran; not given under MIG
	engineActive                  // the same by the profiling counters, which each MIG instance has
	memory                        // bytes
	power                         // watts
	energy                        // joules
)

// dcgmMetrics has each quantity's name until version 4.8 of the exporter, and from 4.9. unit converts to ours.
var dcgmMetrics = map[string]struct {
	quantity quantity
	unit     float64
}{
	"DCGM_FI_DEV_GPU_UTIL":                 {kernelsActive, 0.01},
	"DCGM_FI_DEV_GPU_UTIL_RATIO":           {kernelsActive, 1},
	"DCGM_FI_PROF_GR_ENGINE_ACTIVE":        {engineActive, 1},
	"DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO":    {engineActive, 1},
	"DCGM_FI_DEV_FB_USED":                  {memory, 1 << 20},
	"DCGM_FI_DEV_FB_USED_BYTES":            {memory, 1},
	"DCGM_FI_DEV_POWER_USAGE":              {power, 1},
	"DCGM_FI_DEV_BOARD_POWER_WATTS":        {power, 1},
	"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": {energy, 1e-3},
	"DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL":  {energy, 1},
}

// gpu is one device. Under MIG it has several instances, and otherwise one.
type gpu struct{ instances []*instance }

type instance struct {
	id string // empty for a whole GPU
	// slices is its part of the GPU's compute units: 3 for the profile 3g.40gb.
	slices float64
	values map[quantity]float64
}

// parseGPUs lists a page's GPUs. The order is fixed, so that the same page gives the same sums.
func parseGPUs(body []byte) (gpus []*gpu) {
	families := parseOnly(body, func(name []byte) bool { return dcgmMetrics[string(name)].unit > 0 })
	devices := map[string]*gpu{}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		metric := dcgmMetrics[name]
		for _, series := range families[name].GetMetric() {
			value := series.GetUntyped().GetValue()
			if value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
				continue
			}
			// A GPU is listed again for each pod that shares it, and for each of its instances.
			device := label(series, "hostname") + " " + label(series, "gpu") + " " + label(series, "UUID")
			if devices[device] == nil {
				devices[device] = new(gpu)
				gpus = append(gpus, devices[device])
			}
			devices[device].instanceOf(series).values[metric.quantity] = value * metric.unit
		}
	}
	return gpus
}

// label takes its name in any case, since Hostname became hostname.
func label(series *dto.Metric, name string) string {
	for _, l := range series.GetLabel() {
		if strings.EqualFold(l.GetName(), name) {
			return l.GetValue()
		}
	}
	return ""
}

func (g *gpu) instanceOf(series *dto.Metric) *instance {
	id := label(series, "GPU_I_ID")
	for _, known := range g.instances {
		if known.id == id {
			return known
		}
	}
	var size int
	_, _ = fmt.Sscanf(label(series, "GPU_I_PROFILE"), "%dg", &size) // a whole GPU has none
	added := &instance{id: id, slices: float64(cmp.Or(size, 1)), values: map[quantity]float64{}}
	g.instances = append(g.instances, added)
	return added
}

// total is the device's. An instance has only its memory to itself, and repeats the rest.
func (g *gpu) total(q quantity) (total float64, ok bool) {
	for _, part := range g.instances {
		value, has := part.values[q]
		if has && (q != memory || part.id == "") {
			return value, true
		}
		total, ok = total+value, ok || has
	}
	return total, ok
}

// utilization weighs the instances of a GPU under MIG by their sizes.
func (g *gpu) utilization() (share float64, ok bool) {
	var busy, all float64
	for _, part := range g.instances {
		if whole, has := part.values[kernelsActive]; has && part.id == "" {
			return whole, true
		}
		if active, has := part.values[engineActive]; has {
			busy += active * part.slices
			all += part.slices
		}
	}
	return busy / all, all > 0
}
