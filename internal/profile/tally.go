package profile

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

// Tally gathers what a collector measures, by phase.
type Tally map[string]*PhaseTally

// PhaseTally gathers one phase. Its collector adds to the exported fields.
type PhaseTally struct {
	Total, Host, GPUIdle time.Duration

	passes, pairs, tokens int
	someUncounted         bool
	ratios                []float64
	unprofiled            time.Duration
	rows                  []*row // in the order first called
	byName                map[string]*row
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
		t.pairs, t.unprofiled = t.pairs+1, t.unprofiled+unprofiled
	}
}

// Repeated takes the overhead, and nothing else, from the same passes run again.
func (t *PhaseTally) Repeated(again *PhaseTally) { t.ratios = append(t.ratios, again.ratios...) }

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
		const mostUnseen = 0.1 // any more could hide the largest module
		unseen := ph.UnattributedMs / ph.TotalMs
		if unseen > mostUnseen {
			p.Warn(results.WarningUnattributed,
				"%s of %s is in no module. So the rows do not tell the whole story. Go by the phase's total.",
				human.Percent(unseen), name)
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
	const (
		highOverhead       = 1.15 // the target is 1.10, and the rest allows for noise
		impossibleOverhead = 0.9  // profiling makes nothing faster
	)
	switch {
	case *ph.Overhead > highOverhead:
		p.Warn(results.WarningHighOverhead,
			"Profiled, %s took %.2f times as long. So small modules look larger than they are. "+
				"Several threads, a GPU, a tiny model or a busy machine can cause this. Go by large modules.",
			ph.Name, *ph.Overhead)
	case *ph.Overhead < impossibleOverhead:
		p.Warn(results.WarningNoisy, "Profiled, %s took only %.2f times as long. "+
			"So something else disturbed the timing. Repeat on an idle machine.", ph.Name, *ph.Overhead)
	}
}

func (t *PhaseTally) phase(name, clock string) Phase {
	ph := Phase{Name: name, Passes: t.passes, TotalMs: Ms(t.Total), Layers: []LayerTime{}}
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
		if ph.Tokens != nil && t.pairs == t.passes {
			ph.UnprofiledMsPerToken = new(Ms(t.unprofiled) / float64(t.tokens))
		}
	}
	t.rollUp(&ph)
	ph.Outliers = t.outliers(clock)
	return ph
}

func (t *PhaseTally) rollUp(ph *Phase) {
	// A module that launched nothing on the GPU has no time.
	rows := slices.DeleteFunc(slices.Clone(t.rows), func(r *row) bool { return r.total == 0 })
	ph.Modules = t.modules(rows, ph.Name)
	ph.Groups = t.modules(groups(rows), ph.Name)
	ph.Kinds = t.kinds(rows)
	ph.Attributed = t.part(sum(rows, func(r *row) bool { return r.Type != Kernel }).total).Share
	ph.UnattributedMs = Ms(t.Total - sum(rows, nil).total)
	ph.BytesPerS = sum(rows, func(r *row) bool { return r.read > 0 && r.Kind != Norm }).readSpeed(ph.Name)
	layers := map[int][]*row{}
	for _, r := range rows {
		if r.Layer != nil {
			layers[*r.Layer] = append(layers[*r.Layer], r)
		}
	}
	for _, n := range slices.Sorted(maps.Keys(layers)) {
		ph.Layers = append(ph.Layers, LayerTime{n, t.part(sum(layers[n], nil).total), t.kinds(layers[n])})
	}
}

func (t *PhaseTally) part(d time.Duration) Time { return Time{Ms(d), float64(d) / float64(t.Total)} }

// sum adds up the rows that are wanted; all of them for nil.
func sum(rows []*row, wanted func(*row) bool) *row {
	all := new(row)
	for _, r := range rows {
		if wanted == nil || wanted(r) {
			all.calls += r.calls
			all.total += r.total
			all.read += r.read
		}
	}
	return all
}

// readSpeed is only given for decode, since prefill uses each weight many times for one reading.
func (r *row) readSpeed(phase string) *float64 {
	if phase != Decode || r.read == 0 {
		return nil
	}
	return new(float64(r.read) / r.total.Seconds())
}

func (t *PhaseTally) modules(rows []*row, phase string) []Module {
	list := make([]Module, len(rows))
	for i, r := range rows {
		list[i] = Module{r.Part, r.calls, t.part(r.total), r.readSpeed(phase)}
	}
	slices.SortStableFunc(list, func(a, b Module) int { return cmp.Compare(b.TotalMs, a.TotalMs) })
	return list
}

func (t *PhaseTally) kinds(rows []*row) []KindTime {
	list := []KindTime{}
	for _, kind := range Kinds {
		took := sum(rows, func(r *row) bool { return r.Kind == kind }).total
		if took > 0 {
			list = append(list, KindTime{kind, t.part(took)})
		}
	}
	return list
}

// groups keeps types apart, since a quantization may give some layers more bits.
func groups(rows []*row) (list []*row) {
	members := map[Part][]*row{}
	for _, r := range rows {
		key := Part{Name: r.group(), Type: r.Type, Kind: r.Kind}
		members[key] = append(members[key], r)
		if len(members[key]) == 1 {
			list = append(list, &row{Part: key})
		}
	}
	for i, g := range list {
		list[i] = sum(members[g.Part], nil)
		list[i].Part = g.Part
		for _, r := range members[g.Part] {
			if r.WeightsBytes != nil {
				list[i].WeightsBytes = cmp.Or(list[i].WeightsBytes, new(int64))
				*list[i].WeightsBytes += *r.WeightsBytes
			}
		}
	}
	return list
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
