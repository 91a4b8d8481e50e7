package ggml

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/results"
)

// Lap is the time of the nodes after the previous lap, up to and including Last.
type Lap struct {
	Last int
	Took time.Duration
}

// Count adds one pass's laps to the tally, as one call of each module that ran.
// A lap that spans two modules, because the graph was not the one planned for, is left unattributed.
func Count(t *profile.PhaseTally, nodes []Node, parts []profile.Part, laps []Lap) {
	type call struct {
		profile.Part
		took    time.Duration
		weights map[string]int64
		read    int64
		unsure  bool
	}
	var order []*call
	calls, first := map[string]*call{}, 0
	for _, lap := range laps {
		var owner *call
		shared := false
		for i := first; i <= lap.Last; i++ {
			if parts[i].Name == "" || nodes[i].Empty {
				continue
			}
			c := calls[parts[i].Name]
			if c == nil {
				c = &call{Part: parts[i], weights: map[string]int64{}}
				calls[c.Name], order = c, append(order, c)
			}
			if weight, ok := nodes[i].weight(); ok {
				read := nodes[i].reads(weight)
				c.weights[weight.Name] = weight.Bytes
				c.read += read
				c.unsure = c.unsure || read == 0
			}
			owner, shared = c, shared || owner != nil && owner != c
		}
		first = lap.Last + 1
		if owner != nil && !shared {
			owner.took += lap.Took
		}
	}
	for _, c := range order {
		c.WeightsBytes = new(int64)
		for _, bytes := range c.weights {
			*c.WeightsBytes += bytes
		}
		if c.unsure {
			c.read = 0
		}
		if c.took > 0 {
			t.Call(c.Part, c.took, c.read)
		}
	}
}

// reads is how many bytes of its weight the node reads; 0 if that is not known.
func (n Node) reads(weight Leaf) int64 {
	switch {
	case n.is("GET_ROWS", "ADD_ID"), n.is("MUL_MAT_ID") && n.Tokens != 1: // several tokens may pick the same expert
		return 0
	case n.is("MUL_MAT_ID"):
		return weight.Bytes / weight.Shape[2] * n.Experts
	}
	return weight.Bytes
}

// Memory gathers the stored tensors that the graphs use, by name.
type Memory map[string]Leaf

// Add notes the tensors of a graph.
func (m Memory) Add(nodes []Node) {
	for _, n := range nodes {
		for _, leaf := range n.Leaves {
			m[leaf.Name] = leaf
		}
	}
}

// Fill writes the weights, which llama.cpp puts at modelBytes,
// and the cache after prefill and decode added so many tokens.
func (m Memory) Fill(p *profile.Profile, modelBytes, prefilled, decoded int64) error {
	var before, after profile.KVCache
	var seen, state int64
	weights := map[string]int64{}
	for _, leaf := range m {
		switch layer, isKV := leaf.cache(); {
		case leaf.isWeight():
			weights[leaf.module()] += leaf.Bytes
			seen += leaf.Bytes
		case isKV:
			before.Add(*layer, leaf.RowBytes, leaf.Bytes/leaf.RowBytes, prefilled)
			after.Add(*layer, leaf.RowBytes, leaf.Bytes/leaf.RowBytes, prefilled+decoded)
		case layer != nil:
			state += leaf.Bytes
		}
	}
	if seen == 0 || seen > modelBytes {
		return fmt.Errorf("its graph shows %d bytes of weights, but the model has %d", seen, modelBytes)
	}
	p.WeightsBytes = &modelBytes
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		p.Weights = append(p.Weights, profile.Weight{Name: name, Layer: layerOf(name), Bytes: weights[name]})
	}
	if seen < modelBytes {
		p.Weights = append(p.Weights, profile.Weight{Name: "(unused)", Bytes: modelBytes - seen})
	}
	if after.BytesPerToken > 0 {
		after.GrowthBytes = after.UsedBytes - before.UsedBytes
		p.KVCache = &after
	}
	if state > 0 {
		p.Warn(results.WarningRecurrentState, "The model also keeps %d bytes of state. "+
			"That is recurrent, so it does not grow and is not counted as KV cache. Add them to its memory.", state)
	}
	return nil
}
