// Package ggml names the modules in one of llama.cpp's compute graphs. It is plain data and touches no library.
package ggml

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/internal/profile"
)

// Node is a step of the graph.
type Node struct {
	Name, Op string
	// Empty says that its result has no elements, as the head's has when no logits are wanted.
	Empty bool
	// Leaves are the stored tensors among its sources, seen through any view.
	Leaves []Leaf
	// Experts is how many experts a MUL_MAT_ID picks for each of so many Tokens.
	Experts, Tokens int64
}

// Leaf is a tensor that no node computes: a weight, a cache or an input.
type Leaf struct {
	Name, Type      string
	Shape           [4]int64
	Bytes, RowBytes int64
}

var (
	weightName = regexp.MustCompile(`^blk\.\d+\.|\.(weight|bias)$`)
	cacheName  = regexp.MustCompile(`^cache_([kvrs])_l(\d+)$`)
	layerIn    = regexp.MustCompile(`^blk\.(\d+)\.|-(\d+)(?: \(|$)`)
)

// Unwrap gives a tensor's own name. The scheduler calls its copy on another device DEVICE#name#N.
func Unwrap(name string) string {
	parts := strings.Split(name, "#")
	if len(parts) == 3 {
		return parts[1]
	}
	return name
}

func (l Leaf) isWeight() bool { return weightName.MatchString(l.Name) }

// module is the name of a weight's module.
func (l Leaf) module() string {
	return strings.TrimSuffix(strings.TrimSuffix(l.Name, ".weight"), ".bias")
}

func layerOf(name string) *int {
	m := layerIn.FindStringSubmatch(name)
	if m == nil {
		return nil
	}
	n, _ := strconv.Atoi(m[1] + m[2])
	return &n
}

func (n Node) is(ops ...string) bool { return slices.Contains(ops, n.Op) }

func (n Node) works() bool { return !n.is("NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE") }

// weight is the one that the node applies. RoPE's frequencies and attention's sinks only adjust theirs.
func (n Node) weight() (Leaf, bool) {
	i := slices.IndexFunc(n.Leaves, Leaf.isWeight)
	if i < 0 || n.is("ROPE", "FLASH_ATTN_EXT", "SOFT_MAX") {
		return Leaf{}, false
	}
	return n.Leaves[i], true
}

// cache gives the layer of a cache, and says whether it holds keys or values; else it is a recurrent state.
func (l Leaf) cache() (layer *int, isKV bool) {
	m := cacheName.FindStringSubmatch(l.Name)
	if m == nil {
		return nil, false
	}
	number, _ := strconv.Atoi(m[2])
	return &number, (m[1] == "k" || m[1] == "v") && l.Shape[1] > 1 // older builds keep a state under the name of keys
}

// cache is the first that the node touches, if any.
func (n Node) cache() (layer *int, isKV bool) {
	for _, leaf := range n.Leaves {
		layer, isKV = leaf.cache()
		if layer != nil {
			break
		}
	}
	return layer, isKV
}

// Modules names the module of each node; a node that does no work has no name.
// Node names repeat and some are anonymous, so a module is named after its weight where it has one.
func Modules(nodes []Node) []profile.Part {
	parts := make([]profile.Part, len(nodes))
	var last profile.Part
	norm := -1 // a norm that the next node may scale
	for i, n := range nodes {
		if !n.works() {
			continue
		}
		weight, weighted := n.weight()
		if weighted {
			parts[i] = weightedPart(n, weight)
		} else {
			parts[i] = plainPart(n, last)
		}
		if norm >= 0 && weighted && n.is("MUL") {
			parts[i].Type, parts[i].Kind = nodes[norm].Op, profile.Norm
			parts[norm] = parts[i]
		}
		norm = -1
		if n.is("RMS_NORM", "NORM") {
			norm = i
		}
		last = parts[i]
	}
	return parts
}

func weightedPart(n Node, weight Leaf) profile.Part {
	p := profile.Part{
		Name: weight.module(), Type: n.Op + " " + weight.Type, Kind: profile.Other, Layer: layerOf(weight.Name),
	}
	has := func(s string) bool { return strings.Contains(p.Name, s) }
	switch {
	case p.Name == "output", p.Name == "token_embd" && n.is("MUL_MAT"): // the head may share the embeddings
		p.Name, p.Kind = "output", profile.Head
	case has("norm"):
		p.Kind = profile.Norm
	case has("attn"):
		p.Kind = profile.Attention
	case has("ffn"), has("exp_probs"):
		p.Kind = profile.MLP
	case has("embd"):
		p.Kind = profile.Embedding
	}
	return p
}

// plainPart names a node without weights by its operation, or else by the part of the layer that it follows.
func plainPart(n Node, last profile.Part) profile.Part {
	cached, keys := n.cache()
	p := profile.Part{
		Name: "other", Type: "ops", Kind: profile.Other, Layer: cmp.Or(cached, layerOf(n.Name), last.Layer),
	}
	named := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(n.Name, prefix) })
	}
	switch {
	case n.is("RMS_NORM", "NORM"):
		p.Name = "norm"
		p.Type = n.Op
		p.Kind = profile.Norm
		p.Layer = layerOf(n.Name)
	case n.is("ROPE"):
		p.Name = "rope"
		p.Type = n.Op
		p.Kind = profile.Attention
	case keys && n.is("SET_ROWS", "CPY"):
		p.Name = "kv_write"
		p.Type = n.Op
		p.Kind = profile.Attention
	case n.is("FLASH_ATTN_EXT"):
		p.Name = "attention"
		p.Type = n.Op
		p.Kind = profile.Attention
	case keys, named("kq"):
		p.Name, p.Kind = "attention", profile.Attention
	case cached != nil, n.is("SSM_CONV", "SSM_SCAN", "RWKV_WKV6", "RWKV_WKV7", "GATED_DELTA_NET"):
		p.Name = "recurrence"
	case n.is("ADD") && named("ffn_inp", "l_out", "sa_out", "ffn_out", "attn_residual"):
		p.Name, p.Type = "residual", n.Op
	case named("ffn_moe") && !n.is("SWIGLU", "SWIGLU_OAI", "GEGLU", "SILU"):
		p.Name, p.Kind = "ffn_route", profile.MLP
	case last.Kind == profile.MLP &&
		n.is("SWIGLU", "SWIGLU_OAI", "GEGLU", "REGLU", "SILU", "GELU", "RELU", "SQR"), named("ffn_gate_par"):
		p.Name = "ffn_act"
		p.Type = n.Op
		p.Kind = profile.MLP
	case last.Kind == profile.Head:
		p.Name, p.Kind = "output_scale", profile.Head
	}
	if p.Layer != nil {
		p.Name = "blk." + strconv.Itoa(*p.Layer) + "." + p.Name
	}
	return p
}

// Stops says after which nodes to read the clock: the last working one of each module.
func Stops(parts []profile.Part) []bool {
	stops, next := make([]bool, len(parts)), ""
	for i, part := range slices.Backward(parts) {
		if part.Name != "" {
			stops[i], next = part.Name != next, part.Name
		}
	}
	return stops
}
