package ggml

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/loadtest/loadtest/internal/profile"
	"github.com/loadtest/loadtest/internal/results"
)

func weight(name string, bytes int64) Leaf { return Leaf{Name: name, Type: "Q8_0", Bytes: bytes} }

func cache(name string) Leaf {
	return Leaf{Name: name, Shape: [4]int64{32, 256, 1, 1}, RowBytes: 64, Bytes: 64 * 256}
}

func node(name, op string, leaves ...Leaf) Node { return Node{Name: name, Op: op, Leaves: leaves} }

// layer is a model of one layer whose head shares the embeddings, with the module that each node belongs to.
var layer = []struct {
	Node
	module, kind string
}{
	{
		node("embd", "GET_ROWS", weight("token_embd.weight", 1000), Leaf{Name: "inp_tokens"}),
		"token_embd", profile.Embedding,
	},
	{node("norm-0", "RMS_NORM"), "blk.0.attn_norm", profile.Norm},
	{node("attn_norm-0", "MUL", weight("blk.0.attn_norm.weight", 8)), "blk.0.attn_norm", profile.Norm},
	{node("Qcur-0", "MUL_MAT", weight("blk.0.attn_q.weight", 100)), "blk.0.attn_q", profile.Attention},
	{node("Qcur-0", "ADD", weight("blk.0.attn_q.bias", 10)), "blk.0.attn_q", profile.Attention},
	{node("Qcur-0 (reshaped)", "RESHAPE"), "", ""},
	{node("Qcur-0", "ROPE", weight("rope_freqs.weight", 4)), "blk.0.rope", profile.Attention},
	{node("cache_k_l0 (view)", "SET_ROWS", cache("cache_k_l0")), "blk.0.kv_write", profile.Attention},
	{node("node_9", "FLASH_ATTN_EXT", cache("cache_k_l0"), cache("cache_v_l0")), "blk.0.attention", profile.Attention},
	{node("ffn_inp-0", "ADD"), "blk.0.residual", profile.Other},
	{node("ffn_up-0", "MUL_MAT", weight("blk.0.ffn_up.weight", 200)), "blk.0.ffn_up", profile.MLP},
	{node("ffn_swiglu-0", "SWIGLU"), "blk.0.ffn_act", profile.MLP},
	{node("l_out-0", "ADD"), "blk.0.residual", profile.Other},
	{node("norm", "RMS_NORM"), "output_norm", profile.Norm},
	{node("result_norm", "MUL", weight("output_norm.weight", 8)), "output_norm", profile.Norm},
	{node("result_output", "MUL_MAT", weight("token_embd.weight", 1000)), "output", profile.Head},
}

func graph() (nodes []Node) {
	for _, n := range layer {
		nodes = append(nodes, n.Node)
	}
	return nodes
}

// count gives each lap a millisecond.
func count(nodes []Node, stops []bool) map[string]profile.Module {
	p, tally := profile.New(profile.Method{}), profile.Tally{}
	var laps []Lap
	for i, stop := range stops {
		if stop {
			laps = append(laps, Lap{i, time.Millisecond})
			tally.Phase(profile.Decode).Total += time.Millisecond
		}
	}
	Count(tally.Phase(profile.Decode), nodes, Modules(nodes), laps)
	tally.Fill(p)
	modules := map[string]profile.Module{}
	for _, m := range p.Phases[0].Modules {
		modules[m.Name] = m
	}
	return modules
}

func TestNodesAreNamedAfterTheirModules(t *testing.T) {
	for i, part := range Modules(graph()) {
		assert.Equal(t, []string{layer[i].module, layer[i].kind}, []string{part.Name, part.Kind}, "node %d", i)
	}
	assert.Equal(t, "blk.0.attn_q.weight", Unwrap("CUDA0#blk.0.attn_q.weight#0"))
}

func TestAPassIsOneCallOfEachModule(t *testing.T) {
	modules := count(graph(), Stops(Modules(graph())))
	assert.Len(t, modules, 11)
	residual, q := modules["blk.0.residual"], modules["blk.0.attn_q"]
	assert.Equal(t, []any{1, 2.0}, []any{residual.Calls, residual.TotalMs})
	assert.Equal(t, []any{1.0, int64(110), 110e3}, []any{q.TotalMs, *q.WeightsBytes, *q.BytesPerS})
	assert.Nil(t, modules["token_embd"].BytesPerS, "a lookup reads one row")
	assert.Equal(t, 1e6, *modules["output"].BytesPerS)
}

func TestALapOverTwoModulesGoesToNeither(t *testing.T) {
	stops := Stops(Modules(graph()))
	stops[10] = false
	modules := count(graph(), stops)
	assert.Len(t, modules, 9)
	assert.NotContains(t, modules, "blk.0.ffn_up")
	assert.NotContains(t, modules, "blk.0.ffn_act")
}

func TestOnlyTheExpertsPickedAreRead(t *testing.T) {
	experts := Leaf{Name: "blk.0.ffn_up_exps.weight", Shape: [4]int64{4, 4, 8, 1}, Bytes: 800}
	nodes := []Node{{Op: "MUL_MAT_ID", Leaves: []Leaf{experts}, Experts: 2, Tokens: 1}}
	assert.Equal(t, 200e3, *count(nodes, []bool{true})["blk.0.ffn_up_exps"].BytesPerS)
	nodes[0].Tokens = 4
	assert.Nil(t, count(nodes, []bool{true})["blk.0.ffn_up_exps"].BytesPerS)
}

func TestMemory(t *testing.T) {
	stored, p := Memory{}, profile.New(profile.Method{})
	stored.Add(graph())
	stored.Add([]Node{node("", "SSM_SCAN", cache("cache_s_l1"))})
	require.NoError(t, stored.Fill(p, 1400, 10, 3))
	assert.Equal(t, []profile.Weight{
		{Name: "blk.0.attn_norm", Layer: new(0), Bytes: 8}, {Name: "blk.0.attn_q", Layer: new(0), Bytes: 110},
		{Name: "blk.0.ffn_up", Layer: new(0), Bytes: 200},
		{Name: "output_norm", Bytes: 8}, {Name: "rope_freqs", Bytes: 4},
		{Name: "token_embd", Bytes: 1000}, {Name: "(unused)", Bytes: 70},
	}, p.Weights)
	assert.Equal(t, &profile.KVCache{
		BytesPerToken: 128, GrowthBytes: 3 * 128, UsedBytes: 13 * 128,
		ReservedBytes: 256 * 128, Layers: []profile.KVLayer{{BytesPerToken: 128}},
	}, p.KVCache)
	assert.Equal(t, results.WarningRecurrentState, p.Warnings[0].Code)
	assert.ErrorContains(t, stored.Fill(p, 1000, 10, 3), "1330 bytes of weights")
}
