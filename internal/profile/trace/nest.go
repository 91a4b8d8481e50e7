package trace

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/loadtest/loadtest/internal/profile"
)

// module is a row to be. torch names one by its class and a counter, so it is known by the path of its callers.
type module struct {
	profile.Part
	read   int64 // bytes of weights in a call
	whole  bool  // it is the model, or its backbone
	inside map[int32]*module
}

// pass is an outermost span: a step or, failing that, a call of a module.
type pass struct {
	step
	span      int32
	gpuBegan  bool
	gpuBusyTo time.Duration
}

// call is what nesting tells of a span.
type call struct {
	module *module // nil for a step
	own    time.Duration
	pass   int32
	// callsOthers says that some span is inside this one.
	callsOthers bool
}

// nesting is a trace with its spans put inside one another.
type nesting struct {
	*trace
	calls     []call // by span
	passes    []pass
	steps     map[int32]step // by name
	root      module
	nextLayer int
}

// readSteps drops the annotations that only looked like steps.
func (n *nesting) readSteps() {
	n.steps = map[int32]step{}
	for id, name := range n.names {
		if s, ok := serverStep(name); ok {
			n.steps[int32(id)] = s
		} else if i, ok := n.notes.index(name, notedPass); ok {
			n.steps[int32(id)] = n.notes.step(i)
		}
	}
	n.spans = slices.DeleteFunc(n.spans, func(s span) bool {
		name := n.names[s.name]
		if n.notes != nil { // its names are better than torch's, and its passes are exact
			_, isModule := n.notes.index(name, notedModule)
			_, isPass := n.notes.index(name, notedPass)
			return !isModule && !isPass
		}
		return !n.isStep(s) && !strings.HasPrefix(name, modulePrefix)
	})
}

func (n *nesting) isStep(s span) bool { return n.steps[s.name].phase != "" }

// nest sweeps each thread in time, and gives each launch to the innermost span that is open.
func nest(t *trace) (*nesting, error) {
	n := &nesting{trace: t}
	n.readSteps()
	rank := func(s span) int { // of two spans that coincide, the step is the outer
		if n.isStep(s) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(n.spans, func(a, b span) int {
		c := cmp.Or(cmp.Compare(a.thread, b.thread), cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end))
		if c != 0 {
			return c
		}
		return rank(a) - rank(b)
	})
	slices.SortFunc(n.launches, func(a, b launch) int {
		return cmp.Or(cmp.Compare(a.thread, b.thread), cmp.Compare(a.at, b.at))
	})

	n.calls = make([]call, len(n.spans))
	var open []int32
	innermost := func(thread int32, at time.Duration) int32 {
		for ; len(open) > 0; open = open[:len(open)-1] {
			i := open[len(open)-1]
			if n.spans[i].thread == thread && at < n.spans[i].end {
				return i
			}
		}
		return none
	}
	waiting := n.launches
	for i, s := range n.spans {
		for ; len(waiting) > 0 && cmp.Or(cmp.Compare(waiting[0].thread, s.thread),
			cmp.Compare(waiting[0].at, s.start)) < 0; waiting = waiting[1:] {
			waiting[0].owner = innermost(waiting[0].thread, waiting[0].at)
		}
		if err := n.enter(int32(i), innermost(s.thread, s.start)); err != nil {
			return nil, err
		}
		open = append(open, int32(i))
	}
	for i, l := range waiting {
		waiting[i].owner = innermost(l.thread, l.at)
	}
	return n, n.orderLaunches()
}

func (n *nesting) enter(i, outer int32) (err error) {
	s, c := &n.spans[i], &n.calls[i]
	caller := &n.root
	if outer != none {
		s.end = min(s.end, n.spans[outer].end) // with stacks on, torch lets spans overlap
		n.calls[outer].own -= s.end - s.start
		n.calls[outer].callsOthers = true
		c.pass, caller = n.calls[outer].pass, cmp.Or(n.calls[outer].module, caller)
	}
	c.own = s.end - s.start
	// The outermost step decides the phase, once, for all that is inside it.
	if outer == none || n.isStep(*s) && !n.isStep(n.spans[n.passes[c.pass].span]) {
		c.pass = int32(len(n.passes))
		n.passes = append(n.passes, pass{step: cmp.Or(n.steps[s.name], step{phase: profile.Unknown}), span: i})
	}
	if !n.isStep(*s) {
		c.module, err = n.moduleIn(caller, s.name)
	}
	return err
}

func (n *nesting) moduleIn(caller *module, name int32) (*module, error) {
	if i, ok := n.notes.index(n.names[name], notedModule); ok {
		return &n.notes.rows[i], nil
	}
	if m, ok := caller.inside[name]; ok {
		return m, nil
	}
	own := strings.TrimPrefix(n.names[name], modulePrefix)
	class, counter := own, ""
	i := strings.LastIndexByte(own, '_')
	if i > 0 {
		class, counter = own[:i], own[i+1:]
	}
	m := &module{
		Part:  profile.Part{Name: own, Type: class, Kind: kindOf("", class, caller.Kind), Layer: caller.Layer},
		whole: modelClass.MatchString(class),
	}
	if caller.Name != "" {
		m.Name = caller.Name + "/" + own
	}
	if class == "Linear" && headOwner.MatchString(caller.Type) {
		m.Kind = profile.Head
	}
	if m.Layer == nil && layerClass.MatchString(class) {
		// Each class has its own counter, and a hybrid model has several classes of layer.
		m.Layer, m.Kind = new(max(number(counter), n.nextLayer)), profile.Other
		n.nextLayer = *m.Layer + 1
	}
	if caller.inside == nil {
		caller.inside = map[int32]*module{}
	}
	caller.inside[name] = m
	const bookkeeping = 512
	return m, n.spend(len(m.Name) + bookkeeping)
}

// orderLaunches readies them to be found by correlation, which is only unique within a process.
func (n *nesting) orderLaunches() error {
	slices.SortFunc(n.launches, func(a, b launch) int {
		return cmp.Or(cmp.Compare(a.correlation, b.correlation), cmp.Compare(a.at, b.at))
	})
	for i := 1; i < len(n.launches); i++ {
		a, b := n.launches[i-1], n.launches[i]
		if a.correlation == b.correlation && a.correlation != 0 && n.process(a.thread) != n.process(b.thread) {
			return errMerged
		}
	}
	return nil
}

var errMerged error = explained("merges the traces of several processes, " +
	"so kernels cannot be matched to their launches; name one rank's trace")

func (n *nesting) launchOf(w work) (launch, bool) {
	i, found := slices.BinarySearchFunc(n.launches, w.correlation, func(l launch, c int64) int {
		return cmp.Compare(l.correlation, c)
	})
	if !found {
		return launch{owner: none}, false
	}
	return n.launches[i], true
}
