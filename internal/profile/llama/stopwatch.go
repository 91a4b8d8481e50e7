//go:build (linux || darwin) && (amd64 || arm64)

package llama

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loadtest/loadtest/internal/profile/ggml"
)

// tensor is struct ggml_tensor.
type tensor struct {
	kind   int32
	buffer uintptr
	shape  [4]int64
	stride [4]int64
	op     int32
	_      [17]int32
	src    [10]*tensor
	viewOf *tensor
	_      [2]uintptr
	name   [64]byte
}

// stopwatch is the eval callback. It does as little as it can; the tensors are read once the pass is over.
type stopwatch struct {
	// plan is from an earlier pass of this sort. Where the graph departs from it, every node is a stop.
	plan    []planned
	nodes   []*tensor
	laps    []ggml.Lap
	started time.Duration
	running bool
}

type planned struct {
	op   int32
	stop bool
}

var epoch = time.Now()

// observe is asked about each node in turn. The nodes up to a yes then run, and it is told so.
func (s *stopwatch) observe(t *tensor, ask bool, _ uintptr) bool {
	if !ask {
		s.laps = append(s.laps, ggml.Lap{Last: len(s.nodes) - 1, Took: time.Since(epoch) - s.started})
		s.running = false
		return true // false would cancel the pass
	}
	if !s.running {
		s.started, s.running = time.Since(epoch), true
	}
	i := len(s.nodes)
	s.nodes = append(s.nodes, t)
	if i >= len(s.plan) || s.plan[i].op != t.op {
		s.plan = nil
		return true
	}
	return s.plan[i].stop
}

func (s *stopwatch) reset(plan []planned) {
	s.plan = plan
	s.nodes = s.nodes[:0]
	s.laps = s.laps[:0]
	s.running = false
}

// describe reads the nodes of the pass just run. They stay valid until the context builds another graph.
func (l *library) describe(tensors []*tensor) ([]ggml.Node, error) {
	if len(tensors) == 0 {
		return nil, errors.New("it never called the eval callback")
	}
	nodes, seen := make([]ggml.Node, len(tensors)), map[*tensor]bool{}
	for i, t := range tensors {
		count := t.shape[0] * t.shape[1] * t.shape[2] * t.shape[3]
		if l.tensorName(t) != &t.name[0] || l.elements(t) != count {
			return nil, errors.New("its tensors are not laid out as we expect")
		}
		if seen[t] {
			return nil, errors.New("it split a step of this model into several graphs")
		}
		seen[t] = true
		n := ggml.Node{Name: t.ownName(), Op: l.opDesc(t), Empty: count == 0}
		picks := t.src[2]
		if n.Op == "MUL_MAT_ID" && picks != nil {
			n.Experts, n.Tokens = picks.shape[0], picks.shape[1]
		}
		for _, src := range t.src {
			if src != nil && src.viewOf != nil {
				src = src.viewOf
			}
			// A view that was copied to another device looks like a leaf, but is named "x (view)".
			if src != nil && src.op == 0 && !strings.HasSuffix(src.ownName(), ")") {
				n.Leaves = append(n.Leaves, ggml.Leaf{
					Name: src.ownName(), Type: l.typeName(src.kind), Shape: src.shape,
					Bytes: int64(l.bytes(src)), RowBytes: src.stride[1],
				})
			}
		}
		nodes[i] = n
	}
	return nodes, nil
}

func (t *tensor) ownName() string { return ggml.Unwrap(unix.ByteSliceToString(t.name[:])) }
