package profile

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/plain"
)

// Tally gathers what a collector measures, by phase.
type Tally map[string]*PhaseTally

// PhaseTally gathers one phase. Its collector adds to the exported fields.
type PhaseTally struct {
	Total, Host, GPUIdle time.Duration

	passes, tokens int
	someUncounted  bool
	ratios         []float64
	unprofiled     time.Duration
	rows           []*row // in the order first called
	byName         map[string]*row
}

type row struct {
	Part
	calls          int
	total, fastest time.Duration
	read           int64
}

// Phase returns the tally of a phase.
func (t Tally) Phase(name string) *PhaseTally {
	if t[name] == nil {
		t[name] = &PhaseTally{byName: map[string]*row{}}
	}
	return t[name]
}

// Pass counts a pass of so many tokens; 0 if that is not known.
func (t *PhaseTally) Pass(tokens int) {
	t.passes++
	t.tokens += tokens
	t.someUncounted = t.someUncounted || tokens == 0
}

// Pair notes the wall time of the same pass with and without the profiler.
func (t *PhaseTally) Pair(profiled, unprofiled time.Duration) {
	if unprofiled > 0 {
		t.ratios = append(t.ratios, float64(profiled)/float64(unprofiled))
		t.unprofiled += unprofiled
	}
}

// Call counts a call of a module, which read so many bytes of weights; 0 if that is not known.
func (t *PhaseTally) Call(part Part, took time.Duration, read int64) {
	r := t.byName[part.Name]
	if r == nil {
		r = &row{Part: part, fastest: took}
		t.byName[part.Name], t.rows = r, append(t.rows, r)
	}
	r.calls++
	r.total += took
	r.read += read
	r.fastest = min(r.fastest, took)
}

// Ms is a duration in the unit of the document.
func Ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Fill works out the profile's phases, and how far to trust them.
func (t Tally) Fill(p *Profile) {
	var total, attributed, unprofiled, profiled float64
	for _, name := range Phases {
		if t[name] == nil || t[name].Total <= 0 {
			continue
		}
		ph := t[name].phase(name, p.Method.Clock)
		p.Phases = append(p.Phases, ph)
		total += ph.TotalMs
		attributed += ph.TotalMs * ph.Attributed
		if ph.Overhead != nil {
			unprofiled += Ms(t[name].unprofiled)
			profiled += Ms(t[name].unprofiled) * *ph.Overhead
			warnOfOverhead(p, &ph)
		}
		if unseen := ph.UnattributedMs / ph.TotalMs; unseen > 0.1 {
			p.Warn("unattributed", "%s of %s is in no module, so the rows do not tell the whole story.", plain.Percent(unseen), name)
		}
	}
	if total > 0 {
		p.Attributed = attributed / total
	}
	if unprofiled > 0 {
		p.Overhead = new(profiled / unprofiled)
	}
}

func warnOfOverhead(p *Profile, ph *Phase) {
	switch {
	case *ph.Overhead > 1.15:
		p.Warn("high_overhead", "Profiled, %s took %.2f times as long, so small modules look larger than they are. "+
			"Several threads, a GPU or a busy machine can cause this.", ph.Name, *ph.Overhead)
	case *ph.Overhead < 0.9:
		p.Warn("noisy", "Profiled, %s took only %.2f times as long, so something else disturbed the timing. Repeat on an idle machine.", ph.Name, *ph.Overhead)
	}
}

func (t *PhaseTally) phase(name, clock string) Phase {
	ph := Phase{Name: name, Passes: t.passes, TotalMs: Ms(t.Total), Kinds: []KindTime{}, Layers: []LayerTime{}, Modules: []Module{}}
	if t.passes > 0 {
		ph.MsPerPass = new(ph.TotalMs / float64(t.passes))
		if clock == GPUClock {
			ph.HostMs, ph.GPUIdleMs = new(Ms(t.Host)), new(Ms(t.GPUIdle))
		}
	}
	if t.tokens > 0 && !t.someUncounted {
		ph.Tokens, ph.MsPerToken = new(t.tokens), new(ph.TotalMs/float64(t.tokens))
	}
	if len(t.ratios) > 0 {
		ph.Overhead = new(median(t.ratios))
		if ph.Tokens != nil && len(t.ratios) == t.passes {
			ph.UnprofiledMsPerToken = new(Ms(t.unprofiled) / float64(t.tokens))
		}
	}
	t.rollUp(&ph)
	ph.Outliers = t.outliers(clock)
	return ph
}

func (t *PhaseTally) rollUp(ph *Phase) {
	part := func(d time.Duration) Time { return Time{Ms(d), float64(d) / float64(t.Total)} }
	var listed, attributed, reading time.Duration
	var read int64
	kinds, layers := map[string]time.Duration{}, map[int]time.Duration{}
	for _, r := range t.rows {
		if r.total == 0 {
			continue // a module that launched nothing on the GPU
		}
		m := Module{Part: r.Part, Calls: r.calls, Time: part(r.total)}
		if ph.Name == Decode && r.read > 0 {
			m.BytesPerS = new(float64(r.read) / r.total.Seconds())
			read, reading = read+r.read, reading+r.total
		}
		ph.Modules = append(ph.Modules, m)
		listed += r.total
		kinds[r.Kind] += r.total
		if r.Type != Kernel {
			attributed += r.total
		}
		if r.Layer != nil {
			layers[*r.Layer] += r.total
		}
	}
	slices.SortStableFunc(ph.Modules, func(a, b Module) int { return cmp.Compare(b.TotalMs, a.TotalMs) })
	ph.Attributed, ph.UnattributedMs = part(attributed).Share, Ms(t.Total-listed)
	if read > 0 {
		ph.BytesPerS = new(float64(read) / reading.Seconds())
	}
	for _, kind := range Kinds {
		if kinds[kind] > 0 {
			ph.Kinds = append(ph.Kinds, KindTime{kind, part(kinds[kind])})
		}
	}
	for _, layer := range slices.Sorted(maps.Keys(layers)) {
		ph.Layers = append(ph.Layers, LayerTime{layer, part(layers[layer])})
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
