package trace

import (
	"cmp"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/results"
)

func (t *trace) profile() (*profile.Profile, error) {
	n, err := nest(t)
	if err != nil {
		return nil, err
	}
	p := profile.New(profile.Method{Source: "trace", Device: t.device, Clock: profile.WallClock})
	tally := profile.Tally{}
	n.countPasses(tally)
	if len(t.work) > 0 {
		p.Method.Clock = profile.GPUClock
		n.countGPU(tally, p)
	} else {
		n.countHost(tally)
		p.Method.Device = ""
		if len(t.launches) > 0 || t.device != "" && t.notes == nil {
			p.Warn(results.WarningHostTime,
				"The trace has no GPU work. The machine has a GPU, and if the model ran there, these times are "+
					"only those of launching it. Record with ProfilerActivity.CUDA.")
		}
	}
	if t.notes != nil {
		t.notes.fill(p, tally, n)
	}
	tally.Fill(p)
	if !slices.ContainsFunc(p.Phases, func(ph profile.Phase) bool { return len(ph.Modules) > 0 }) {
		return nil, explained(
			"has neither GPU work nor calls of modules; record it with with_stack=True, while the model runs")
	}
	if t.notes == nil {
		warnOfGaps(p)
	}
	return p, nil
}

// countPasses counts the steps. Without any, each call of the outermost module that took longest is a pass.
func (n *nesting) countPasses(tally profile.Tally) {
	var main *module
	if len(n.steps) == 0 {
		took := map[*module]time.Duration{}
		for _, p := range n.passes {
			m := n.calls[p.span].module
			took[m] += n.length(p)
			if took[m] > took[main] {
				main = m
			}
		}
	}
	for _, p := range n.passes {
		t := tally.Phase(p.phase)
		t.Host += n.length(p)
		if n.calls[p.span].module == main {
			t.Pass(p.tokens)
		}
	}
}

func (n *nesting) length(p pass) time.Duration { return n.spans[p.span].end - n.spans[p.span].start }

// countHost leaves out the own time of a whole model, since that would make any trace look fully attributed.
func (n *nesting) countHost(tally profile.Tally) {
	for i, c := range n.calls {
		p := n.passes[c.pass]
		t := tally.Phase(p.phase)
		t.Total += c.own
		if c.module != nil && (!c.callsOthers || !c.module.whole && p.span != int32(i)) {
			t.Call(c.module.Part, c.own, c.module.read)
		}
	}
}

// countGPU gives every kernel to a phase, and to a module or else to a row of its own.
func (n *nesting) countGPU(tally profile.Tally, p *profile.Profile) {
	slices.SortFunc(n.work, func(a, b work) int { return cmp.Compare(a.start, b.start) })
	for i := range n.calls {
		n.calls[i].own = 0
	}
	var total, inGraphs, unlaunched time.Duration
	kernels := map[int32]profile.Part{}
	for _, w := range n.work {
		l, launched := n.launchOf(w)
		t, c := tally.Phase(profile.Unknown), &call{}
		if l.owner != none {
			c = &n.calls[l.owner]
			in := &n.passes[c.pass]
			t = tally.Phase(in.phase)
			if in.gpuBegan {
				t.GPUIdle += max(0, w.start-in.gpuBusyTo)
			} else {
				in.gpuBegan, in.gpuBusyTo = true, w.start
			}
			in.gpuBusyTo = max(in.gpuBusyTo, w.start+w.took)
		}
		total, t.Total = total+w.took, t.Total+w.took
		switch {
		case l.isGraph: // the module that replays a graph is not the one that its kernels came from
			inGraphs += w.took
		case !launched:
			unlaunched += w.took
		case c.module != nil:
			c.own += w.took
			continue
		}
		if _, ok := kernels[w.name]; !ok {
			kernels[w.name] = kernelPart(n.names[w.name])
		}
		t.Call(kernels[w.name], w.took, 0)
	}
	hasModules := false
	for _, c := range n.calls {
		if c.module != nil {
			hasModules = true
			tally.Phase(n.passes[c.pass].phase).Call(c.module.Part, c.own, c.module.read)
		}
	}
	share := func(d time.Duration) string { return human.Percent(float64(d) / float64(total)) }
	if inGraphs > 0 {
		p.Warn(results.WarningCUDAGraphs, "Graphs hide modules in %s of GPU time. "+
			"So that is listed by kernel, and its kinds are guessed from the kernels' names. To see modules, "+
			"start vLLM with --enforce-eager or SGLang with --disable-decode-cuda-graph "+
			"--disable-prefill-cuda-graph; both make decode slower. Try --enforce-eager in vLLM.", share(inGraphs))
	}
	if unlaunched > 0 {
		p.Warn(results.WarningNoLaunch, "%s of GPU time has no known phase. "+
			"It was launched before the trace began, or has no launch in it. Start the trace earlier.",
			share(unlaunched))
	}
	if !hasModules && inGraphs < total/2 {
		p.Warn(results.WarningNoModules,
			"The trace names no modules. So it is listed by kernel. Record it with with_stack=True.")
	}
}

func warnOfGaps(p *profile.Profile) {
	if len(p.Phases) == 1 && p.Phases[0].Name == profile.Unknown {
		p.Warn(results.WarningNoSteps,
			"Prefill cannot be told from decode. The trace has none of vLLM's or SGLang's step annotations. "+
				"Use the engine's own profiler.")
	}
	for _, ph := range p.Phases {
		if len(ph.Modules) == 0 {
			continue
		}
		const most = 0.5
		m := ph.Modules[0]
		if m.Share > most && wrapperClass.MatchString(m.Type) {
			p.Warn(results.WarningCoarse, "%s of %s is not broken down. It is in %s itself, and in none of its parts. "+
				"In vLLM, --enforce-eager shows those. Turn off torch.compile.",
				human.Percent(m.Share), ph.Name, m.Type)
		}
	}
}
